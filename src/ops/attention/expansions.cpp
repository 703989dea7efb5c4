// Every attention operator is spelled out as products and a softmax, on [batch, heads, tokens, size] in float32 or
// float64.
#include "ops/attention/expansions.h"

#include <algorithm>
#include <cmath>

#include "ops/attention/attention_gradient.h"
#include "ops/attention/inputs.h"
#include "ops/expr/idioms.h"

namespace weft::expr {
namespace {

Var swap_heads_and_tokens(Var x) { return move_axis(x, 2, 1); }

// [batch, tokens, heads * size] as [batch, tokens, heads, size].
Var cut_into_heads(Var x, Var heads) { return reshape(x, {shape_of(x, 0, 2), heads, size_of(x, 2) / heads}); }
Var join_heads(Var x) { return reshape(x, {shape_of(x, 0, 2), op("ReduceProd", shape_of(x, 2))}); }

// An input of rank 4 has its heads already.
Var to_heads(const NodeContext& ctx, Var x, const char* count) {
  return widen(x.rank() == 4 ? x : swap_heads_and_tokens(cut_into_heads(x, ints({ctx.int_attr(count)}))));
}

Var from_heads(Var x) { return join_heads(swap_heads_and_tokens(x)); }
Var after_past(Var past, Var x) { return past ? concat({cast_like(past, x), x}, 2) : x; }
Var per_sequence(Var list) { return reshape(cast(list, DType::kInt64), ints({-1, 1, 1, 1})); }
Var tokens_of(Var heads) { return iota(size_of(heads, 2)); }

// Padding may hold anything, and a weight of zero would not hide a NaN.
Var without_padding(Var heads, Var lengths) { return where(unsqueeze(tokens_of(heads), {1}) < lengths, heads); }

// Which keys lie no later than each query, the first of which is at `offset`.
Var not_later(Var q, Var k, Var offset) {
  return op("LessOrEqual", tokens_of(k), unsqueeze(tokens_of(q), {1}) + offset);
}

Var scaled(const NodeContext& ctx, Var q) {
  const Attribute* given = ctx.attr("scale");
  // Only ONNX's Attention means a scale of zero literally.
  if (given != nullptr && (given->as_float() != 0 || ctx.is("Attention"))) return q * given->as_float();
  return q * (1 / op("Sqrt", cast_like(size_of(q, -1), q)));
}

// Query heads that share a head of `shared` become more rows of one product.
Var grouped_product(Var x, Var shared) {
  if (dims_equal(x.dims()[1], shared.dims()[1])) return matmul(x, shared);
  const Var rows = size_of(x, 1) / size_of(shared, 1) * size_of(x, 2);
  return reshape(matmul(reshape(x, {shape_of(shared, 0, 2), rows, size_of(x, 3)}), shared),
                 {shape_of(x, 0, 3), size_of(shared, 3)});
}

struct Attended {
  Var y;
  Var stages[4];  // Scaled, capped, masked, and the probabilities.
};

// `bias` and `visible` may be omitted. A query that sees no key at all gives zeros.
Attended attend(const NodeContext& ctx, Var q, Var k, Var v, Var bias, Var visible) {
  const Var scores = grouped_product(scaled(ctx, q), transposed(k));
  const double cap = ctx.node().attributes.get_float("softcap", 0);
  const Var capped = cap > 0 ? op("Tanh", scores / cap) * cap : scores, hidden = scalar(q, -INFINITY);
  Var sees;
  if (visible) bias = where(visible, bias ? bias : scalar(q, 0), hidden);
  if (bias) sees = op("ReduceMax", op("Expand", bias, ints({1})), ints({-1})) > hidden;
  const Var weights = op("Softmax", sees ? capped + where(sees, bias) : capped);
  const auto seen = [&](Var x) { return sees ? where(sees, x) : x; };
  return {seen(grouped_product(weights, cast_like(v, q))), {scores, capped, plus_any(capped, bias), seen(weights)}};
}

// The key mask of onnxruntime's operators only makes keys unlikely.
Var bias_from_mask(const NodeContext& ctx, Var mask, Var q, Var k) {
  Var visible;
  if (mask.rank() > 1) {
    mask = mask.rank() == 2 ? unsqueeze(mask, {1, 2}) : unsqueeze(mask, {1});
    const Var sizes = shape_of(mask), scores = concat({shape_of(q, 0, 3), size_of(k, 2)});
    visible = provided(mask, op("Or", equal(sizes, 1), equal(sizes, scores)), "a mask that fits the scores") > 0;
  } else {
    // Where each sequence ends, and then perhaps where each starts.
    const Var batch = size_of(k, 0), count = size_of(mask, 0), has_starts = equal(count, batch * 2);
    const Var fits = op("Or", has_starts, op("Or", equal(count, batch), equal(count, batch * 3 + 2)));
    mask = provided(mask, fits, "a mask that fits the batch");
    const Var starts = where(has_starts, gather(mask, iota(batch) + where(has_starts, batch)));
    visible = both(tokens_of(k) < per_sequence(gather(mask, iota(batch))), tokens_of(k) + 1 > per_sequence(starts));
  }
  return where(visible, scalar(k, 0), scalar(k, ctx.float_attr("mask_filter_value")));
}

// What com.microsoft's Attention and MultiHeadAttention share. Sets output 0, and adds the past to `k` and `v`.
void attend_masked(Expansion& e, Var q, Var& k, Var& v, Var past_key, Var past_value, Var mask, Var score_bias) {
  k = after_past(past_key, k);
  v = after_past(past_value, v);
  const Var bias = plus_any(widen(score_bias), mask ? bias_from_mask(e, mask, q, k) : Var());
  // A lone query sees every key.
  const Var offset = where(size_of(q, 2) > 1, past_key ? size_of(past_key, 2) : integer(0), size_of(k, 2));
  e.set(0, from_heads(attend(e, q, k, v, bias, flag(e, "unidirectional") ? not_later(q, k, offset) : Var()).y));
}

// `tables` is the first of two inputs, whose rows are chosen by `positions`, [batch, tokens], if those are given.
Var rotate(const NodeContext& ctx, Var x, size_t tables, Var positions, bool interleaved) {
  if (positions) positions = not_negative(positions, "position");
  const auto table = [&](size_t i) {
    const Var rows = unsqueeze(widen(positions ? gather(ctx.input(i), positions) : ctx.input(i)), {1});
    return interleaved ? unsqueeze(rows, {-1}) : rows;
  };
  const Var cos = table(tables), sin = table(tables + 1), pairs = size_of(cos, 3);
  const Var turning = slice(x, 3, ints({0}), pairs * 2);
  const Vars halves = split(interleaved ? reshape(turning, {shape_of(x, 0, 3), pairs, ints({2})}) : turning, -1, 2);
  const Var turned = concat({halves[0] * cos - halves[1] * sin, halves[1] * cos + halves[0] * sin}, -1);
  return concat({reshape_like(turned, turning), slice(x, 3, pairs * 2)}, 3);
}

}  // namespace

void expand_attention(Expansion& e) {
  using namespace attention_inputs;
  const bool wide = e.input(kValue).dtype() == DType::kFloat64 ||
                    e.node().attributes.get_int("softmax_precision", 0) == static_cast<int64_t>(DType::kFloat64);
  const auto operand = [&](Input input, const char* count) {
    return to_heads(e, wide ? cast(e.input(input), DType::kFloat64) : e.input(input), count);
  };
  const Var q = operand(kQuery, "q_num_heads");
  Var k = after_past(e.input(kPastKey), operand(kKey, "kv_num_heads"));
  Var v = after_past(e.input(kPastValue), operand(kValue, "kv_num_heads"));
  e.set(1, k);
  e.set(2, v);
  Var bias = e.input(kMask), visible, offset = e.input(kPastKey) ? size_of(e.input(kPastKey), 2) : integer(0);
  if (bias) {
    const Var hidden = scalar(q, -INFINITY);
    bias = bias.dtype() == DType::kBool ? where(bias, scalar(q, 0), hidden) : cast_like(bias, q);
    if (bias.rank() > 0) {
      // A mask that is too short hides the keys that it leaves out.
      const Var covered = size_of(bias, -1);
      bias = extend(bias, ints({-1}), where(equal(covered, 1), integer(0), size_of(k, 2) - covered), hidden);
    }
  }
  if (e.input(kKeyLengths)) {
    Var lengths = per_sequence(e.input(kKeyLengths));
    lengths = provided(lengths, between(lengths, integer(0), size_of(k, 2)), "nonpad_kv_seqlen within the keys");
    visible = tokens_of(k) < lengths;
    offset = lengths - size_of(q, 2);
    // The scores before the mask include those of the padding.
    if (!e.wants(3) || e.int_attr("qk_matmul_output_mode") > 1) k = without_padding(k, lengths);
    v = without_padding(v, lengths);
  }
  if (flag(e, "is_causal")) visible = both(visible, not_later(q, k, offset));
  const Attended result = attend(e, q, k, v, bias, visible);
  e.set(0, e.input(kQuery).rank() == 4 ? result.y : from_heads(result.y));
  e.set(3, result.stages[e.int_attr("qk_matmul_output_mode") & 3]);
}

void expand_multi_head(Expansion& e) {
  using namespace multi_head_inputs;
  if (e.input(kPastLength)) e.refuse("past_sequence_length");
  if (e.wants(3)) e.refuse("the output qk");
  Var parts[3], start = ints({0});
  for (size_t i = kQuery; i <= kValue; ++i) {
    // An omitted input is packed into the last one that is given.
    const size_t source = e.input(i) ? i : e.input(kKey) ? kKey : kQuery;
    Var x = e.input(source);
    if (x.rank() == 5) x = join_heads(pick(x, static_cast<int64_t>(i - source), 3));
    const Var end = start + size_of(x, -1) * (x.rank() == 4 ? size_of(x, 1) : integer(1));
    if (e.input(kBias) && x.rank() != 4) x = x + slice(e.input(kBias), 0, start, end);
    parts[i] = to_heads(e, x, "num_heads");
    start = end;
  }
  attend_masked(e, parts[kQuery], parts[kKey], parts[kValue], e.input(kPastKey), e.input(kPastValue), e.input(kKeyMask),
                e.input(kScoreBias));
  e.set(1, parts[kKey]);
  e.set(2, parts[kValue]);
}

void expand_projecting(Expansion& e) {
  using namespace projecting_inputs;
  if (e.input(kPastLength)) e.refuse("past_sequence_length");
  const std::span<const int64_t> sizes = e.ints_attr("qkv_hidden_sizes");
  const Var inputs[] = {plus_any(matmul(e.input(kInput), e.input(kWeights)), e.input(kBias)), ints(sizes)};
  Vars parts = sizes.empty() ? split(inputs[0], 2, 3) : op_outputs("Split", inputs, 3, {{"axis", 2}});
  for (Var& part : parts) part = to_heads(e, part, "num_heads");
  const Var past = e.input(kPast);
  attend_masked(e, parts[0], parts[1], parts[2], past ? pick(past, 0) : past, past ? pick(past, 1) : past,
                e.input(kKeyMask), e.input(kScoreBias));
  if (e.wants(1)) e.set(1, concat({unsqueeze(parts[1], {0}), unsqueeze(parts[2], {0})}));
}

void expand_rotary(Expansion& e) {
  const size_t tables = e.is("RotaryEmbedding") ? 1 : 2;
  Var x = widen(e.input()), positions = e.input(tables == 1 ? 3 : 1);
  if (x.rank() == 3) {
    const Var heads =
        flag(e, "num_heads") ? ints({e.int_attr("num_heads")}) : size_of(x, 2) / (size_of(e.input(tables), -1) * 2);
    x = swap_heads_and_tokens(cut_into_heads(x, heads));
  }
  // A lone position is that of the first token.
  if (positions && positions.rank() < 2) positions = unsqueeze(cast(positions, DType::kInt64) + tokens_of(x), {0});
  const Var y = rotate(e, x, tables, positions, flag(e, "interleaved"));
  e.set(0, e.input().rank() == 3 ? from_heads(y) : y);
}

void expand_group_query(Expansion& e) {
  if (flag(e, "rotary_by_token")) e.refuse("rotary_by_token");
  using namespace group_query_inputs;
  if (e.wants(3)) e.refuse("output_qk");
  if (flag(e, "sliding_window_cache")) e.refuse("sliding_window_cache");
  const int64_t heads = e.int_attr("num_heads"), kv_heads = e.int_attr("kv_num_heads");
  Vars parts;
  if (e.input(kKey)) {
    for (const size_t i : {kQuery, kKey, kValue})
      parts.push_back(to_heads(e, e.input(i), i == kQuery ? "num_heads" : "kv_num_heads"));
  } else {
    const Var all = swap_heads_and_tokens(cut_into_heads(widen(e.input()), ints({heads + 2 * kv_heads})));
    const Var inputs[] = {all, ints({heads, kv_heads, kv_heads})};
    parts = op_outputs("Split", inputs, 3, {{"axis", 1}});
  }
  Var &q = parts[kQuery], &k = parts[kKey];

  // The sequences of a first prompt start together. Later tokens are each sequence's last.
  const Var total = flatten(cast(e.input(kTotalLength), DType::kInt64)), is_prompt = equal(total, size_of(q, 2));
  Var lengths = per_sequence(e.input(kLastKeys)) + 1;
  const Var shortest = where(is_prompt, integer(0), size_of(q, 2));
  lengths = provided(lengths, between(lengths, shortest, total), "seqlens_k within total_sequence_length");
  if (e.input(kBias)) lengths = provided(lengths, lengths < size_of(e.input(kBias), -1) + 1, "a bias for every key");
  const Var first = where(is_prompt, integer(0), lengths - size_of(q, 2));
  Var positions = reshape(first, ints({-1, 1})) + tokens_of(q);
  if (e.input(kPositions)) {
    // A prompt reads only the first id. Later tokens have one each, whatever their shape.
    const Var count = count_of(positions), places = where(is_prompt, integer(0), reshape_like(iota(count), positions));
    Var ids = flatten(e.input(kPositions));
    ids = provided(ids, op("Or", is_prompt, equal(count_of(ids), count)), "a position id for each token");
    positions = gather(ids, places) + where(is_prompt, positions);
  }
  for (const size_t i : {kQuery, kKey}) {
    if (const Var scale = e.input(kQueryNorm + i))
      parts[i] = op("RMSNormalization", {parts[i], widen(scale)}, {{"epsilon", e.float_attr("qk_norm_epsilon")}});
    if (!flag(e, "do_rotary")) continue;
    // A layer that shares the cache of another has no keys of its own.
    const Var own = slice(positions, 1, ints({0}), size_of(parts[i], 2));
    parts[i] = rotate(e, parts[i], kCos, own, flag(e, "rotary_interleaved"));
  }
  Var kept = where(size_of(k, 2) > 0, first, lengths);
  const Var past = e.input(kPastKey) ? size_of(e.input(kPastKey), 2) : integer(0);
  kept = provided(kept, kept < past + 1, "a past that holds the earlier tokens");
  for (const size_t i : {kKey, kValue}) {
    Var cache = e.input(i + 2) ? widen(e.input(i + 2)) : slice(parts[i], 2, ints({0}), ints({0}));
    cache = extend(cache, ints({2}), op("Max", total - size_of(cache, 2), integer(0)));
    const Var present = op("TensorScatter", without_padding(cache, kept), parts[i], flatten(first));
    e.set(i, present);
    parts[i] = without_padding(present, lengths);
  }

  Var visible = tokens_of(k) < lengths, bias = widen(e.input(kBias));
  if (flag(e, "causal")) visible = both(visible, not_later(q, k, first));
  if (const int64_t window = e.int_attr("local_window_size"); window > 0)
    visible = both(visible, op("Not", not_later(q, k, first - integer(window))));
  if (bias) bias = extend(bias, ints({-1}), size_of(k, 2) - size_of(bias, -1));
  Attended result = attend(e, q, k, parts[kValue], bias, visible);
  if (e.input(kSinks) || e.int_attr("smooth_softmax") == 1) {
    // A sink is one more score, whose value is zero.
    const Var sinks = e.input(kSinks) ? unsqueeze(widen(e.input(kSinks)), {1, 2}) : scalar(q, 0);
    result.y = result.y * op("Sigmoid", op("ReduceLogSumExp", result.stages[2], ints({-1})) - sinks);
  }
  e.set(0, from_heads(result.y));
}

void expand_attention_gradient(Expansion& e) {
  using namespace attention_gradient_inputs;
  const Var lengths = per_sequence(e.input(kLastKeys)) + 1, q = to_heads(e, e.input(kQuery), "num_heads");
  const Var k = without_padding(to_heads(e, e.input(kKey), "kv_num_heads"), lengths);
  const Var v = without_padding(to_heads(e, e.input(kValue), "kv_num_heads"), lengths);
  const Var dy = to_heads(e, e.input(kResultGradient), "num_heads");
  Var visible = both(tokens_of(k) < lengths, not_later(q, k, integer(0))), bias = widen(e.input(kBias));
  if (const int64_t window = e.int_attr("local_window_size"); window > 0) {
    visible = both(visible, op("Not", not_later(q, k, integer(-window))));
  }
  if (bias) bias = extend(bias, ints({-1}), size_of(k, 2) - size_of(bias, -1));
  const Var weights = attend(e, q, k, v, bias, visible).stages[3], slopes = grouped_product(dy, transposed(v));
  const Var scores = weights * (slopes - reduce_sum(weights * slopes, ints({-1}), true));
  // Over the queries of all the heads that share keys.
  const auto summed_product = [&](Var factors, Var x) {
    const Var sizes = concat({shape_of(k, 0, 2), size_of(q, 1) / size_of(k, 1) * size_of(q, 2)});
    return matmul(transposed(reshape(factors, {sizes, size_of(factors, 3)})), reshape(x, {sizes, size_of(x, 3)}));
  };
  e.set(kQuery, from_heads(scaled(e, grouped_product(scores, k))));
  e.set(kKey, from_heads(summed_product(scores, scaled(e, q))));
  e.set(kValue, from_heads(summed_product(weights, dy)));
}

void expand_linear_attention(Expansion& e) {
  using namespace linear_attention_inputs;
  const Var heads = ints({e.int_attr("kv_num_heads")});
  // Each becomes [tokens, batch, heads, rows, columns].
  const auto by_token = [&](Input input, Var count, int64_t new_axis) {
    return move_axis(unsqueeze(cut_into_heads(widen(e.input(input)), count), {new_axis}), 1, 0);
  };
  const Var q = scaled(e, cut_into_heads(widen(e.input(kQuery)), ints({e.int_attr("q_num_heads")})));
  Vars sequences = {move_axis(reshape(q, {shape_of(q, 0, 2), heads, size_of(q, 2) / heads, size_of(q, 3)}), 1, 0),
                    by_token(kKey, heads, 3), by_token(kValue, heads, 3)};
  for (const Input gate : {kDecay, kBeta}) {
    if (e.input(gate)) sequences.push_back(by_token(gate, op("Min", heads, size_of(e.input(gate), 2)), 4));
  }
  const Var start = e.input(kPastState)
                        ? widen(e.input(kPastState))
                        : filled(concat({size_of(q, 0), heads, size_of(q, 3), size_of(sequences[kValue], 4)}), q, 0);
  const Vars results = scan({&start, 1}, sequences, false, [&](std::span<const Var> step) -> Vars {
    Var state = e.input(kDecay) ? step[0] * op("Exp", step[4]) : step[0];
    const Var key = step[1 + kKey], value = step[1 + kValue];
    state = state + transposed(key) * (e.input(kBeta) ? step.back() * (value - matmul(key, state)) : value);
    return {state, matmul(step[1 + kQuery], state)};
  });
  e.set(0, join_heads(move_axis(results[1], 0, 1)));
  e.set(1, results[0]);
}

// onnxruntime's form is ONNX's, once each value head has a key head and a query head of its own.
void expand_shared_linear_attention(Expansion& e) {
  using namespace linear_attention_inputs;
  const int64_t q_heads = e.int_attr("q_num_heads"), kv_heads = e.int_attr("kv_num_heads");
  const int64_t heads = std::max(q_heads, kv_heads);
  const Var size = size_of(e.input(kQuery), 2) / ints({q_heads});
  const auto repeat_heads = [&](Var x, int64_t count) {
    const Var own = size_of(x, 2) / size;
    return join_heads(op("Expand", unsqueeze(cut_into_heads(x, own), {3}), concat({ints({count}) / own, size})));
  };
  const std::string_view rule = e.string_attr("update_rule");
  const Var inputs[] = {repeat_heads(e.input(kQuery), heads),
                        repeat_heads(e.input(kKey), kv_heads),
                        e.input(kValue),
                        e.input(kPastState),
                        rule.contains("gated") ? e.input(kDecay) : Var(),
                        rule.contains("delta") ? e.input(kBeta) : Var()};
  const Vars results = op_outputs(
      "LinearAttention", inputs, 2,
      {{"q_num_heads", heads}, {"kv_num_heads", kv_heads}, {"scale", e.float_attr("scale")}, {"update_rule", rule}});
  e.set(0, results[0]);
  e.set(1, results[1]);
}

}  // namespace weft::expr
