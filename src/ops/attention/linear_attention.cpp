// ONNX's LinearAttention, which carries a fixed-size state from token to token instead of a cache.
#include "kernels/linear_attention.h"

#include "ops/attention/head_view.h"
#include "ops/attention/inputs.h"

namespace weft {
namespace {

using namespace linear_attention_inputs;

// An input of shape [batch, tokens, either size], which the update rule either needs or forbids.
void check_gate(const InferContext& ctx, Input input, const char* name, bool is_needed, const Shape& k, Dim size,
                Dim other_size) {
  if (ctx.has_input(input) != is_needed) {
    reject("the update rule {} {} {}", ctx.attr_string("update_rule"), is_needed ? "needs" : "takes no", name);
  }
  ctx.require_type(input, kAttentionTypes);
  ctx.require_shape(input, {k[0], k[2], dims_conflict(ctx.shape(input).dim(2), size) ? other_size : kUnknownDim});
}

void infer_linear_attention(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(kQuery, kPastState, kAttentionTypes);
  for (const Input input : {kQuery, kKey, kValue}) ctx.require_rank(input, 3);
  const int64_t heads = head_count(ctx, "q_num_heads"), kv_heads = head_count(ctx, "kv_num_heads");
  const Shape q = infer_heads(ctx, kQuery, heads), k = infer_heads(ctx, kKey, kv_heads);
  const Shape v = infer_heads(ctx, kValue, kv_heads);
  check_heads(q, k, v);
  ctx.require_shape(kKey, {q[0], q[2], kUnknownDim});
  const int rule = ctx.attr_choice("update_rule", "linear gated delta gated_delta");
  check_gate(ctx, kDecay, "decay", rule % 2 == 1, k, kv_heads, mul_dims(kv_heads, k[3]));
  check_gate(ctx, kBeta, "beta", rule >= 2, k, 1, kv_heads);

  const Shape state = {q[0], kv_heads, k[3], v[3]};
  ctx.require_type(kPastState, kAttentionTypes);
  ctx.require_shape(kPastState, state);
  ctx.set_output(0, dtype, {q[0], q[2], mul_dims(heads, v[3])});
  ctx.set_output(1, ctx.has_input(kPastState) ? ctx.dtype(kPastState) : dtype, state);
}

kernels::Heads view_gate(const RunContext& ctx, Input input, size_t heads) {
  if (!ctx.has_input(input)) return {};
  const bool is_shared = ctx.input(input).size(2) == 1;
  HeadView gate = view_heads(ctx.input(input), is_shared ? 1 : heads);
  if (is_shared) gate.head_stride = 0;
  if (gate.size == 1) gate.column_stride = 0;
  return gate;
}

void run_linear_attention(RunContext& ctx) {
  const auto heads = static_cast<size_t>(ctx.attr_int("q_num_heads"));
  const auto kv_heads = static_cast<size_t>(ctx.attr_int("kv_num_heads"));
  const HeadView k = view_heads(ctx.input(kKey), kv_heads), v = view_heads(ctx.input(kValue), kv_heads);
  Tensor state;
  if (!ctx.has_input(kPastState)) {
    state = Tensor::zeros(DType::kFloat32, {static_cast<Dim>(k.batch), static_cast<Dim>(kv_heads),
                                            static_cast<Dim>(k.size), static_cast<Dim>(v.size)});
  } else {
    const Tensor& past = ctx.input(kPastState);
    state = past.buffer().unique() ? past : past.clone();
  }
  kernels::attend(kernels::LinearAttention{k.batch, kv_heads, heads / kv_heads, k.length, k.size, v.size,
                                           view_heads(ctx.input(kQuery), heads), k, v, view_heads(ctx.output(0), heads),
                                           view_gate(ctx, kDecay, kv_heads), view_gate(ctx, kBeta, kv_heads),
                                           attention_scale(ctx, k.size), state.data<float>()});
  ctx.set_output(1, std::move(state));
}

// chunk_size is a hint that does not affect the result.
constexpr OpDef kOps[] = {
    {.name = "LinearAttention",
     .infer = infer_linear_attention,
     .run = run_linear_attention,
     .inputs = {3, 6},
     .outputs = {1, 2},
     .attributes = "chunk_size=64 kv_num_heads q_num_heads scale=0.0 update_rule=gated_delta",
     .widen = kWidenHalves},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
