// Operators that put the contents of sliding windows back into an image.
#include <algorithm>

#include "core/parallel.h"
#include "ops/invoke.h"
#include "ops/window.h"

namespace weft {
namespace {

void require_no_negative(const Shape& sizes) {
  for (const Dim size : sizes) {
    if (is_known(size) && size < 0) reject("expected no negative size, got {}", sizes);
  }
}

void infer_col2im(InferContext& ctx) {
  ctx.require_type(0, kNumberTypes | types(DType::kBool));
  ctx.require_rank(0, 3);
  for (const size_t index : {1U, 2U}) {
    ctx.require_type(index, kIndexTypes);
    ctx.require_rank(index, 1);
  }
  const Shape &x = ctx.shape(0), image = ctx.dims(1), block = ctx.dims(2);
  if (!image.has_rank()) return ctx.set_output(0, ctx.dtype(0), image);
  if (image.rank() == 0) reject("image_shape is empty");
  require_no_negative(image);
  const Window w = resolve_window(ctx, image, block.has_rank() ? block : Shape::filled(image.rank(), kUnknownDim));
  const Dim taps = w.kernel.product(), rows = x.dim(1);
  const bool is_sized = is_known(taps) && is_known(rows);
  if ((is_sized && rows % taps != 0) || dims_conflict(x.dim(2), w.output.product())) {
    reject("expected a multiple of {} rows and one column for each of {} blocks, got {}", taps, w.output, x);
  }
  ctx.set_output(0, ctx.dtype(0), image_shape(x.dim(0), is_sized ? rows / taps : kUnknownDim, image, false));
}

// Calls add(column, pixel) for each element of one channel's columns that falls inside the image. The last axis is
// left to the inner loop.
void for_each_tap(const Window& w, FunctionRef<void(size_t column, size_t pixel)> add) {
  const size_t last = w.input.rank() - 1;
  const Shape outer_blocks = w.output.slice(0, last);
  Shape tap = Shape::filled(last + 1, 0), block = Shape::filled(last, 0);
  const auto position = [&](size_t axis, Dim index) {
    return index * w.strides[axis] + tap[axis] * w.dilations[axis] - w.pads_begin[axis];
  };
  const auto is_inside = [&](size_t axis, Dim at) { return at >= 0 && at < w.input[axis]; };
  size_t column = 0;
  do {
    Dim row = 0;
    for (size_t axis = 0; axis < last && row >= 0; ++axis) {
      const Dim at = position(axis, block[axis]);
      row = is_inside(axis, at) ? row * w.input[axis] + at : -1;
    }
    for (Dim i = 0, at = position(last, 0); i < w.output[last]; ++i, ++column, at += w.strides[last]) {
      if (row >= 0 && is_inside(last, at)) add(column, static_cast<size_t>(row * w.input[last] + at));
    }
  } while (next_index(block, outer_blocks) || next_index(tap, w.kernel));
}

void run_col2im(RunContext& ctx) {
  const ValueType& type = ctx.output_type(0);
  const Window w = resolve_window(ctx, type.shape.slice(2), Shape(ctx.input(2).to_ints()));
  const bool is_real = is_in(type.dtype, kFloatTypes);
  const Tensor x = convert_fast(ctx.input(0), is_real ? DType::kFloat64 : DType::kUint64);
  Tensor y = Tensor::zeros(x.dtype(), type.shape);
  const size_t planes = y.shape().count(0, 2), columns = x.count() / planes, pixels = y.count() / planes;
  parallel_for(planes, 8 * columns, [&](size_t begin, size_t end) {
    for (size_t plane = begin; plane < end; ++plane) {
      for_each_tap(w, [&](size_t column, size_t pixel) {
        const size_t from = plane * columns + column, to = plane * pixels + pixel;
        if (is_real) {
          y.data<double>()[to] += x.data<double>()[from];
        } else {
          y.data<uint64_t>()[to] += x.data<uint64_t>()[from];
        }
      });
    }
  });
  ctx.set_output(0, convert_fast(y, type.dtype));
}

Window unpool_window(const OpContext& ctx) {
  const Shape kernel(ctx.attr("kernel_shape").as_ints());
  return resolve_window(ctx, Shape::filled(kernel.rank(), kUnknownDim), kernel);
}

// The smallest shape that pools to `x`.
Shape unpooled_shape(Shape x, const Window& w) {
  for (size_t axis = 0; axis < w.kernel.rank(); ++axis) {
    const Dim rest = w.kernel[axis] - w.strides[axis] - w.pads_begin[axis] - w.pads_end[axis];
    x[axis + 2] = add_dims(mul_dims(x[axis + 2], w.strides[axis]), rest);
  }
  return x;
}

void infer_max_unpool(InferContext& ctx) {
  const Window w = unpool_window(ctx);
  const size_t rank = w.kernel.rank() + 2;
  ctx.require_type(0, kFloatTypes);
  ctx.require_type(1, types(DType::kInt64));
  ctx.require_type(2, kIndexTypes);
  ctx.require_rank(0, rank);
  const Shape x = ctx.shape(0).has_rank() ? ctx.shape(0) : Shape::filled(rank, kUnknownDim);
  ctx.require_shape(1, x);
  ctx.require_shape(2, {static_cast<Dim>(rank)});
  const Shape y = ctx.has_input(2) ? ctx.dims(2) : unpooled_shape(x, w);
  require_no_negative(y);
  if (shapes_conflict(x.slice(0, 2), {y.dim(0), y.dim(1)}))
    reject("output_shape {} changes the batch or the channels", y);
  ctx.set_output(0, ctx.dtype(0), y);
}

// Whether MaxPool could have given these indices for a tensor of `shape`: each lies in its own window.
bool came_from(const Tensor& indices, const Shape& shape, const Window& w) {
  Shape position = Shape::filled(shape.rank(), 0);
  for (int64_t index : indices.span<int64_t>()) {
    for (size_t axis = shape.rank() - 1; axis >= 2; index /= shape[axis--]) {
      const Dim tap = index % shape[axis] + w.pads_begin[axis - 2] - position[axis] * w.strides[axis - 2];
      if (tap < 0 || tap >= w.kernel[axis - 2]) return false;
    }
    if (index != position[0] * shape[1] + position[1]) return false;
    next_index(position, indices.shape());
  }
  return true;
}

// Given an output_shape, MaxPool's indices count within it. ONNX's conformance case has indices that count within the
// smallest shape instead, and pads the result; they give themselves away by lying outside their windows.
void run_max_unpool(RunContext& ctx) {
  const Tensor &x = ctx.input(0), &indices = ctx.input(1);
  const Window w = unpool_window(ctx);
  const Shape &shape = ctx.output_type(0).shape, smallest = unpooled_shape(x.shape(), w);
  const bool is_padded = shape != smallest && !came_from(indices, shape, w) &&
                         *std::min_element(smallest.begin(), smallest.end()) > 0 && came_from(indices, smallest, w);
  Tensor y = Tensor::zeros(x.dtype(), is_padded ? smallest : shape);
  for (size_t i = 0; i < x.count(); ++i) {
    const int64_t index = indices.data<int64_t>()[i];
    if (index < 0 || index >= static_cast<int64_t>(y.count())) reject("index {} is outside the shape {}", index, shape);
    if (x.dtype() == DType::kFloat32) {
      y.data<float>()[index] = x.data<float>()[i];
    } else {
      y.data<double>()[index] = x.data<double>()[i];
    }
  }
  if (!is_padded) return ctx.set_output(0, y);
  std::vector<int64_t> pads(2 * shape.rank(), 0);
  for (size_t axis = 0; axis < shape.rank(); ++axis) pads[shape.rank() + axis] = shape[axis] - smallest[axis];
  ctx.set_output(0, ctx.apply("Pad", {y, Tensor::from_ints(pads)}));
}

constexpr OpDef kOps[] = {
    {.name = "Col2Im",
     .infer = infer_col2im,
     .run = run_col2im,
     .inputs = {3},
     .attributes = "dilations pads strides",
     .input_types = {.int64_list = {1, 2}},
     .infer_reads = {1, 2},
     .work = Work::kDense},
    {.name = "MaxUnpool",
     .infer = infer_max_unpool,
     .run = run_max_unpool,
     .inputs = {2, 3},
     .attributes = "kernel_shape pads strides",
     .widen = kWidenHalves,
     .input_types = {.int64_list = {2}, .int64 = {1}},
     .infer_reads = {2}},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
