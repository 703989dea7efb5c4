// Convolutions and pooling over one or two axes. The shaders work channels-last, and always on two.
#include "gpu/rules/convolution.h"

#include <algorithm>

#include "gpu/rules/formulas.h"
#include "ops/conv/filters.h"
#include "ops/conv/geometry.h"
#include "ops/movement/int_list.h"
#include "ops/nodes.h"

namespace weft::gpu {
namespace {

constexpr size_t kMostRank = 4;

bool flag(const OpContext& ctx, const char* name) { return ctx.attributes().get_int(name, 0) != 0; }
bool is_transposed(const OpContext& ctx) { return std::string_view(ctx.op().name).ends_with("Transpose"); }

bool is_depthwise(const OpContext& ctx, const Shape& filters) {
  return !is_transposed(ctx) && filters.dim(1) == 1 && ctx.attr_int("group") > 1;
}

// A line is an image of one row.
Window as_plane(Window window) {
  if (window.input.rank() > 2) Step::decline();
  if (window.input.rank() == 2) return window;
  for (Shape* sizes : {&window.input, &window.output, &window.kernel, &window.strides, &window.dilations})
    sizes->insert(0, 1);
  for (Shape* pads : {&window.pads_begin, &window.pads_end}) pads->insert(0, 0);
  return window;
}

View channels_last(const OpContext& ctx, const View& x) {
  return flag(ctx, "channels_last") ? x : x.with_axis_moved(1, x.rank() - 1);
}

View in_own_layout(const OpContext& ctx, const View& y) {
  return flag(ctx, "channels_last") ? y : y.with_axis_moved(y.rank() - 1, 1);
}

// Where the rows of the product lie in the input and the output. See image_rows.wgsl.
struct Windows {
  explicit Windows(const Window& w)
      : places(w.output), taps(w.kernel), strides(w.strides), dilations(w.dilations), pads(w.pads_begin) {}

  void transpose(const Window& w) {
    for (size_t axis = 0; axis < 2; ++axis) {
      if (w.pads_begin[axis] < 0 || (w.strides[axis] > 1 && w.dilations[axis] > 1)) Step::decline();
      phases[axis] = std::exchange(strides[axis], 1);
      crop[axis] = std::exchange(pads[axis], 0);
      places[axis] = ceil_div(w.output[axis] + crop[axis], phases[axis]);
      taps[axis] = ceil_div(w.kernel[axis], phases[axis]);
      dilations[axis] = -dilations[axis];
    }
  }

  Shape places, taps, strides, dilations, pads;
  Shape phases = {1, 1}, crop = {0, 0};
};

void dispatch_conv(Step& step) {
  step.give(0, convolve(step, step.view(0), {step.view(1)}, {step.view(2), step.view(3)}));
}

const char* refuse_transposed(const Graph& graph, const Node& node) {
  const auto any = [&](const char* name, bool (*holds)(int64_t)) {
    return std::ranges::any_of(node.attributes.get_ints(name), holds);
  };
  const auto is_above_one = [](int64_t size) { return size > 1; };
  if (any("pads", [](int64_t pad) { return pad < 0; }) ||
      (any("strides", is_above_one) && any("dilations", is_above_one))) {
    return "no shader for its attributes";
  }
  const auto& weights = graph.value(node.input(1)).constant;
  if (weights && has_non_finite(weights->tensor())) return "a weight is not finite";
  return refuse_volumes(graph, node);
}

void dispatch_pool(Step& step) {
  View x = channels_last(step, step.view(0));
  const Window given = resolve_window(step, spatial_dims(x.shape, true), Shape(step.attr_ints("kernel_shape")),
                                      flag(step, "ceil_mode") ? Overhang::kLast : Overhang::kFirst);
  const Window w = as_plane(given);
  const View y = step.allocate(image_shape(x.shape[0], x.shape.dim(-1), given.output, true));
  if (x.rank() < kMostRank) x.strides.insert(1, 0);
  step.kernel("math pool")
      .flag("FINDS_GREATEST", std::string_view(step.op().name).ends_with("MaxPool"))
      .flag("COUNTS_PADDING", flag(step, "count_include_pad"))
      .list("output", {x.shape[0], w.output[0], w.output[1], x.shape.dim(-1)})
      .list("x_strides", x.strides)
      .list("input", w.input)
      .list("padded_input",
            {w.pads_begin[0] + w.input[0] + w.pads_end[0], w.pads_begin[1] + w.input[1] + w.pads_end[1]})
      .list("kernel", w.kernel)
      .list("strides", w.strides)
      .list("dilations", w.dilations)
      .list("pads", w.pads_begin)
      .input("x", x)
      .output("y", y)
      .dispatch_threads(y.shape.product(), w.kernel.product());
  step.give(0, in_own_layout(step, y));
}

constexpr Rule convolving(const char* op, const char* (*refuse)(const Graph&, const Node&)) {
  return {.op = op, .dispatch = dispatch_conv, .refuse = refuse, .code = activation_code, .weight_order = filter_order};
}

constexpr Rule pooling(const char* op) {
  return {.op = op,
          .dispatch = dispatch_pool,
          .input_types = kExactTypes,
          .output_types = kExactTypes,
          .refuse = refuse_volumes};
}

constexpr Rule kRules[] = {
    convolving("Conv", refuse_volumes),
    convolving("weft.Conv", refuse_volumes),
    convolving("ConvTranspose", refuse_transposed),
    convolving("weft.ConvTranspose", refuse_transposed),
    pooling("AveragePool"),
    pooling("weft.AveragePool"),
    pooling("MaxPool"),
    pooling("weft.MaxPool"),
};
const RuleRegistration kRegistered(kRules);

}  // namespace

const char* refuse_volumes(const Graph& graph, const Node& node) {
  if (node.outputs.size() > 1) return "it gives indices";
  return type_of(graph, node.output()).shape.rank() > kMostRank ? "more than two spatial axes" : nullptr;
}

// By filter, tap and channel. Neighbouring threads of a depthwise convolution take neighbouring filters.
Shape filter_order(const OpContext& ctx, const Shape& filters) {
  Shape order = first_axes(filters.rank());
  const size_t last = is_transposed(ctx) || is_depthwise(ctx, filters) ? 0 : 1;
  if (filters.rank() > 2) std::rotate(order.begin() + last, order.begin() + last + 1, order.end());
  return order;
}

View convolve(Step& step, const View& given, Weights filters, const Epilogue& given_epilogue) {
  const bool transposed = is_transposed(step), depthwise = is_depthwise(step, filters.values.shape);
  const ConvGeometry geometry =
      conv_geometry(step, given.shape, filters.values.shape, transposed, flag(step, "channels_last"));
  const Shape shape = image_shape(geometry.batch, geometry.output_channels, geometry.window.output, true);
  // The residual is larger than the result.
  if (shape.product() != step.output_shape().product() || shape.rank() != step.output_shape().rank()) Step::decline();
  Epilogue epilogue = given_epilogue;
  if (epilogue.residual) epilogue.residual = channels_last(step, epilogue.residual.expanded(step.output_shape()));

  const Window w = as_plane(geometry.window);
  const View x = step.dense(channels_last(step, given));
  const View stored = step.dense(filters.values.permuted(filter_order(step, filters.values.shape)));
  const Dim stored_columns = depthwise ? geometry.output_channels : stored.shape[0];
  const Dim stored_depth = stored.shape.product() / stored_columns;
  filters.values = depthwise ? stored.reshaped({stored_depth, stored_columns}).permuted({1, 0})
                             : stored.reshaped({stored_columns, stored_depth});
  const auto groups = static_cast<Dim>(geometry.groups);
  if (!transposed && groups == 1 && w.kernel.product() == 1 && w.strides.product() == 1 && w.output == w.input) {
    return in_own_layout(step, multiply(step, x, filters, epilogue, shape));
  }

  Windows windows(w);
  if (transposed) windows.transpose(w);
  const Dim group_channels = geometry.input_channels / groups, columns = geometry.output_channels / groups;
  const ProductSizes sizes = {groups * windows.phases.product(), geometry.batch * windows.places.product(), columns,
                              windows.taps.product() * group_channels};
  const bool has_whole_quads = group_channels % 4 == 0;
  Kernel kernel = step.kernel("image_rows");
  kernel.flag("IS_TRANSPOSED", transposed)
      .flag("HAS_WHOLE_QUADS", has_whole_quads)
      .list("input", w.input)
      .list("output", w.output)
      .list("kernel", w.kernel)
      .list("places", windows.places)
      .list("taps", windows.taps)
      .list("strides", windows.strides)
      .list("dilations", windows.dilations)
      .list("pads", windows.pads)
      .list("phases", windows.phases)
      .list("crop", windows.crop)
      .count("channels", geometry.input_channels)
      .count("filters", geometry.output_channels)
      .count("group_channels", group_channels)
      .count("group_stride", transposed ? group_channels : columns * filters.values.strides[0])
      .input("a", x, has_whole_quads ? Access::kQuads : Access::kElements);
  add_weights(kernel, filters, !depthwise && (!transposed || has_whole_quads));
  const View y = step.allocate(shape);
  add_operands(step, kernel, sizes, epilogue, y);
  if (depthwise) {
    kernel.include("depthwise_product").dispatch_threads(shape.product(), sizes.depth);
  } else {
    dispatch_sums(step, kernel, sizes);
  }
  return in_own_layout(step, y);
}

}  // namespace weft::gpu
