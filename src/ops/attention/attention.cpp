// ONNX's Attention.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/parallel.h"
#include "ops/attention/expansions.h"
#include "ops/attention/head_view.h"
#include "ops/attention/inputs.h"
#include "ops/invoke.h"

namespace weft {
namespace {

using kernels::ScoreStage;
using kernels::ScoreStep;

using namespace attention_inputs;
enum Output : uint8_t { kResult, kPresentKey, kPresentValue, kScores };

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Shape infer_input(const InferContext& ctx, Input input, const char* heads) {
  // An input of rank 4 shows its own heads.
  return infer_heads(ctx, input, ctx.shape(input).rank() == 3 ? head_count(ctx, heads) : kUnknownDim);
}

void infer_attention(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(kQuery, kValue, kFloatTypes);
  ctx.require_type(kValue, kFloatTypes);
  ctx.require_type(kMask, kNumberTypes | types(DType::kBool));
  ctx.require_type(kPastKey, dtype == DType::kUnknown ? kFloatTypes : types(dtype));
  ctx.require_type(kPastValue, ctx.dtype(kValue) == DType::kUnknown ? kFloatTypes : types(ctx.dtype(kValue)));
  ctx.require_type(kKeyLengths, kIndexTypes);
  const int64_t stage = ctx.attr_int("qk_matmul_output_mode");
  if (stage < 0 || stage > 3) reject("qk_matmul_output_mode is {}: expected 0 to 3", stage);

  const Shape q = infer_input(ctx, kQuery, "q_num_heads");
  const Shape k = infer_input(ctx, kKey, "kv_num_heads");
  const Shape v = infer_input(ctx, kValue, "kv_num_heads");
  check_heads(q, k, v);
  const Dim keys = add_dims(infer_past(ctx, kPastKey, k, v), k[2]);
  if (ctx.has_input(kKeyLengths) && ctx.has_input(kPastKey)) reject("expected nonpad_kv_seqlen or a past, not both");
  ctx.require_shape(kKeyLengths, {q[0]});
  const Dim masked = ctx.shape(kMask).dim(-1);
  if (is_known(masked) && is_known(keys) && masked > std::max<Dim>(keys, 1))
    reject("the mask covers {} keys of {}", masked, keys);
  ctx.require_broadcasts_to(kMask, {q[0], q[1], q[2], masked});

  const size_t rank = ctx.shape(kQuery).rank();
  Shape y = Shape::unknown_rank();
  if (rank != 0) y = rank == 3 ? Shape{q[0], q[2], mul_dims(q[1], v[3])} : Shape{q[0], q[1], q[2], v[3]};
  ctx.set_output(kResult, dtype, y);
  ctx.set_output(kPresentKey, dtype, {k[0], k[1], keys, k[3]});
  ctx.set_output(kPresentValue, ctx.dtype(kValue), {v[0], v[1], keys, v[3]});
  ctx.set_output(kScores, dtype, {q[0], q[1], q[2], keys});
}

// One query in float64, with the features that this operator has. The layouts are all dense along a row.
void attend_wide(const kernels::Attention& p, double scale, size_t index, double* weights) {
  const size_t query = index % p.queries, head = index / p.queries % p.heads, sequence = index / p.queries / p.heads;
  const auto report = [&](ScoreStage stage, size_t key) {
    if (p.scores != nullptr && p.stage == stage) static_cast<double*>(p.scores)[index * p.keys + key] = weights[key];
  };
  const size_t seen = p.visible(sequence, query).end;
  const double* q = p.q.row<double>(sequence, head, query);
  double top = std::numeric_limits<double>::lowest(), sum = 0;
  for (size_t key = 0; key < p.keys; ++key) {
    const double* k = p.k.row<double>(sequence, head / p.group, key);
    double& score = weights[key] = 0;
    for (size_t i = 0; i < p.head_size; ++i) score += q[i] * k[i];
    score *= scale;
    report(ScoreStage::kScaled, key);
    if (p.softcap > 0) score = p.softcap * std::tanh(score / p.softcap);
    report(ScoreStage::kCapped, key);
    if (key >= seen) {
      score = kHidden;
    } else if (!p.steps.empty()) {
      const kernels::Heads& mask = p.steps[0].operand;
      if (p.steps[0].kind == ScoreStep::Kind::kAdd) {
        score += mask.row<double>(sequence, head, query)[key * mask.column_stride];
      } else if (mask.row<uint8_t>(sequence, head, query)[key * mask.column_stride] == 0) {
        score = kHidden;
      }
    }
    report(ScoreStage::kMasked, key);
    top = std::max(top, score);
  }
  for (size_t key = 0; key < p.keys; ++key) sum += weights[key] = std::exp(weights[key] - top);
  double* y = p.y.row<double>(sequence, head, query);
  std::fill_n(y, p.value_size, 0.0);
  for (size_t key = 0; key < p.keys; ++key) {
    if (sum != 0) weights[key] /= sum;
    report(ScoreStage::kProbabilities, key);
    const double* v = p.v.row<double>(sequence, head / p.group, key);
    for (size_t i = 0; i < p.value_size && key < seen; ++i) y[i] += weights[key] * v[i];
  }
}

void run_attention(RunContext& ctx) {
  const Attributes& attributes = ctx.attributes();
  const auto q_heads = static_cast<size_t>(attributes.get_int("q_num_heads", 1));
  const auto kv_heads = static_cast<size_t>(attributes.get_int("kv_num_heads", 1));
  const DType dtype = ctx.input(kQuery).dtype();
  const bool wide = dtype == DType::kFloat64 || ctx.input(kValue).dtype() == DType::kFloat64 ||
                    attributes.get_int("softmax_precision", 0) == static_cast<int64_t>(DType::kFloat64);
  const DType working = wide ? DType::kFloat64 : DType::kFloat32;
  const DType kv_type = settle_past(ctx, kPastKey, !wide);

  Tensor operands[3] = {ctx.input(kQuery), ctx.input(kKey), ctx.input(kValue)};
  const size_t past = past_length(ctx, kPastKey);
  const size_t keys =
      append_to_past(ctx, kPastKey, past, view_heads(ctx.input(kKey), kv_heads), kPresentKey, operands[kKey]).length;
  append_to_past(ctx, kPastValue, past, view_heads(ctx.input(kValue), kv_heads), kPresentValue, operands[kValue]);
  if (wide) {
    for (Tensor& operand : operands) operand = convert_fast(operand, working);
  }
  Tensor y(working, ctx.output_type(kResult).shape);
  kernels::Attention problem = attention_problem(ctx, view_heads(operands[kQuery], q_heads),
                                                 view_heads(operands[kKey], kv_heads).slice_rows(0, keys),
                                                 view_heads(operands[kValue], kv_heads), view_heads(y, q_heads));
  problem.kv_type = kv_type;
  // Here a scale of zero means just that.
  problem.scale = attributes.get_float("scale", problem.scale);
  problem.causal = ctx.attr_flag("is_causal");

  // A mask that is too short hides the keys that it leaves out, but one of length one is broadcast.
  size_t covered = problem.keys;
  Tensor mask;
  ScoreStep step;
  if (ctx.has_input(kMask)) {
    const bool is_flags = ctx.input(kMask).dtype() == DType::kBool;
    mask = is_flags ? ctx.input(kMask) : convert_fast(ctx.input(kMask), working);
    if (mask.rank() != 0 && mask.size(-1) != 1) covered = mask.size(-1);
    step = {is_flags ? ScoreStep::Kind::kFillUnless : ScoreStep::Kind::kAdd, kHidden, broadcast_heads(mask)};
    problem.steps = {&step, 1};
  }
  std::vector<kernels::KeySpan> spans(problem.batch, {covered, static_cast<int64_t>(past)});
  for (size_t i = 0; i < problem.batch && ctx.has_input(kKeyLengths); ++i) {
    // The cache is updated outside, so the queries belong to its last tokens.
    const size_t length = length_at(ctx.input(kKeyLengths), i, 0, problem.keys, "nonpad_kv_seqlen");
    spans[i] = {std::min(length, covered), static_cast<int64_t>(length) - static_cast<int64_t>(problem.queries)};
  }
  problem.spans = spans.data();

  Tensor scores;
  if (ctx.output_count() > kScores) {
    scores = Tensor(working, ctx.output_type(kScores).shape);
    problem.scores = scores.data();
    problem.stage = static_cast<ScoreStage>(ctx.attr_int("qk_matmul_output_mode"));
  }
  if (wide) {
    const double scale = ctx.has_attr("scale") ? problem.scale : 1 / std::sqrt(static_cast<double>(problem.head_size));
    const Scratch weights = Scratch::of<double>(problem.keys);
    parallel_for(problem.batch * problem.heads * problem.queries, problem.keys * problem.head_size,
                 [&](size_t begin, size_t end, size_t thread) {
                   for (size_t i = begin; i < end; ++i) attend_wide(problem, scale, i, weights.get<double>(thread));
                 });
  } else {
    kernels::attend(problem);
  }
  ctx.set_output(kResult, convert_fast(y, dtype));
  if (scores) ctx.set_output(kScores, convert_fast(scores, dtype));
}

constexpr OpDef kOps[] = {
    {.name = "Attention",
     .infer = infer_attention,
     .run = run_attention,
     .inputs = {3, 7},
     .outputs = {1, 4},
     .attributes = "is_causal=0 kv_num_heads q_num_heads qk_matmul_output_mode=0 scale softcap=0.0 softmax_precision",
     .widen = kWidenHalves | kExceptCaches,
     .kv_cache_inputs = 1 << kPastKey | 1 << kPastValue,
     .input_types = {.int64 = {kKeyLengths}},
     .work = Work::kDense,
     .expand = expr::expand_attention},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
