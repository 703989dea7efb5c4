// Operators that read their input through other strides.
#include "ops/context.h"
#include "ops/movement/int_list.h"
#include "ops/movement/strided.h"

namespace weft {
namespace {

Shape transposition(const OpContext& ctx, const Shape& x) {
  const std::span<const int64_t> perm = ctx.attr_ints("perm");
  if (!perm.empty()) {
    if (x.has_rank() && perm.size() != x.rank()) reject("expected perm {} to list each axis of {}", perm, x);
    return resolve_axes(perm, perm.size());
  }
  Shape reversed = x;
  for (size_t i = 0; i < x.rank(); ++i) reversed[i] = static_cast<Dim>(x.rank() - 1 - i);
  return reversed;
}

void infer_transpose(InferContext& ctx) {
  Shape shape = transposition(ctx, ctx.shape(0));
  for (Dim& dim : shape) dim = ctx.shape(0).dim(dim);
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_transpose(RunContext& ctx) {
  ctx.set_output(0, permute(ctx.input(0), transposition(ctx, ctx.input(0).shape())));
}

void infer_expand(InferContext& ctx) {
  const Shape target = IntList(ctx, 1).to_shape();
  require_sizes(target, "the shape");
  ctx.set_output(0, ctx.dtype(0), broadcast_shapes(ctx.shape(0), target));
}

void run_expand(RunContext& ctx) { ctx.set_output(0, expand(ctx.input(0), ctx.output_type(0).shape)); }

void infer_tile(InferContext& ctx) {
  const Shape& x = ctx.shape(0);
  const IntList repeats(ctx, 1);
  if (x.has_rank()) require_length(repeats, x.rank(), "repeats");
  Shape shape = repeats.has_length() ? repeats.to_shape() : rank_only(x);
  require_sizes(shape, "repeats");
  for (size_t i = 0; i < shape.rank(); ++i) shape[i] = mul_dims(shape[i], x.dim(static_cast<int64_t>(i)));
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_tile(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const IntList repeats(ctx, 1);
  const Shape dense = x.shape().strides();
  int64_t sizes[2 * kMaxRank];
  int64_t strides[2 * kMaxRank];
  for (size_t i = 0; i < x.rank(); ++i) {
    sizes[2 * i] = repeats[i];
    strides[2 * i] = 0;
    sizes[2 * i + 1] = x.shape()[i];
    strides[2 * i + 1] = dense[i];
  }
  ctx.set_output(0, read_box(x, 0, {sizes, 2 * x.rank()}, {strides, 2 * x.rank()}, ctx.output_type(0).shape));
}

Dim block_size(InferContext& ctx) {
  ctx.require_rank(0, 4);
  const Dim block = ctx.attr_int("blocksize");
  if (block < 1) reject("expected a positive blocksize, but got {}", block);
  return block;
}

Dim divided(const Shape& x, int64_t axis, Dim divisor) {
  const Dim dim = x.dim(axis);
  if (divisor == 1) return dim;
  if (!is_known(dim)) return kUnknownDim;
  if (dim % divisor != 0) reject("expected axis {} of {} to be a multiple of {}", axis, x, divisor);
  return dim / divisor;
}

bool blocks_are_outermost(const OpContext& ctx) { return ctx.attr_choice("mode", "DCR CRD") == 0; }

void infer_depth_to_space(InferContext& ctx) {
  const Shape& x = ctx.shape(0);
  const Dim block = block_size(ctx);
  blocks_are_outermost(ctx);
  ctx.set_output(
      0, ctx.dtype(0),
      {x.dim(0), divided(x, 1, checked_mul(block, block)), mul_dims(x.dim(2), block), mul_dims(x.dim(3), block)});
}

void run_depth_to_space(RunContext& ctx) {
  const Shape& x = ctx.input(0).shape();
  const Shape& y = ctx.output_type(0).shape;
  const Dim block = ctx.attr_int("blocksize");
  const Tensor blocks = blocks_are_outermost(ctx)
                            ? permute(ctx.input(0).view({x[0], block, block, y[1], x[2], x[3]}), {0, 3, 4, 1, 5, 2})
                            : permute(ctx.input(0).view({x[0], y[1], block, block, x[2], x[3]}), {0, 1, 4, 2, 5, 3});
  ctx.set_output(0, blocks.view(y));
}

void infer_space_to_depth(InferContext& ctx) {
  const Shape& x = ctx.shape(0);
  const Dim block = block_size(ctx);
  ctx.set_output(0, ctx.dtype(0),
                 {x.dim(0), mul_dims(x.dim(1), checked_mul(block, block)), divided(x, 2, block), divided(x, 3, block)});
}

void run_space_to_depth(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape& y = ctx.output_type(0).shape;
  const Dim block = ctx.attr_int("blocksize");
  ctx.set_output(0, permute(x.view({y[0], x.shape()[1], y[2], block, y[3], block}), {0, 3, 5, 1, 2, 4}).view(y));
}

// A transposed matrix is an embedding table that the output layer shares.
std::optional<size_t> transposed_channel_axis(const Attributes&, size_t, size_t rank) {
  return rank == 2 ? std::optional<size_t>(0) : std::nullopt;
}

constexpr OpDef kOps[] = {
    {.name = "Transpose",
     .infer = infer_transpose,
     .run = run_transpose,
     .attributes = "perm",
     .traits = kMovesData | kSelects | kChangesForm,
     .symbolic_inputs = {0},
     .weight_channel_axis = transposed_channel_axis},
    {.name = "Expand",
     .infer = infer_expand,
     .run = run_expand,
     .inputs = {2},
     .traits = kMovesData | kSelects,
     .input_types = {.int64_list = {1}},
     .infer_reads = {1},
     .symbolic_inputs = {0}},
    {.name = "Tile",
     .infer = infer_tile,
     .run = run_tile,
     .inputs = {2},
     .traits = kMovesData | kSelects,
     .input_types = {.int64_list = {1}},
     .infer_reads = {1}},
    {.name = "DepthToSpace",
     .infer = infer_depth_to_space,
     .run = run_depth_to_space,
     .attributes = "blocksize mode=DCR",
     .traits = kMovesData | kSelects},
    {.name = "SpaceToDepth",
     .infer = infer_space_to_depth,
     .run = run_space_to_depth,
     .attributes = "blocksize",
     .traits = kMovesData | kSelects},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
