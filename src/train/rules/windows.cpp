// Convolution and pooling. All their gradients but MaxPool's are convolutions, and so run on the same kernels.
#include <algorithm>

#include "train/rules/idioms.h"

namespace weft::train {
namespace {

bool all_ones(const Shape& list) { return list.product() == 1; }

// The elements of a constant without negative ones. Otherwise it has no rank.
Shape known_sizes(Var list) {
  if (list.constant() == nullptr) return Shape::unknown_rank();
  const Shape sizes(list.constant()->to_ints());
  return *std::min_element(sizes.begin(), sizes.end()) < 0 ? Shape::unknown_rank() : sizes;
}

Var at_least_zero(Var list) { return op("Max", list, integer(0)); }
Var at_least_one(Var list) { return op("Max", list, integer(1)); }

bool may_be_empty(Var image) {
  return std::ranges::any_of(image.dims().slice(2), [](Dim size) { return size <= 0; });
}

// A window that slides over an image. ConvTranspose has its image as output, and the window's positions as input.
class Sliding {
 public:
  Sliding(const NodeContext& rule, Var image, Var positions, Var kernel)
      : image_(image),
        positions_(positions),
        rank_(image.rank() - 2),
        strides_(list(rule, "strides", 1)),
        dilations_(list(rule, "dilations", 1)),
        kernel_(kernel),
        reach_((kernel - 1) * ints(dilations_.dims())) {
    const Attribute* auto_pad = rule.attr("auto_pad");
    const std::string_view mode = auto_pad != nullptr ? auto_pad->as_string() : "";
    const bool is_same = mode.starts_with("SAME"), is_sized = !rule.ints_attr("output_shape").empty();
    const Var extra = ints(list(rule, "output_padding", 0).dims());
    const std::span<const int64_t> pads = mode == "VALID" ? std::span<const int64_t>() : rule.ints_attr("pads");
    const auto side = [&](size_t index) { return ints(pads.subspan(index * pads.size() / 2, pads.size() / 2)); };
    const Var none = zeros_like(extra);

    // How much more than the image the windows cover. Without strides, that does not depend on its size.
    Var excess = is_same ? reach_ : (pads.empty() ? none : side(0) + side(1)) - extra;
    const Var image_sizes = shape_of(image, 2), position_counts = shape_of(positions, 2);
    Var sizes = at_least_one(image_sizes), counts = at_least_one(position_counts);
    if (!all_ones(strides_) || is_sized || flag(rule, "ceil_mode")) {
      excess = (counts - 1) * ints(strides_.dims()) + reach_ + 1 - sizes;
    } else {
      sizes = op("Max", sizes, reach_ + 1 - excess);
      counts = sizes + excess - reach_;
    }
    if (may_be_empty(image) || may_be_empty(positions)) {
      missing_pixels_ = sizes - image_sizes;
      missing_positions_ = counts - position_counts;
    }
    before_ = pads.empty() ? none : side(0);
    if (is_same || is_sized) before_ = (at_least_zero(excess + extra) + (mode == "SAME_UPPER" ? 0 : 1)) / 2;
    after_ = excess - before_;
  }

  // From the image to the positions.
  Var collect(Var image, Var filters, int64_t groups) const {
    const Var positions =
        convolve(grown(image, missing_pixels_), filters, groups, strides_, dilations_, before_, after_);
    return missing_positions_ ? cropped(positions, positions_) : positions;
  }

  // From the positions to the image.
  Var spread(Var positions, Var filters, int64_t groups) const {
    positions = grown(positions, missing_positions_);
    const bool is_depthwise = filters.dims()[0] == groups && filters.dims()[1] == 1;
    if (all_ones(strides_) && (is_depthwise || groups == 1)) {
      // Only Conv has depthwise and Winograd kernels.
      if (!is_depthwise) filters = move_axis(filters, 1, 0);
      const Var last = ints(Shape::filled(rank_, -1).dims());
      const Var flipped = op("Slice", {filters, last, last * INT32_MAX, spatial_axes(), last});
      return cropped(convolve(positions, flipped, groups, strides_, dilations_, reach_ - before_, reach_ - after_),
                     image_);
    }
    const Var margins = concat({before_, at_least_zero(after_)});
    const Shape pads = known_sizes(margins), extra = known_sizes(at_least_zero(-after_));
    const Var image = op("ConvTranspose", {positions, filters},
                         {{"group", groups},
                          {"strides", strides_.dims()},
                          {"dilations", dilations_.dims()},
                          {"pads", or_zeros(pads, 2).dims()},
                          {"output_padding", or_zeros(extra, 1).dims()}});
    return without_missing_pixels(pads.has_rank() ? image : pad(image, -before_, -after_));
  }

  // A convolution in which the batch plays the channels, the positions play the filters, and strides and dilations
  // change places. It is one product for each group, whose depth is every position of the batch.
  Var filter_gradient(Var image, Var positions, int64_t groups) const {
    image = grown(image, missing_pixels_);
    Var by_channel = move_axis(image, 1, 0);
    if (groups > 1) {
      const Var batch = size_of(image, 0), channels = size_of(image, 1) / static_cast<double>(groups);
      const Var sizes = shape_of(image, 2);
      if (image.dims()[1] != groups)
        by_channel = move_axis(reshape(by_channel, {ints({groups}), channels, batch, sizes}), 1, 0);
      by_channel = reshape(by_channel, {channels, batch * static_cast<double>(groups), sizes});
    }
    const Var filters = move_axis(grown(positions, missing_positions_), 1, 0);
    return move_axis(convolve(by_channel, filters, groups, dilations_, strides_, before_, after_), 1, 0);
  }

  // Gives each pixel the sum of the positions whose windows hold it.
  Var spread_evenly(Var positions) const {
    if (known_sizes(kernel_) == strides_ && all_ones(dilations_)) {
      const Var repeated = op(
          "Resize", {grown(positions, missing_positions_), {}, cast(concat({ints({1, 1}), kernel_}), DType::kFloat32)},
          {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
      return without_missing_pixels(pad(repeated, -before_, -after_));
    }
    const Dim channels = positions.dims()[1];
    if (is_known(channels) && channels > 0) return spread(positions, box(channels, positions), channels);
    const Var image = spread(planes(positions), box(1, positions), 1);
    return reshape(image, {shape_of(positions, 0, 2), shape_of(image, 2)});
  }

  Var box(Dim channels, Var like) const { return filled(concat({ints({channels, 1}), kernel_}), like, 1); }

 private:
  Shape list(const NodeContext& rule, const char* name, Dim fallback) const {
    const std::span<const int64_t> given = rule.ints_attr(name);
    return given.empty() ? Shape::filled(rank_, fallback) : Shape(given);
  }

  Shape or_zeros(const Shape& sizes, size_t per_axis) const {
    return sizes.has_rank() ? sizes : Shape::filled(per_axis * rank_, 0);
  }

  Var spatial_axes() const { return ints(axis_range(2, static_cast<int64_t>(rank_) + 2).dims()); }
  Var pad(Var x, Var before, Var after) const { return op("Pad", {x, concat({before, after}), {}, spatial_axes()}); }

  Var grown(Var x, Var missing) const { return missing ? extend(x, spatial_axes(), missing) : x; }
  Var without_missing_pixels(Var image) const { return missing_pixels_ ? cropped(image, image_) : image; }

  Var cropped(Var x, Var like) const {
    if (shapes_equal(x.dims().slice(2), like.dims().slice(2))) return x;
    const Var sizes = shape_of(like, 2);
    return op("Slice", {x, zeros_like(sizes), sizes, spatial_axes()});
  }

  // Attributes cannot hold pads that are negative or not yet known.
  Var convolve(Var x, Var filters, int64_t groups, const Shape& strides, const Shape& dilations, Var before,
               Var after) const {
    const Shape pads = known_sizes(concat({before, after}));
    return op("Conv", {pads.has_rank() ? x : pad(x, before, after), filters},
              {{"group", groups},
               {"strides", strides.dims()},
               {"dilations", dilations.dims()},
               {"pads", or_zeros(pads, 2).dims()}});
  }

  Var image_, positions_;
  size_t rank_;
  Shape strides_, dilations_;
  Var kernel_, reach_;
  Var before_, after_;  // The padding that the windows use: negative where they leave the end of the image out.
  // No convolution takes empty filters, or a window that does not fit. So an empty axis is extended with zeros, and the
  // result cropped. These are omitted if no axis can be empty. If none turns out to be, they are 0 and cost no copy.
  Var missing_positions_, missing_pixels_;
};

void conv_vjp(Backward& g) {
  const Var x = g.input(), filters = g.input(1), dy = g.dy(), y = g.output();
  const int64_t groups = g.int_attr("group");
  const bool forward = g.is("Conv");
  if (x.dims().product() == 0 || y.dims().product() == 0) {
    g.set_zero(0);
    g.set_zero(1);
  } else {
    const Sliding window(g, forward ? x : y, forward ? y : x, shape_of(filters, 2));
    if (g.needs(0)) g.set(0, forward ? window.spread(dy, filters, groups) : window.collect(dy, filters, groups));
    if (g.needs(1)) g.set(1, window.filter_gradient(forward ? x : dy, forward ? dy : x, groups));
  }
  g.set(2, reduce_sum(dy, all_but_channels(y), false));
}

Sliding pool_window(Backward& g) { return {g, g.input(), g.output(), ints(g.ints_attr("kernel_shape"))}; }

void average_pool_vjp(Backward& g) {
  const Sliding window = pool_window(g);
  // Pooling ones shows what each window divides by, however it meets the padding.
  const Var dy = g.dy(), ones = filled(concat({ints({1, 1}), shape_of(g.input(), 2)}), dy, 1);
  const Var weights = op_as_node(g, "AveragePool", {ones}) / one_if_zero(window.collect(ones, window.box(1, dy), 1));
  g.set(0, window.spread_evenly(dy * weights));
}

void lp_pool_vjp(Backward& g) {
  g.set(0, norm_gradient(g, g.dy(), g.output(), [&](Var shares) { return pool_window(g).spread_evenly(shares); }));
}

// Of tied elements the first gets it all, as in PyTorch.
void max_pool_vjp(Backward& g) {
  const Var x = g.input();
  const Var positions = flag(g, "storage_order")
                            ? op_outputs("MaxPool", {&x, 1}, 2, {{"storage_order", 0}}, &g.node().attributes)[1]
                            : g.output(1);
  g.set(0, scatter_flat(g.dy(), positions, x));
}

// Filters that each pick one tap turn the image back into columns.
void col2im_vjp(Backward& g) {
  const Var x = g.input(), dy = g.dy(), kernel = cast(g.input(2), DType::kInt64), taps = op("ReduceProd", kernel);
  const Var filters = reshape(identity_matrix(taps, dy), {taps, ints({1}), kernel});
  g.set(0, reshape_like(op_as_node(g, "Conv", {planes(dy), filters}), x));
}

constexpr GradientRule kRules[] = {
    {"Conv ConvTranspose", conv_vjp},
    {"AveragePool", average_pool_vjp},
    {"LpPool", lp_pool_vjp},
    {"MaxPool", max_pool_vjp},
    {"MaxUnpool", [](Backward& g) { g.set(0, trace_copies(g, 0, SIZE_MAX, DType::kFloat64)); }},
    {"Col2Im", col2im_vjp},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
