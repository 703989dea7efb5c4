#include "ops/attention/attention_gradient.h"

#include <algorithm>

#include "kernels/attention/attention_gradient.h"
#include "ops/attention/expansions.h"
#include "ops/attention/head_view.h"

namespace weft {
namespace {

using namespace attention_gradient_inputs;

void infer_attention_gradient(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(kQuery, kLastKeys, kAttentionTypes);
  const Shape q = infer_heads(ctx, kQuery, head_count(ctx, "num_heads"));
  const Shape k = infer_heads(ctx, kKey, head_count(ctx, "kv_num_heads"));
  check_heads(q, k, k);
  for (const Input input : {kQuery, kKey}) ctx.require_rank(input, 3);
  ctx.require_shape(kKey, {q[0], q[2], kUnknownDim});
  ctx.require_shape(kValue, ctx.shape(kKey));
  ctx.require_shape(kResultGradient, ctx.shape(kQuery));
  ctx.require_type(kLastKeys, types(DType::kInt32));
  ctx.require_type(kBias, kAttentionTypes);
  ctx.require_broadcasts_to(kBias, {q[0], q[1], q[2], ctx.shape(kBias).dim(3)});
  ctx.require_rank(kBias, 4);
  for (const Input input : {kQuery, kKey, kValue}) ctx.set_output(input, dtype, ctx.shape(input));
}

void run_attention_gradient(RunContext& ctx) {
  const Tensor &q = ctx.input(kQuery), &k = ctx.input(kKey), &last_keys = ctx.input(kLastKeys);
  const size_t batch = q.size(0), tokens = q.size(1), heads = to_size(ctx.attr_int("num_heads")),
               size = q.size(2) / heads;
  if (last_keys.count() != batch) reject("expected a length for each of the {} sequences", batch);
  const Tensor bias = ctx.has_input(kBias) ? ctx.input(kBias) : Tensor();
  const auto bias_stride = [&](size_t axis) {
    return bias && bias.shape()[axis] > 1 ? bias.shape().count(axis + 1) : 0;
  };
  for (size_t i = 0; i < batch; ++i) {
    const auto keys = static_cast<size_t>(int64_t{last_keys.data<int32_t>()[i]} + 1);
    if (keys > tokens) reject("seqlens_k is outside the {} tokens", tokens);
    if (bias && bias.size(3) < keys) reject("expected the bias to cover {} keys", keys);
    const size_t start = i * q.shape().count(1), kv_start = i * k.shape().count(1);
    kernels::attention_gradient(
        {.tokens = tokens,
         .heads = heads,
         .kv_heads = to_size(ctx.attr_int("kv_num_heads")),
         .size = size,
         .keys = keys,
         .window = to_size(std::clamp<int64_t>(ctx.attr_int("local_window_size"), 0, INT32_MAX)),
         .scale = attention_scale(ctx, size),
         .q = q.data<float>() + start,
         .k = k.data<float>() + kv_start,
         .v = ctx.input(kValue).data<float>() + kv_start,
         .dy = ctx.input(kResultGradient).data<float>() + start,
         .bias = bias ? bias.data<float>() + i * bias_stride(0) : nullptr,
         .bias_head_stride = bias_stride(1),
         .bias_row_stride = bias_stride(2),
         .dq = ctx.output(kQuery).data<float>() + start,
         .dk = ctx.output(kKey).data<float>() + kv_start,
         .dv = ctx.output(kValue).data<float>() + kv_start});
  }
}

constexpr OpDef kOps[] = {
    {.name = kAttentionGradientOp,
     .infer = infer_attention_gradient,
     .run = run_attention_gradient,
     .inputs = {5, 6},
     .outputs = {3},
     .attributes = "num_heads kv_num_heads scale=0 local_window_size=-1",
     .widen = kWidenHalves,
     .input_types = {.int32 = {kLastKeys}},
     .work = Work::kDense,
     .expand = expr::expand_attention_gradient},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
