#include <algorithm>
#include <numeric>
#include <optional>

#include "kernels/conv/grid.h"
#include "kernels/movement/copy.h"
#include "ops/conv/filters.h"

// A convolution is one product whose rows are output pixels and whose K runs over taps and channels. A transposed one
// is several: along each axis, outputs that are a stride apart form a phase that only certain taps reach, and each
// phase is a plain convolution. So nothing is multiplied by an inserted zero, and nothing is scattered.
namespace weft {
namespace {

using kernels::Convolution;

// The input with zeros around it, so that no tap needs a bounds check. It is the input itself if none are needed.
class PaddedImage {
 public:
  // Takes the memory in which positions [first, end) along each spatial axis will be readable, after `fill`.
  PaddedImage(const Convolution& conv, const Shape& first, const Shape& end)
      : data_(conv.x), before_(first), inner_{static_cast<Dim>(conv.batch)} {
    Shape outer = inner_;
    for (size_t axis = 0; axis < first.rank(); ++axis) {
      before_[axis] = std::max<Dim>(-first[axis], 0);
      inner_.push_back(conv.input[axis]);
      outer.push_back(checked_add(before_[axis], std::max(end[axis], conv.input[axis])));
    }
    inner_.push_back(static_cast<Dim>(conv.input_channels));
    outer.push_back(static_cast<Dim>(conv.input_channels));
    strides_ = outer.strides();
    if (outer == inner_) return;
    copy_ = Tensor(DType::kFloat32, outer);
    data_ = copy_.data<float>();
  }

  void fill(const Convolution& conv) {
    if (!copy_) return;
    const Shape& outer = copy_.shape();
    const float zero = 0;
    const Shape no_strides = Shape::filled(outer.rank(), 0);
    for (size_t axis = 0; axis < before_.rank(); ++axis) {
      const Dim after = before_[axis] + conv.input[axis];
      for (const auto& [start, size] : {std::pair(Dim{0}, before_[axis]), std::pair(after, outer[axis + 1] - after)}) {
        Shape slab = outer;
        slab[axis + 1] = size;
        if (size == 0) continue;
        kernels::copy_strided(&zero, no_strides.dims(), copy_.data<float>() + start * strides_[axis + 1],
                              strides_.dims(), slab.dims(), sizeof zero);
      }
    }
    if (inner_.count() == 0) return;
    kernels::copy_strided(conv.x, inner_.strides().dims(),
                          copy_.data<float>() + offset_of(Shape::filled(before_.rank(), 0)), strides_.dims(),
                          inner_.dims(), sizeof zero);
  }

  const float* data() const { return data_; }
  size_t image_stride() const { return strides_.size(0); }
  size_t stride(size_t axis) const { return static_cast<size_t>(strides_[axis + 1]); }

  size_t offset_of(const Shape& position) const {
    size_t offset = 0;
    for (size_t axis = 0; axis < position.rank(); ++axis)
      offset += static_cast<size_t>(position[axis] + before_[axis]) * stride(axis);
    return offset;
  }

 private:
  const float* data_;
  Shape before_, inner_, strides_;
  Tensor copy_;
};

// The taps of a phase, as a box of the filter: `counts` of them along each axis, `steps` apart, from `first` on.
struct Phase {
  Shape first, counts;
  size_t offset;  // Of its packed weights, within a group's.
};

// The outputs that a phase computes, and the inputs under them.
struct Placement {
  Shape sizes;
  Shape output_first, output_steps;
  Shape input_first, input_steps;  // For the phase's first tap.
  Shape tap_steps;                 // How the input moves from one of its taps to the next.
};

class GeneralFilters final : public DirectFilters {
 public:
  GeneralFilters(const Tensor& weights, const FilterOptions& options)
      : shape_(weights.shape()),
        transposed_(options.transposed),
        groups_(options.groups),
        inputs_(transposed_ ? shape_.size(0) / groups_ : shape_.size(1)),
        outputs_(transposed_ ? shape_.size(1) : shape_.size(0) / groups_),
        steps_(Shape::filled(shape_.rank() - 2, 1)) {
    const Shape kernel = shape_.slice(2);
    Shape phase_counts = steps_;
    for (size_t axis = 0; transposed_ && axis < kernel.rank(); ++axis) {
      steps_[axis] = options.strides[axis] / std::gcd(options.strides[axis], options.dilations[axis]);
      phase_counts[axis] = std::min(steps_[axis], kernel[axis]);
    }
    Phase phase = {.first = Shape::filled(kernel.rank(), 0), .counts = kernel, .offset = 0};
    do {
      for (size_t axis = 0; axis < kernel.rank(); ++axis)
        phase.counts[axis] = ceil_div(kernel[axis] - phase.first[axis], steps_[axis]);
      phases_.push_back(phase);
      phase.offset += kernels::packed_b_size(depth(phase), outputs_);
    } while (next_index(phase.first, phase_counts));
    group_size_ = kernels::packed_b_size(inputs_ * kernel.count(), outputs_);
    packed_ = Buffer::of<float>(checked_mul(static_cast<int64_t>(groups_), static_cast<int64_t>(group_size_)));
    transfer(const_cast<float*>(weights.data<float>()), true);
  }

  Tensor unpack(size_t) const override {
    Tensor weights(DType::kFloat32, shape_);
    transfer(weights.data<float>(), false);
    return weights;
  }

  void apply(const Convolution& conv) const override {
    size_t covered = 0;
    for (const Phase& phase : phases_) covered += place(conv, phase).sizes.count();
    // Where the stride is longer than the filter, some outputs get only the epilogue.
    if (covered < conv.output.count()) {
      kernels::gemm({conv.batch * conv.output.count(), conv.output_channels, 0, conv.x, 0, conv.x, conv.y,
                     conv.output_channels, conv.epilogue});
    }
    PaddedImage image = padded_image(conv);
    image.fill(conv);
    for (const Phase& phase : phases_) multiply(conv, image, phase, std::nullopt);
  }

  void apply_at(const Convolution& conv, std::span<const size_t> pixels) const override {
    PaddedImage image = padded_image(conv);
    if (!pixels.empty()) image.fill(conv);
    multiply(conv, image, phases_.front(), pixels);
  }

  const float* matrix() const override { return packed_.data<float>(); }

 private:
  PaddedImage padded_image(const Convolution& conv) const {
    const size_t rank = conv.input.rank();
    Shape first = Shape::filled(rank, 0);
    Shape end = first;
    for (const Phase& phase : phases_) {
      const Placement at = place(conv, phase);
      for (size_t axis = 0; axis < rank && at.sizes.count() > 0; ++axis) {
        const Dim reach = (phase.counts[axis] - 1) * at.tap_steps[axis];
        const Dim last = at.input_first[axis] + (at.sizes[axis] - 1) * at.input_steps[axis];
        first[axis] = std::min(first[axis], at.input_first[axis] + std::min<Dim>(reach, 0));
        end[axis] = std::max(end[axis], last + std::max<Dim>(reach, 0) + 1);
      }
    }
    return {conv, first, end};
  }

  size_t depth(const Phase& phase) const { return phase.counts.count() * inputs_; }
  float* packed(size_t group, const Phase& phase) const {
    return packed_.data<float>() + group * group_size_ + phase.offset;
  }

  // Moves each phase between ONNX's layout and the packed one, by way of [groups, outputs, taps..., inputs].
  void transfer(float* weights, bool packing) const {
    const Shape strides = shape_.strides();
    const bool in_order = !transposed_ && shape_.count(2) == 1;
    for (const Phase& phase : phases_) {
      Shape sizes = {static_cast<Dim>(outputs_)};
      Shape from = {strides[transposed_ ? 1 : 0]};
      float* start = weights;
      for (size_t axis = 0; axis < phase.counts.rank(); ++axis) {
        sizes.push_back(phase.counts[axis]);
        from.push_back(phase.counts[axis] > 1 ? strides[axis + 2] * steps_[axis] : 0);
        start += phase.first[axis] * strides[axis + 2];
      }
      sizes.push_back(static_cast<Dim>(inputs_));
      from.push_back(strides[transposed_ ? 0 : 1]);
      const Shape to = sizes.strides();
      const size_t k = depth(phase);
      Tensor ordered = in_order ? Tensor() : Tensor(DType::kFloat32, sizes);
      for (size_t group = 0; group < groups_; ++group, start += shape_.count() / groups_) {
        float* matrix = in_order ? start : ordered.data<float>();
        if (packing) {
          if (!in_order) kernels::copy_strided(start, from.dims(), matrix, to.dims(), sizes.dims(), sizeof(float));
          kernels::pack_b(matrix, 1, k, k, outputs_, packed(group, phase));
        } else {
          kernels::unpack_b(packed(group, phase), k, outputs_, matrix, 1, k);
          if (!in_order) kernels::copy_strided(matrix, to.dims(), start, from.dims(), sizes.dims(), sizeof(float));
        }
      }
    }
  }

  Placement place(const Convolution& conv, const Phase& phase) const {
    const Shape ones = Shape::filled(conv.input.rank(), 1);
    Placement at = {conv.output, ones, ones, ones, conv.strides, conv.dilations};
    for (size_t axis = 0; axis < ones.rank(); ++axis) {
      at.output_first[axis] = 0;
      at.input_first[axis] = -conv.pads_begin[axis];
      if (!transposed_) continue;
      // Through the first tap, input i reaches output i * stride + shift.
      const Dim stride = conv.strides[axis];
      const Dim shift = phase.first[axis] * conv.dilations[axis] - conv.pads_begin[axis];
      at.input_first[axis] = ceil_div(-shift, stride);
      at.output_first[axis] = at.input_first[axis] * stride + shift;
      at.sizes[axis] = std::max<Dim>(ceil_div(conv.output[axis] - at.output_first[axis], stride), 0);
      at.output_steps[axis] = stride;
      at.input_steps[axis] = 1;
      at.tap_steps[axis] = -checked_mul(steps_[axis], conv.dilations[axis]) / stride;
    }
    return at;
  }

  // Computes the phase's outputs, or those that are chosen.
  void multiply(const Convolution& conv, const PaddedImage& image, const Phase& phase,
                std::optional<std::span<const size_t>> chosen) const {
    const Placement at = place(conv, phase);
    const size_t rows = chosen ? chosen->size() : conv.batch * at.sizes.count();
    const size_t rank = at.sizes.rank();
    // Taps that lie side by side in memory make one piece, which matters when there are few channels.
    Shape counts = phase.counts;
    if (groups_ == 1 && at.tap_steps[rank - 1] == 1) counts[rank - 1] = 1;
    const Buffer pieces = Buffer::of<size_t>(counts.product());
    if (rows == 0) return;

    const Shape output_strides = conv.output.strides();
    kernels::PixelGrid grid;
    grid.add_axis(conv.batch, image.image_stride(), conv.output.count() * conv.output_channels);
    size_t output_start = 0;
    for (size_t axis = 0; axis < rank; ++axis) {
      const size_t output_stride = static_cast<size_t>(output_strides[axis]) * conv.output_channels;
      grid.add_axis(static_cast<size_t>(at.sizes[axis]), static_cast<size_t>(at.input_steps[axis]) * image.stride(axis),
                    static_cast<size_t>(at.output_steps[axis]) * output_stride);
      output_start += static_cast<size_t>(at.output_first[axis]) * output_stride;
    }

    Shape tap = Shape::filled(rank, 0);
    size_t piece_count = 0;
    do {
      Shape position = at.input_first;
      for (size_t axis = 0; axis < rank; ++axis) position[axis] += tap[axis] * at.tap_steps[axis];
      pieces.data<size_t>()[piece_count++] = image.offset_of(position);
    } while (next_index(tap, counts));

    const auto locate = [&](size_t first, size_t count, size_t* a, size_t* c) {
      if (!chosen) return grid.locate(first, count, a, c);
      for (size_t i = 0; i < count; ++i) grid.locate((*chosen)[first + i], 1, a + i, c + i);
    };
    const size_t k = depth(phase);
    kernels::for_each_product(groups_, static_cast<double>(rows * outputs_) * static_cast<double>(k),
                              [&](size_t group, size_t) {
                                const size_t column = group * outputs_;
                                kernels::Epilogue epilogue = conv.epilogue;
                                if (epilogue.bias != nullptr) epilogue.bias += column;
                                if (epilogue.residual != nullptr) epilogue.residual += output_start + column;
                                kernels::gemm({rows, outputs_, k, image.data() + group * inputs_, 0,
                                               packed(group, phase), conv.y + output_start + column, 0, epilogue},
                                              {locate, {pieces.data<size_t>(), piece_count}});
                              });
  }

  Shape shape_;
  bool transposed_;
  size_t groups_, inputs_, outputs_;  // The last two per group.
  Shape steps_;                       // From one tap of a phase to its next.
  std::vector<Phase> phases_;
  size_t group_size_;
  Buffer packed_;
};

}  // namespace

std::unique_ptr<DirectFilters> pack_general_filters(const Tensor& weights, const FilterOptions& options) {
  return std::make_unique<GeneralFilters>(weights, options);
}

}  // namespace weft
