// Operators that surround or mask their input.
#include <algorithm>

#include "kernels/movement/copy.h"
#include "ops/context.h"
#include "ops/movement/int_list.h"
#include "ops/movement/strided.h"

namespace weft {
namespace {

// Zero in every type that has one, and the empty string.
constexpr uint64_t kZero = 0;

enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };

// Fills the margins of a tensor around a box that is already written, one axis at a time.
struct Margins {
  Tensor& y;
  PadMode mode;
  const void* value;
  Shape strides;
  Shape sizes;  // Of the box, which grows to the whole tensor.
  Dim corner;   // Its first element.

  // Writes `length` slabs from `to` on, reading from `from` by `step`. Both count along `axis` from the box's start.
  void write(size_t axis, Dim to, Dim length, Dim from, Dim step) {
    const size_t width = width_of(y.dtype());
    const auto at = [&](Dim index) { return y.data() + static_cast<size_t>(corner + index * strides[axis]) * width; };
    Shape slabs = sizes;
    slabs[axis] = length;
    const bool constant = mode == PadMode::kConstant;
    Shape source_strides = constant ? Shape::filled(y.rank(), 0) : strides;
    source_strides[axis] *= step;
    kernels::copy_strided(constant ? value : at(from), source_strides.dims(), at(to), strides.dims(), slabs.dims(),
                          width);
  }

  void grow(size_t axis, Dim before) {
    const Dim size = sizes[axis];
    const Dim end = y.shape()[axis] - before;
    // A margin wider than the data takes several rounds, each of which reads what the last one wrote.
    const bool repeats = size > 1 && (mode == PadMode::kReflect || mode == PadMode::kWrap);
    const bool wraps = repeats && mode == PadMode::kWrap;
    const Dim most = !repeats ? IntList::kBound : wraps ? size : size - 1;
    const Dim step = !repeats ? 0 : wraps ? 1 : -1;
    for (Dim low = 0; low > -before;) {
      const Dim length = std::min(most, low + before);
      write(axis, low - length, length, wraps ? low - length + size : low - step * length, step);
      low -= length;
    }
    for (Dim high = size; high < end;) {
      const Dim length = std::min(most, end - high);
      write(axis, high, length, wraps ? high - size : high - 1 + step, step);
      high += length;
    }
    corner -= before * strides[axis];
    sizes[axis] = y.shape()[axis];
  }
};

// Puts input 0 into output 0, `before` elements in along each axis. Whatever falls outside is cropped first.
void pad(RunContext& ctx, Shape before, PadMode mode, const void* value) {
  const Tensor& x = ctx.input(0);
  const Shape& shape = ctx.output_type(0).shape;
  const Shape source_strides = x.shape().strides();
  const Shape strides = shape.strides();
  Shape kept = shape;
  Dim first = 0;
  Dim corner = 0;
  for (size_t i = 0; i < x.rank(); ++i) {
    const Dim cropped = std::max<Dim>(-before[i], 0);
    before[i] = std::max<Dim>(before[i], 0);
    kept[i] = std::min(x.shape()[i] - cropped, shape[i] - before[i]);
    if (kept[i] <= 0) {
      if (mode != PadMode::kConstant) reject("axis {} of {} has no elements left to pad with", i, x.shape());
      Tensor& y = ctx.output(0);
      return kernels::fill(y.data(), value, y.count(), width_of(y.dtype()));
    }
    first += cropped * source_strides[i];
    corner += before[i] * strides[i];
  }
  if (kept == shape) {
    return ctx.set_output(0, read_box(x, static_cast<size_t>(first), shape.dims(), source_strides.dims(), shape));
  }
  Tensor& y = ctx.output(0);
  const size_t width = width_of(y.dtype());
  kernels::copy_strided(x.data() + static_cast<size_t>(first) * width, source_strides.dims(),
                        y.data() + static_cast<size_t>(corner) * width, strides.dims(), kept.dims(), width);
  Margins margins{y, mode, value, strides, kept, corner};
  for (size_t i = x.rank(); i-- > 0;) margins.grow(i, before[i]);
}

PadMode pad_mode(const OpContext& ctx) {
  return static_cast<PadMode>(ctx.attr_choice("mode", "constant reflect edge wrap"));
}

// Without a rank if they are not all known.
Shape padded_axes(const IntList& list, size_t rank) {
  if (!list.present()) return first_axes(rank);
  const Shape axes = list.to_shape();
  return axes.is_static() ? resolve_axes(axes.dims(), rank) : Shape::unknown_rank();
}

void infer_pad(InferContext& ctx) {
  pad_mode(ctx);
  if (ctx.dtype(0) != DType::kUnknown) ctx.require_type(2, types(ctx.dtype(0)));
  ctx.require_scalar(2);
  const IntList pads(ctx, 1);
  const IntList listed(ctx, 3);
  Shape shape = ctx.shape(0);
  const Shape axes = shape.has_rank() ? padded_axes(listed, shape.rank()) : shape;
  if (!axes.has_rank()) return ctx.set_output(0, ctx.dtype(0), rank_only(shape));
  require_length(pads, 2 * axes.rank(), "pads, two for each axis");
  for (size_t i = 0; i < axes.rank(); ++i) {
    Dim& dim = shape[static_cast<size_t>(axes[i])];
    const Dim before = pads[i];
    const Dim after = pads[i + axes.rank()];
    dim = add_dims(dim, add_dims(before, after));
    if (is_known(before) && is_known(after) && (before + after <= -IntList::kBound || (is_known(dim) && dim < 0))) {
      reject("pads {} and {} remove more than all of axis {} of {}", before, after, axes[i], ctx.shape(0));
    }
  }
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_pad(RunContext& ctx) {
  const IntList pads(ctx, 1);
  Shape before = Shape::filled(ctx.input(0).rank(), 0);
  const Shape axes = padded_axes(IntList(ctx, 3), before.rank());
  for (size_t i = 0; i < axes.rank(); ++i) before[static_cast<size_t>(axes[i])] = pads[i];
  pad(ctx, before, pad_mode(ctx), ctx.has_input(2) ? ctx.input(2).data<void>() : &kZero);
}

void infer_center_crop_pad(InferContext& ctx) {
  const IntList sizes(ctx, 1);
  require_sizes(sizes.to_shape(), "the shape");
  Shape shape = ctx.shape(0);
  if (shape.has_rank()) {
    const Shape axes =
        ctx.has_attr("axes") ? resolve_axes(ctx.attr_ints("axes"), shape.rank()) : first_axes(shape.rank());
    require_length(sizes, axes.rank(), "sizes, one for each axis");
    for (size_t i = 0; i < axes.rank(); ++i) shape[static_cast<size_t>(axes[i])] = sizes[i];
  }
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_center_crop_pad(RunContext& ctx) {
  Shape before = ctx.output_type(0).shape;
  for (size_t i = 0; i < before.rank(); ++i) before[i] = (before[i] - ctx.input(0).shape()[i]) / 2;
  pad(ctx, before, PadMode::kConstant, &kZero);
}

void infer_trilu(InferContext& ctx) {
  ctx.require_rank(0, 2, kMaxRank);
  ctx.require_type(1, kIndexTypes);
  ctx.require_scalar(1);
  ctx.set_output(0, ctx.dtype(0), ctx.shape(0));
}

void run_trilu(RunContext& ctx) {
  Tensor& y = ctx.output(0);
  copy_unless_shared(ctx.input(0), y);
  const Dim rows = y.shape().dim(-2);
  const Dim columns = y.shape().dim(-1);
  const Dim k = std::clamp(ctx.has_input(1) ? ctx.input(1).int_at(0) : 0, -rows, columns);
  const bool upper = ctx.attr_flag("upper");
  const size_t width = width_of(y.dtype());
  const size_t length = y.size(-1);
  for (size_t row = 0; row < y.count() / length; ++row) {
    const Dim diagonal = static_cast<Dim>(row) % rows + k;
    const auto split = static_cast<size_t>(std::clamp<Dim>(upper ? diagonal : diagonal + 1, 0, columns));
    kernels::fill(y.data() + (row * length + (upper ? 0 : split)) * width, &kZero, upper ? split : length - split,
                  width);
  }
}

constexpr OpDef kOps[] = {
    {.name = "Pad",
     .infer = infer_pad,
     .run = run_pad,
     .inputs = {2, 4},
     .attributes = "mode=constant",
     .traits = kMovesData,
     .input_types = {.int64_list = {1, 3}},
     .infer_reads = {1, 3},
     .setting_inputs = InputSet::from(1),
     .channels_last = ChannelsLast::kPad},
    {.name = "CenterCropPad",
     .infer = infer_center_crop_pad,
     .run = run_center_crop_pad,
     .inputs = {2},
     .attributes = "axes",
     .input_types = {.int64_list = {1}},
     .infer_reads = {1}},
    {.name = "Trilu",
     .infer = infer_trilu,
     .run = run_trilu,
     .inputs = {1, 2},
     .attributes = "upper=1",
     .traits = kMovesData,
     .in_place = 1,
     .input_types = {.int64 = {1}}},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
