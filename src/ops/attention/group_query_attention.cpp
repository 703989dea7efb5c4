// onnxruntime's GroupQueryAttention: attention for decoders, with rotary embedding and a cache of ragged sequences.
#include <algorithm>
#include <optional>
#include <vector>

#include "ops/attention/expansions.h"
#include "ops/attention/head_view.h"
#include "ops/attention/inputs.h"
#include "ops/attention/rotary.h"
#include "ops/attention/windowed_cache.h"

namespace weft {
namespace {

using namespace group_query_inputs;
enum Output : uint8_t { kResult, kPresentKey, kPresentValue, kScores };

void check_features(const InferContext& ctx) {
  if (ctx.attr_string("k_quant_type") != "NONE" || ctx.attr_string("v_quant_type") != "NONE" ||
      ctx.attr_flag("kv_cache_bit_width") || ctx.has_input(kKeyScale) || ctx.has_input(kValueScale)) {
    fail(ErrorCode::kUnsupported, "a quantised key-value cache is not supported");
  }
  const int64_t window = ctx.attr_int("local_window_size");
  if (window != -1 && (window <= 0 || !ctx.attr_flag("causal"))) {
    reject("local_window_size is {}: expected -1, or a positive size for causal attention", window);
  }
  const int64_t stage = ctx.attr_int("qk_output");
  if (ctx.output_count() > kScores && stage != 1 && stage != 2) reject("output_qk needs a qk_output of 1 or 2");
  if (ctx.has_input(kKey) != ctx.has_input(kValue)) reject("expected key and value together");
  if (ctx.has_input(kQueryNorm) != ctx.has_input(kKeyNorm)) reject("expected both norm weights or neither");
  if (!ctx.has_input(kLastKeys) || !ctx.has_input(kTotalLength)) reject("expected seqlens_k and total_sequence_length");
  if (ctx.attr_flag("do_rotary") && !(ctx.has_input(kCos) && ctx.has_input(kSin))) {
    reject("do_rotary needs cos_cache and sin_cache");
  }
}

void check_windowed_cache(const InferContext& ctx, Dim capacity, Dim new_keys) {
  const int64_t window = ctx.attr_int("local_window_size");
  if (window <= 0 || !ctx.has_input(kPastKey) || new_keys == 0 || ctx.output_count() > kScores) {
    reject("sliding_window_cache needs a local_window_size, a past and new keys, and gives no output_qk");
  }
  if (is_known(capacity) && capacity < window)
    reject("the cache has {} rows: expected a window of {}", capacity, window);
}

void infer_group_query(InferContext& ctx) {
  check_features(ctx);
  const DType dtype = ctx.require_same_type(kQuery, kPastKey, kAttentionTypes);
  const DType cache_type =
      ctx.has_input(kPastKey) ? ctx.require_same_type(kPastKey, kLastKeys, kAttentionTypes) : dtype;
  for (const Input input : {kCos, kSin, kBias, kSinks, kQueryNorm, kKeyNorm}) ctx.require_type(input, kAttentionTypes);
  for (const Input input : {kLastKeys, kTotalLength, kPositions}) ctx.require_type(input, kIndexTypes);
  for (const Input input : {kQuery, kKey, kValue}) ctx.require_rank(input, 3);

  const int64_t heads = head_count(ctx, "num_heads"), kv_heads = head_count(ctx, "kv_num_heads");
  const bool is_packed = !ctx.has_input(kKey);
  Shape q = infer_heads(ctx, kQuery, is_packed ? heads + 2 * kv_heads : heads);
  q[1] = heads;
  const Shape k = is_packed ? Shape{q[0], kv_heads, q[2], q[3]} : infer_heads(ctx, kKey, kv_heads);
  check_heads(q, k, k);
  ctx.require_shape(kValue, {k[0], k[2], mul_dims(kv_heads, k[3])});
  // A layer that shares the cache of another adds no keys.
  if (k[2] != 0 && dims_conflict(k[2], q[2])) reject("expected {} new keys, one for each query, or none", q[2]);
  const Dim past = infer_past(ctx, kPastKey, k, k);

  ctx.require_scalar(kTotalLength);
  const Dim total = ctx.constant_int(kTotalLength).value_or(kUnknownDim);
  if (ctx.constant(kTotalLength) != nullptr && total < 0) reject("total_sequence_length is {}", total);
  if (ctx.shape(kLastKeys).has_rank() && dims_conflict(ctx.shape(kLastKeys).product(), q[0])) {
    reject("expected seqlens_k to have {} elements, one for each sequence", q[0]);
  }
  const bool by_token = ctx.attr_flag("rotary_by_token");
  if (ctx.attr_flag("do_rotary")) check_rotary_tables(ctx, kCos, by_token ? 3 : 2, q[3]);
  if (by_token) check_tokens(ctx.shape(kCos), q, "cos_cache");
  ctx.require_broadcasts_to(kBias, {q[0], heads, q[2], ctx.shape(kBias).dim(-1)});
  ctx.require_shape(kSinks, {heads});
  ctx.require_shape(kQueryNorm, {q[3]});
  ctx.require_shape(kKeyNorm, {q[3]});

  Dim capacity = is_known(past) && is_known(total) ? std::max(past, total) : kUnknownDim;
  if (ctx.attr_flag("sliding_window_cache")) check_windowed_cache(ctx, capacity = past, k[2]);
  ctx.set_output(kResult, dtype, {q[0], q[2], mul_dims(heads, q[3])});
  ctx.set_output(kPresentKey, cache_type, {q[0], kv_heads, capacity, q[3]});
  ctx.set_output(kPresentValue, cache_type, {q[0], kv_heads, capacity, q[3]});
  ctx.set_output(kScores, dtype, {q[0], heads, q[2], total});
}

Tensor tensor_for(const HeadView& x, size_t length, DType dtype = DType::kFloat32) {
  return {dtype,
          {static_cast<Dim>(x.batch), static_cast<Dim>(x.heads), static_cast<Dim>(length), static_cast<Dim>(x.size)}};
}

// Normalises and rotates queries or keys, as far as the node asks for it. `storage` keeps the result alive.
HeadView embed(RunContext& ctx, HeadView x, Input norm, const std::vector<int64_t>& positions, Tensor& storage) {
  if (x.length == 0) return x;
  if (ctx.has_input(norm)) {
    storage = tensor_for(x, x.length);
    copy_heads(x, view_heads(storage));
    storage = ctx.apply("RMSNormalization", {storage, ctx.input(norm)},
                        Attributes().set_float("epsilon", ctx.attr_float("qk_norm_epsilon")));
    x = view_heads(storage);
  }
  if (!ctx.attr_flag("do_rotary")) return x;
  if (!storage) storage = tensor_for(x, x.length);
  rotate_heads(ctx, kCos, positions, ctx.attr_flag("rotary_interleaved"), x, view_heads(storage));
  return view_heads(storage);
}

DType cache_type(RunContext& ctx) {
  return ctx.has_input(kPastKey) ? ctx.input_value(kPastKey).storage().dtype() : DType::kFloat32;
}

// Adds the new rows to each sequence's cache. One that is long enough already is updated in place if nothing else holds
// it.
HeadView update_cache(RunContext& ctx, Input input, const HeadView& fresh, std::span<const kernels::KeySpan> spans,
                      size_t total, Tensor& storage) {
  const size_t output = input == kPastKey ? kPresentKey : kPresentValue;
  const size_t length = past_length(ctx, input);
  const auto continues = [&](const kernels::KeySpan& span) { return span.first_query == static_cast<int64_t>(length); };
  if (fresh.length != 0 && length + fresh.length == total && std::all_of(spans.begin(), spans.end(), continues) &&
      ctx.has_input(input) && ctx.input_value(input).is_kv_cache()) {
    return append_to_past(ctx, input, length, fresh, output, storage);
  }
  const HeadView past = ctx.has_input(input) ? view_heads(ctx.input(input)) : HeadView{};
  const bool in_place = ctx.has_input(input) && past.length >= total && ctx.input(input).buffer().unique();
  storage = in_place ? ctx.input(input) : tensor_for(fresh, std::max(past.length, total), cache_type(ctx));
  const HeadView present = view_heads(storage);
  for (size_t i = 0; i < spans.size(); ++i) {
    const size_t kept = fresh.length == 0 ? spans[i].length : static_cast<size_t>(spans[i].first_query);
    if (kept > past.length) reject("seqlens_k implies {} earlier tokens, but the past holds {}", kept, past.length);
    extend_cache(past.slice_batch(i, 1), kept, fresh.slice_batch(i, 1), present.slice_batch(i, 1));
  }
  ctx.set_output(output, storage);
  return present.slice_rows(0, total);
}

// The columns of a bias count from the start of the sequence.
void skip_dropped_keys(const WindowedCache& cache, size_t batch, kernels::Heads& bias) {
  for (size_t i = 1; i < batch; ++i) {
    if (cache.dropped_before(i) == cache.dropped_before(0)) continue;
    fail(ErrorCode::kUnsupported, "attention_bias with sliding_window_cache needs sequences of one length");
  }
  bias.data = static_cast<float*>(bias.data) + cache.dropped_before(0) * bias.column_stride;
}

void run_group_query(RunContext& ctx) {
  const auto heads = static_cast<size_t>(ctx.attr_int("num_heads"));
  const auto kv_heads = static_cast<size_t>(ctx.attr_int("kv_num_heads"));
  const bool is_packed = !ctx.has_input(kKey);
  const HeadView all = view_heads(ctx.input(kQuery), is_packed ? heads + 2 * kv_heads : heads);
  HeadView q = all.slice_heads(0, heads);
  HeadView k = is_packed ? all.slice_heads(heads, kv_heads) : view_heads(ctx.input(kKey), kv_heads);
  HeadView v = is_packed ? all.slice_heads(heads + kv_heads, kv_heads) : view_heads(ctx.input(kValue), kv_heads);

  // The sequences of a first prompt start together, and may end in padding. Later tokens are each sequence's last.
  const size_t total = length_at(ctx.input(kTotalLength), 0, q.length, INT32_MAX, "total_sequence_length");
  const bool is_prompt = total == q.length;
  const int64_t shortest = is_prompt ? 0 : static_cast<int64_t>(q.length);
  std::vector<kernels::KeySpan> spans(q.batch);
  std::vector<int64_t> positions(q.batch * q.length);
  size_t longest = 0;
  for (size_t i = 0; i < q.batch; ++i) {
    const size_t length =
        length_at(ctx.input(kLastKeys), i, shortest - 1, static_cast<int64_t>(total) - 1, "seqlens_k") + 1;
    spans[i] = {length, static_cast<int64_t>(is_prompt ? 0 : length - q.length)};
    longest = std::max(longest, length);
    for (size_t j = 0; j < q.length; ++j) positions[i * q.length + j] = spans[i].first_query + static_cast<int64_t>(j);
  }
  if (ctx.has_input(kPositions)) {
    const Tensor& ids = ctx.input(kPositions);
    if (is_prompt ? ids.count() == 0 : ids.count() != positions.size()) {
      reject("expected position_ids to have shape [{}, {}]", q.batch, q.length);
    }
    positions = token_positions(is_prompt ? ids.view({}) : ids, q);
  }

  for (size_t i = 0; ctx.attr_flag("rotary_by_token") && i < positions.size(); ++i) {
    positions[i] = static_cast<int64_t>(i % ctx.input(kCos).shape().count(0, 2));
  }

  const auto window = static_cast<size_t>(std::clamp<int64_t>(ctx.attr_int("local_window_size"), 0, INT32_MAX));
  Tensor q_storage, k_storage, v_storage, present_key, present_value;
  q = embed(ctx, q, kQueryNorm, positions, q_storage);
  k = as_cached(embed(ctx, k, kKeyNorm, positions, k_storage), cache_type(ctx), k_storage);
  v = as_cached(v, cache_type(ctx), v_storage);
  std::optional<WindowedCache> windowed;
  if (ctx.attr_flag("sliding_window_cache")) {
    windowed.emplace(past_length(ctx, kPastKey), window, spans);
    k = windowed->append(ctx, kPastKey, k, kPresentKey, present_key);
    v = windowed->append(ctx, kPastValue, v, kPresentValue, present_value);
  } else {
    k = update_cache(ctx, kPastKey, k, spans, total, present_key);
    v = update_cache(ctx, kPastValue, v, spans, total, present_value);
  }

  kernels::Attention problem = attention_problem(ctx, q, k, v, view_heads(ctx.output(kResult), heads));
  problem.kv_type = cache_type(ctx);
  problem.independent_rows = ctx.attr_flag("independent_rows");
  problem.spans = windowed ? windowed->held_spans().data() : spans.data();
  problem.causal = ctx.attr_flag("causal");
  problem.window = window;
  kernels::ScoreStep bias;
  if (ctx.has_input(kBias)) {
    const Dim columns = ctx.input(kBias).shape().dim(-1);
    if (columns < static_cast<Dim>(longest)) reject("expected attention_bias to cover {} keys", longest);
    bias.operand = broadcast_heads(ctx.input(kBias));
    if (windowed) skip_dropped_keys(*windowed, q.batch, bias.operand);
    problem.steps = {&bias, 1};
  }
  Tensor sinks = ctx.has_input(kSinks) ? ctx.input(kSinks) : Tensor();
  if (!sinks && ctx.attr_int("smooth_softmax") == 1) sinks = Tensor::zeros(DType::kFloat32, {static_cast<Dim>(heads)});
  problem.sinks = sinks.data<float>();
  if (ctx.output_count() > kScores) {
    problem.scores = ctx.output(kScores).data();
    problem.stage = ctx.attr_int("qk_output") == 1 ? kernels::ScoreStage::kMasked : kernels::ScoreStage::kProbabilities;
    problem.hidden_score = 0;
  }
  kernels::attend(problem);
}

// Two attributes are this engine's own. `independent_rows` is as in kernels::Attention. With `rotary_by_token`, the
// tables have a row for each new token, as those of a RotaryEmbedding without positions do.
constexpr OpDef kOps[] = {
    {.name = "com.microsoft.GroupQueryAttention",
     .infer = infer_group_query,
     .run = run_group_query,
     .inputs = {1, 16},
     .outputs = {1, 4},
     .attributes = "causal=1 do_rotary=0 independent_rows=0 k_quant_type=NONE kv_cache_bit_width=0 kv_num_heads "
                   "local_window_size=-1 "
                   "num_heads qk_norm_epsilon=1e-6 qk_output=0 rotary_by_token=0 rotary_interleaved=0 scale "
                   "sliding_window_cache=0 "
                   "smooth_softmax=-1 softcap=0.0 v_quant_type=NONE",
     .widen = kWidenHalves | kExceptCaches,
     .kv_cache_inputs = 1 << kPastKey | 1 << kPastValue,
     .infer_reads = {kTotalLength},
     .setting_inputs = {kCos, kSin, kBias},
     .work = Work::kDense,
     .expand = expr::expand_group_query},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
