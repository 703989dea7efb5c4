// LinearAttention, which carries a fixed-size state from token to token instead of a cache. ONNX's has a key head for
// each value head, and at least as many query heads. In onnxruntime's, several value heads may share a key or a query
// head.
#include "kernels/attention/linear_attention.h"

#include <algorithm>

#include "ops/attention/expansions.h"
#include "ops/attention/head_view.h"
#include "ops/attention/inputs.h"
#include "ops/movement/strided.h"

namespace weft {
namespace {

using namespace linear_attention_inputs;

enum UpdateRule : uint8_t { kLinear, kGated, kDelta, kGatedDelta };

bool is_standard(const OpContext& ctx) { return std::string_view(ctx.op().name) == "LinearAttention"; }

bool rule_reads(const OpContext& ctx, Input gate) {
  const int rule = ctx.attr_choice("update_rule", "linear gated delta gated_delta");
  return rule == kGatedDelta || rule == (gate == kDecay ? kGated : kDelta);
}

// An input of shape [batch, tokens, either size]. If the update rule does not read it, ONNX forbids it.
void check_gate(const InferContext& ctx, Input input, const char* name, const Shape& k, Dim size, Dim other_size) {
  const bool is_needed = rule_reads(ctx, input);
  if (ctx.has_input(input) != is_needed && (is_needed || is_standard(ctx))) {
    reject("the update rule {} {} {}", ctx.attr_string("update_rule"), is_needed ? "needs" : "takes no", name);
  }
  ctx.require_type(input, kAttentionTypes);
  ctx.require_shape(input, {k[0], k[2], dims_conflict(ctx.shape(input).dim(2), size) ? other_size : kUnknownDim});
}

// The keys as [batch, value heads, tokens, size]. They have as many heads of their own as their width holds.
Shape infer_shared_keys(const InferContext& ctx, Dim value_heads, Dim size) {
  const Shape& keys = ctx.shape(kKey);
  if (size == 0 || keys.dim(2) == 0) reject("the heads of the queries or the keys are empty");
  if (is_known(size) && is_known(keys.dim(2))) divide_among_heads(value_heads, divide_among_heads(keys.dim(2), size));
  return {keys.dim(0), value_heads, keys.dim(1), size};
}

void infer_linear_attention(InferContext& ctx) {
  if (ctx.attributes().get_int("state_window", 0) != 0) fail(ErrorCode::kUnsupported, "state_window is not supported");
  const DType dtype = ctx.require_same_type(kQuery, kPastState, kAttentionTypes);
  for (const Input input : {kQuery, kKey, kValue}) ctx.require_rank(input, 3);
  const int64_t kv_heads = head_count(ctx, "kv_num_heads");
  Shape q = infer_heads(ctx, kQuery, head_count(ctx, "q_num_heads"));
  if (!is_standard(ctx) && q[1] < kv_heads) {
    divide_among_heads(kv_heads, q[1]);
    q[1] = kv_heads;
  }
  const Shape k = is_standard(ctx) ? infer_heads(ctx, kKey, kv_heads) : infer_shared_keys(ctx, kv_heads, q[3]);
  const Shape v = infer_heads(ctx, kValue, kv_heads);
  check_heads(q, k, v);
  ctx.require_shape(kKey, {q[0], q[2], kUnknownDim});
  check_gate(ctx, kDecay, "decay", k, kv_heads, mul_dims(kv_heads, k[3]));
  check_gate(ctx, kBeta, "beta", k, 1, kv_heads);

  const Shape state = {q[0], kv_heads, k[3], v[3]};
  ctx.require_type(kPastState, kAttentionTypes);
  ctx.require_shape(kPastState, state);
  ctx.set_output(0, dtype, {q[0], q[2], mul_dims(q[1], v[3])});
  ctx.set_output(1, ctx.has_input(kPastState) ? ctx.dtype(kPastState) : dtype, state);
}

kernels::Heads view_gate(const RunContext& ctx, Input input, size_t heads) {
  if (!rule_reads(ctx, input)) return {};
  const bool is_shared = ctx.input(input).size(2) == 1;
  HeadView gate = view_heads(ctx.input(input), is_shared ? 1 : heads);
  if (is_shared) gate.head_stride = 0;
  if (gate.size == 1) gate.column_stride = 0;
  return gate;
}

// [batch, tokens, some heads * size] with each head repeated, so that there are `heads`.
Tensor repeat_heads(const Tensor& x, size_t size, size_t heads) {
  if (x.size(2) == heads * size) return x;
  const Dim batch = x.shape()[0], tokens = x.shape()[1], width = static_cast<Dim>(size), own = x.shape()[2] / width;
  const Dim repeats = static_cast<Dim>(heads) / own;
  return expand(x.view({batch, tokens, own, 1, width}), {batch, tokens, own, repeats, width})
      .view({batch, tokens, own * repeats * width});
}

void run_linear_attention(RunContext& ctx) {
  const auto q_heads = static_cast<size_t>(ctx.attr_int("q_num_heads"));
  const auto kv_heads = static_cast<size_t>(ctx.attr_int("kv_num_heads"));
  const size_t heads = std::max(q_heads, kv_heads), key_size = ctx.input(kQuery).size(2) / q_heads;
  const Tensor queries = repeat_heads(ctx.input(kQuery), key_size, heads);
  const Tensor keys = repeat_heads(ctx.input(kKey), key_size, kv_heads);
  const HeadView k = view_heads(keys, kv_heads), v = view_heads(ctx.input(kValue), kv_heads);
  Tensor state;
  if (!ctx.has_input(kPastState)) {
    state = Tensor::zeros(DType::kFloat32, {static_cast<Dim>(k.batch), static_cast<Dim>(kv_heads),
                                            static_cast<Dim>(k.size), static_cast<Dim>(v.size)});
  } else {
    const Tensor& past = ctx.input(kPastState);
    state = past.buffer().unique() ? past : past.clone();
  }
  kernels::attend(kernels::LinearAttention{k.batch, kv_heads, heads / kv_heads, k.length, k.size, v.size,
                                           view_heads(queries, heads), k, v, view_heads(ctx.output(0), heads),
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
     .widen = kWidenHalves,
     .traits = kGivesAllOutputs,
     .work = Work::kDense,
     .expand = expr::expand_linear_attention},
    {.name = "com.microsoft.LinearAttention",
     .infer = infer_linear_attention,
     .run = run_linear_attention,
     .inputs = {3, 6},
     .outputs = {1, 2},
     .attributes = "chunk_size=64 kv_num_heads q_num_heads scale=0.0 state_window=0 update_rule=gated_delta",
     .widen = kWidenHalves,
     .traits = kGivesAllOutputs,
     .work = Work::kDense,
     .expand = expr::expand_shared_linear_attention},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
