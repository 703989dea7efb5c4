// Rotary position embedding, as ONNX and onnxruntime each define it.
#include "ops/attention/rotary.h"

#include "kernels/attention/rotary.h"
#include "ops/attention/expansions.h"

namespace weft {

void check_rotary_tables(const InferContext& ctx, size_t input, size_t rank, Dim head_size) {
  ctx.require_rank(input, rank);
  if (ctx.shape(input).has_rank()) ctx.require_shape(input + 1, ctx.shape(input));
  const Dim pairs = ctx.shape(input).dim(-1);
  if (is_known(pairs) && is_known(head_size) && pairs > head_size / 2) {
    reject("the tables rotate {} pairs, but a head has only {} elements", pairs, head_size);
  }
}

void check_tokens(const Shape& shape, const Shape& x, const char* name) {
  if ((shape.dim(0) != 1 && dims_conflict(shape.dim(0), x[0])) || dims_conflict(shape.dim(1), x[2])) {
    reject("{} {} does not cover {} sequences of {} tokens", name, shape, x[0], x[2]);
  }
}

std::vector<int64_t> token_positions(const Tensor& ids, const HeadView& x) {
  std::vector<int64_t> positions(x.batch * x.length);
  for (size_t i = 0; i < positions.size(); ++i) {
    positions[i] = ids.count() == 1 ? checked_add(ids.int_at(0), i % x.length) : ids.int_at(i % ids.count());
  }
  return positions;
}

void rotate_heads(const RunContext& ctx, size_t input, const std::vector<int64_t>& positions, bool interleaved,
                  const HeadView& x, const HeadView& y) {
  const Tensor& cos = ctx.input(input);
  const Dim limit = cos.shape().product(0, cos.rank() - 1);
  const Buffer rows = Buffer::of<size_t>(positions.size());
  for (size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] < 0 || positions[i] >= limit) {
      reject("position {} is outside the {} rows of cos_cache and sin_cache", positions[i], limit);
    }
    rows.data<size_t>()[i] = static_cast<size_t>(positions[i]);
  }
  kernels::rotate({x.batch, x.heads, x.length, x.size, x, y, cos.size(-1), interleaved, cos.data<float>(),
                   ctx.input(input + 1).data<float>(), rows.data<size_t>()});
}

namespace {

// Returns the input's shape as heads.
Shape infer_rotation(InferContext& ctx, size_t tables, size_t table_rank, Dim heads) {
  for (const size_t input : {size_t{0}, tables, tables + 1}) ctx.require_type(input, kAttentionTypes);
  const Shape x = infer_heads(ctx, 0, heads);
  check_rotary_tables(ctx, tables, table_rank, x[3]);
  const int64_t given = ctx.attr_int("rotary_embedding_dim");
  const Dim rotated = given != 0 ? given : x[3], pairs = ctx.shape(tables).dim(-1);
  if (dims_conflict(mul_dims(pairs, 2), rotated)) {
    reject("the tables have {} columns: expected half of the {} elements that are rotated", pairs, rotated);
  }
  ctx.set_output(0, ctx.input(0));
  return x;
}

void run_rotation(RunContext& ctx, size_t tables, size_t ids) {
  const Tensor& input = ctx.input(0);
  const Tensor& cos = ctx.input(tables);
  auto heads = static_cast<size_t>(ctx.attr_int("num_heads"));
  if (heads == 0 && input.rank() == 3) heads = input.size(2) / (2 * cos.size(-1));
  const HeadView x = view_heads(input, heads);
  std::vector<int64_t> positions(x.batch * x.length);
  if (ctx.has_input(ids)) {
    positions = token_positions(ctx.input(ids), x);
  } else {
    for (size_t i = 0; i < positions.size(); ++i) positions[i] = static_cast<int64_t>(i) % cos.shape().product(0, 2);
  }
  rotate_heads(ctx, tables, positions, ctx.attr_flag("interleaved"), x, view_heads(ctx.output(0), heads));
}

void infer_rotary(InferContext& ctx) {
  const bool has_ids = ctx.has_input(3);
  const Dim heads = ctx.shape(0).rank() == 3 ? head_count(ctx, "num_heads") : kUnknownDim;
  const Shape x = infer_rotation(ctx, 1, has_ids ? 2 : 3, heads);
  ctx.require_type(3, kIndexTypes);
  ctx.require_rank(3, 2);
  check_tokens(ctx.shape(has_ids ? 3 : 1), x, has_ids ? "position_ids" : "cos_cache");
}

void infer_contrib_rotary(InferContext& ctx) {
  if (ctx.attr_float("scale") != 1) fail(ErrorCode::kUnsupported, "a scale other than 1 is not supported");
  Dim heads = kUnknownDim;
  if (ctx.shape(0).rank() == 3) {
    const bool is_given = ctx.attr_int("num_heads") != 0 || ctx.attr_int("rotary_embedding_dim") != 0;
    heads = is_given ? head_count(ctx, "num_heads")
                     : divide_among_heads(ctx.shape(0)[2], mul_dims(ctx.shape(2).dim(-1), 2));
  }
  const Shape x = infer_rotation(ctx, 2, 2, heads);
  ctx.require_type(1, kIndexTypes);
  ctx.require_rank(1, 0, 2);
  if (ctx.shape(1).rank() == 2) {
    check_tokens(ctx.shape(1), x, "position_ids");
  } else if (ctx.shape(1).has_rank()) {
    ctx.require_scalar(1);
  }
}

constexpr OpDef kOps[] = {
    {.name = "RotaryEmbedding",
     .infer = infer_rotary,
     .run = [](RunContext& ctx) { run_rotation(ctx, 1, 3); },
     .inputs = {3, 4},
     .attributes = "interleaved=0 num_heads=0 rotary_embedding_dim=0",
     .widen = kWidenHalves,
     .in_place = 1,
     .input_types = {.int64 = {3}},
     .setting_inputs = InputSet::from(1),
     .expand = expr::expand_rotary},
    // is_packed_batching only lets a sequence be longer than the tables, which is always allowed here.
    {.name = "com.microsoft.RotaryEmbedding",
     .infer = infer_contrib_rotary,
     .run = [](RunContext& ctx) { run_rotation(ctx, 2, 1); },
     .inputs = {4},
     .attributes = "interleaved=0 is_packed_batching=0 num_heads=0 rotary_embedding_dim=0 scale=1.0",
     .widen = kWidenHalves,
     .in_place = 1,
     .input_types = {.int64 = {1}},
     .setting_inputs = {2, 3},
     .expand = expr::expand_rotary},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
