// The attention operators. Views are [sequence, head, token, element].
#include "kernels/attention/attention.h"

#include <algorithm>
#include <utility>

#include "gpu/rules/cache.h"
#include "gpu/rules/heads.h"
#include "ops/attention/head_view.h"
#include "ops/attention/inputs.h"
#include "ops/nodes.h"
#include "passes/rewrite/rewrite.h"

namespace weft::gpu {
namespace {

constexpr size_t kMostSteps = 4;
// Beyond the first, workgroup memory holds only four queries, and beyond the second not even those.
constexpr Dim kMostSizeForEightQueries = 256;
constexpr Dim kMostHeadSize = 512;

struct ScoreStep {
  View operand;
  kernels::ScoreStep::Kind kind = kernels::ScoreStep::Kind::kAdd;
  float fill = 0;
};

// As kernels::Attention, but all sequences have the same keys in sight.
struct Attention {
  View q, k, v, y;
  Dim head_group = 1;
  float scale = 1, softcap = 0;
  ScoreStep steps[kMostSteps];
  bool is_causal = false;
  Dim first_query = 0, window = 0;
  kernels::UndefinedRow undefined_row = kernels::UndefinedRow::kZeroIfMasked;
};

View with_dense_elements(Step& step, const View& view) { return view.strides.dim(-1) == 1 ? view : step.dense(view); }

void attend(Step& step, const Attention& problem) {
  struct Names {
    const char *operand, *kind, *strides, *fill;
  };
  static constexpr Names kSteps[kMostSteps] = {{"step0", "STEP0_KIND", "step0_strides", "step0_fill"},
                                               {"step1", "STEP1_KIND", "step1_strides", "step1_fill"},
                                               {"step2", "STEP2_KIND", "step2_strides", "step2_fill"},
                                               {"step3", "STEP3_KIND", "step3_strides", "step3_fill"}};
  const View q = with_dense_elements(step, problem.q), k = with_dense_elements(step, problem.k),
             v = with_dense_elements(step, problem.v);
  const Shape& y = problem.y.shape;
  const Shape scores = {y[0], y[1], y[2], k.shape[2]};
  const Dim head_size = q.shape[3], queries = head_size <= kMostSizeForEightQueries ? 8 : 4;
  if (std::max(head_size, y[3]) > kMostHeadSize) Step::decline();
  const auto strides_of = [](const View& view) { return view.expanded(view.shape).strides; };
  Kernel kernel = step.kernel("math attention_weights attention");
  kernel.constant("HEAD_SIZE", head_size)
      .constant("VALUE_SIZE", y[3])
      .constant("QUERY_QUADS", queries / 4)
      .constant("UNDEFINED_ROW", static_cast<Dim>(problem.undefined_row))
      .flag("IS_CAUSAL", problem.is_causal)
      .flag("HAS_SOFTCAP", problem.softcap > 0)
      .list("sizes", scores)
      .list("q_strides", strides_of(q))
      .list("k_strides", strides_of(k))
      .list("v_strides", strides_of(v))
      .list("y_strides", problem.y.strides);
  for (size_t i = 0; i < kMostSteps; ++i)
    kernel.list(kSteps[i].strides, problem.steps[i].operand.expanded(scores).strides);
  for (size_t i = 0; i < kMostSteps; ++i) {
    const auto& [operand, kind, fill] = problem.steps[i];
    kernel.constant(kSteps[i].kind, static_cast<Dim>(kind))
        .real(kSteps[i].fill, fill)
        .input(kSteps[i].operand, operand);
  }
  kernel.count("head_group", problem.head_group)
      .count("first_query", problem.first_query)
      .count("window", problem.window)
      .real("scale", problem.scale)
      .real("softcap", problem.softcap)
      .input("q", q, Access::kQuads)
      .input("k", k, Access::kQuads)
      .input("v", v, Access::kQuads)
      .output("y", problem.y)
      .dispatch(y[0] * y[1] * ceil_div(y[2], queries),
                static_cast<double>(scores.product()) * static_cast<double>(head_size + y[3]));
}

constexpr size_t kFirstStep = 3;

// With ones before its sizes, to rank 4.
View as_heads(const View& view) {
  if (view.rank() > 4) Step::decline();
  Shape shape = Shape::filled(4 - view.rank(), 1);
  shape.append(view.shape.dims());
  View heads = view.expanded(shape);
  heads.strides[3] = view.strides.dim(-1);
  return heads;
}

void dispatch_fused(Step& step) {
  const auto permuted = [&](size_t input, const char* name) {
    const Shape order(step.attr_ints(name));
    return as_heads(order.rank() > 0 ? step.view(input).permuted(order) : step.view(input));
  };
  Shape undo(step.attr_ints("perm_y"));
  for (size_t i = 0; i < undo.rank(); ++i)
    undo[resolve_axis(step.attr_ints("perm_y")[i], undo.rank())] = static_cast<Dim>(i);
  const View y = step.result();
  Attention problem = {
      .q = permuted(0, "perm_q"),
      .k = permuted(1, "perm_k").permuted({0, 1, 3, 2}),
      .v = permuted(2, "perm_v"),
      .y = as_heads(undo.rank() > 0 ? y.permuted(undo) : y),
      .head_group = step.attr_int("group"),
      .scale = step.attr_float("scale"),
      .undefined_row = step.attr_flag("zero_nan") ? kernels::UndefinedRow::kZeroWeights : kernels::UndefinedRow::kNaN};
  // A step's operand may broadcast one key to many.
  if (problem.k.shape[2] != problem.v.shape[2]) Step::decline();
  for (size_t i = 0; kFirstStep + i < step.input_count(); ++i) {
    problem.steps[i] = {step.view(kFirstStep + i), static_cast<kernels::ScoreStep::Kind>(step.attr_ints("steps")[i]),
                        step.attr_floats("fills")[i]};
  }
  attend(step, problem);
}

const char* refuse_fused(const Graph& graph, const Node& node) {
  if (type_of(graph, node.output()).shape.rank() > 4) return "more than four axes";
  return node.inputs.size() > kFirstStep + kMostSteps ? "too many inputs" : nullptr;
}

// ONNX's own operator.
void dispatch_standard(Step& step) {
  using namespace attention_inputs;
  for (const size_t input : {kQuery, kKey, kValue, kMask}) {
    if (step.has_input(input) && step.shape(input).product() == 0) Step::decline();
  }
  const Dim heads = step.attributes().get_int("q_num_heads", 1),
            kv_heads = step.attributes().get_int("kv_num_heads", 1);
  const Dim past = step.has_input(kPastKey) ? step.shape(kPastKey)[2] : 0;
  const auto after_past = [&](Input input, Input cache, size_t output) {
    View all = split_heads(step, step.view(input), kv_heads);
    if (step.has_input(cache)) {
      Shape shape = all.shape;
      shape[2] += past;
      const View fresh = std::exchange(all, extend_cache(step, cache, shape));
      step.copy(fresh, all.sliced(2, past, fresh.shape[2]));
    }
    step.give(output, all);
    return all;
  };
  Attention problem = {.q = split_heads(step, step.view(kQuery), heads),
                       .k = after_past(kKey, kPastKey, 1),
                       .v = after_past(kValue, kPastValue, 2),
                       .y = split_heads(step, step.result(), heads),
                       .softcap = step.attr_float("softcap"),
                       .is_causal = step.attr_flag("is_causal"),
                       .first_query = past};
  problem.head_group = problem.q.shape[1] / problem.k.shape[1];
  problem.scale = step.attributes().get_float("scale", attention_scale(step, problem.q.shape.size(3)));
  if (const View mask = step.view(kMask)) {
    const bool is_flags = step.input(kMask).dtype() == DType::kBool;
    problem.steps[0] = {mask, is_flags ? kernels::ScoreStep::Kind::kFillUnless : kernels::ScoreStep::Kind::kAdd,
                        -__builtin_inff()};
    // A mask that is too short hides the keys that it leaves out, but one of length one is broadcast.
    if (mask.shape.dim(-1) > 1) problem.k.shape[2] = mask.shape.dim(-1);
  }
  attend(step, problem);
}

const char* refuse_standard(const Graph&, const Node& node) {
  const bool is_wide = node.attributes.get_int("softmax_precision", 0) == static_cast<int64_t>(DType::kFloat64);
  return node.outputs.size() > 3 || is_wide ? "no shader for its attributes" : nullptr;
}

using namespace group_query_inputs;

// Whether every sequence has all of the cache's keys, and its new tokens come last. Otherwise the cache is ragged.
bool are_sequences_whole(Step& step, Dim past, Dim tokens) {
  const Dim total = step.input(kTotalLength).int_at(0);
  return past + tokens == total &&
         std::ranges::all_of(step.input(kLastKeys).to_ints(), [&](int64_t last) { return last + 1 == total; });
}

// A decoder's bias hides padding, which it seldom has.
View bias_of(Step& step, Dim keys) {
  if (!step.has_input(kBias)) return {};
  if (step.shape(kBias).dim(-1) < keys) reject("expected attention_bias to cover {} keys", keys);
  const Tensor* elements = step.value(kBias).elements();
  const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
  if (elements != nullptr && std::all_of(elements->data(), elements->data() + elements->bytes(), is_zero)) return {};
  return as_heads(step.view(kBias)).sliced(3, 0, keys);
}

// The new tokens, before they are rotated, and the caches that have room for them.
struct NewTokens {
  View q, k, v;
  Rotation rotation;
  View keys, values;
};

Kernel with_new_tokens(Step& step, const char* files, const NewTokens& fresh, const View& y) {
  return rotary_kernel(step, files, fresh.rotation, fresh.q, y)
      .list("k_strides", fresh.k.strides)
      .list("v_strides", fresh.v.strides)
      .list("key_strides", fresh.keys.strides)
      .list("value_strides", fresh.values.strides)
      .input("k", fresh.k)
      .input("v", fresh.v)
      .output("y", y);
}

void append_and_attend(Step& step, const NewTokens& fresh, Attention problem) {
  const Dim past = problem.first_query, tokens = fresh.q.shape[2];
  const View keys = fresh.keys.sliced(2, past, tokens), values = fresh.values.sliced(2, past, tokens);
  problem.q = step.allocate(fresh.q.shape);
  if (fresh.q.shape[3] % 4 == 0) {
    with_new_tokens(step, "math rotary rotary_keys append", fresh, problem.q)
        .count("kv_heads", fresh.k.shape[1])
        .output("keys", keys, Access::kQuads)
        .output("values", values, Access::kQuads)
        .dispatch_threads(fresh.q.shape.product());
  } else {
    rotate(step, fresh.rotation, fresh.q, problem.q);
    rotate(step, fresh.rotation, fresh.k, keys);
    step.copy(fresh.v, values);
  }
  attend(step, problem);
}

void attend_one_token(Step& step, const NewTokens& fresh, const Attention& problem) {
  const Dim past = problem.first_query;
  const bool has_window = problem.is_causal && problem.window > 0;
  with_new_tokens(step, "math rotary rotary_keys attention_weights attend_token", fresh, problem.y)
      .constant("HEAD_SIZE", fresh.q.shape[3])
      .constant("UNDEFINED_ROW", static_cast<Dim>(problem.undefined_row))
      .flag("HAS_SOFTCAP", problem.softcap > 0)
      .count("head_group", problem.head_group)
      .count("first_key", has_window ? std::max<Dim>(past + 1 - problem.window, 0) : 0)
      .count("past", past)
      .real("scale", problem.scale)
      .real("softcap", problem.softcap)
      .output("keys", fresh.keys, Access::kQuads)
      .output("values", fresh.values, Access::kQuads)
      .dispatch(fresh.q.shape.product(0, 2), 2 * static_cast<double>(fresh.q.shape.product() * past));
}

void dispatch_group_query(Step& step) {
  const Dim heads = step.attr_int("num_heads"), kv_heads = step.attr_int("kv_num_heads");
  const bool is_packed = !step.has_input(kKey);
  if (!is_packed && step.shape(kKey).product() == 0) Step::decline();
  const View all = split_heads(step, step.view(kQuery), is_packed ? heads + 2 * kv_heads : heads);
  View q = all.sliced(1, 0, heads);
  View k = is_packed ? all.sliced(1, heads, kv_heads) : split_heads(step, step.view(kKey), kv_heads);
  const View v = is_packed ? all.sliced(1, heads + kv_heads, kv_heads) : split_heads(step, step.view(kValue), kv_heads);
  const Dim past = step.has_input(kPastKey) ? step.shape(kPastKey)[2] : 0, tokens = q.shape[2], total = past + tokens;
  if (!are_sequences_whole(step, past, tokens)) Step::decline();

  Rotation rotation;
  if (step.attr_flag("do_rotary")) rotation = rotation_at(step, kCos, "rotary_interleaved");
  if (rotation.cosines.rank() == 2) {
    const Tensor ids =
        step.has_input(kPositions) ? step.input(kPositions) : Tensor::scalar(DType::kInt64, static_cast<double>(past));
    if (step.has_input(kPositions) && (past == 0 ? ids.count() == 0 : ids.shape().product() != q.shape[0] * tokens))
      Step::decline();
    set_positions(step, rotation, past == 0 ? ids.view({}) : ids, q);
  }
  // With a table of positions too, one shader would have more buffers than WebGPU promises.
  if (rotation.positions) {
    for (View* x : {&q, &k}) *x = rotate(step, rotation, *x, step.allocate(x->shape));
    rotation = {};
  }
  const Shape present = {q.shape[0], kv_heads, total, q.shape[3]};
  const bool in_halves =
      step.has_input(kPastKey) && step.input(kPastKey).dtype() == DType::kFloat16 && q.shape[3] % 4 == 0;
  const DType stored = in_halves ? DType::kFloat16 : DType::kFloat32;
  const View keys = extend_cache(step, kPastKey, present, stored),
             values = extend_cache(step, kPastValue, present, stored);
  step.give(1, keys);
  step.give(2, values);
  const NewTokens fresh = {q, k, v, rotation, keys, values};
  const Attention problem = {.k = keys,
                             .v = values,
                             .y = split_heads(step, step.result(), heads),
                             .head_group = heads / kv_heads,
                             .scale = attention_scale(step, q.shape.size(3)),
                             .softcap = step.attr_float("softcap"),
                             .steps = {{bias_of(step, total)}},
                             .is_causal = step.attr_flag("causal"),
                             .first_query = past,
                             .window = std::clamp<Dim>(step.attr_int("local_window_size"), 0, INT32_MAX)};
  if (problem.steps[0].operand || q.shape[3] % 4 != 0 || q.shape[3] > kMostHeadSize)
    return append_and_attend(step, fresh, problem);
  const auto attend_as = [&](bool is_one_token) {
    if (is_one_token) return attend_one_token(step, fresh, problem);
    append_and_attend(step, fresh, problem);
  };
  attend_as(tokens == 1);
  step.rehearse([&] { attend_as(tokens != 1); });
}

const char* refuse_group_query(const Graph&, const Node& node) {
  const bool is_plain = node.outputs.size() <= 3 && node.input(kSinks) == kNoId && node.input(kQueryNorm) == kNoId &&
                        int_attribute(node, "smooth_softmax") != 1 && int_attribute(node, "sliding_window_cache") == 0;
  return is_plain ? nullptr : "no shader for its attributes";
}

constexpr Rule kRules[] = {
    {.op = "weft.Attention",
     .dispatch = dispatch_fused,
     .input_types = kRealTypes | types(DType::kBool),
     .refuse = refuse_fused},
    {.op = "Attention",
     .dispatch = dispatch_standard,
     .input_types = kRealTypes | types(DType::kBool),
     .takes_empty_inputs = true,
     .refuse = refuse_standard},
    {.op = "com.microsoft.GroupQueryAttention",
     .dispatch = dispatch_group_query,
     .engine_inputs = {kLastKeys, kPositions},
     .takes_empty_inputs = true,
     .refuse = refuse_group_query},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::gpu
