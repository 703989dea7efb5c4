// The classification losses. They read one score per target, and sum in float64.
#include "ops/invoke.h"

namespace weft {
namespace {

enum Input : uint8_t { kScores, kTargets, kWeights };
enum Reduction : uint8_t { kNone, kSum, kMean };

int reduction_of(const OpContext& ctx) { return ctx.attr_choice("reduction", "none sum mean"); }

void infer_loss(InferContext& ctx) {
  ctx.require_type(kScores, kFloatTypes);
  ctx.require_type(kTargets, kIndexTypes);
  ctx.require_type(kWeights, kFloatTypes);
  ctx.require_rank(kScores, 2, kMaxRank);
  ctx.require_shape(kWeights, {ctx.shape(kScores).dim(1)});
  Shape samples = ctx.shape(kTargets);
  if (ctx.shape(kScores).has_rank()) {
    samples = ctx.shape(kScores);
    samples.erase(1);
    ctx.require_shape(kTargets, samples);
  }
  ctx.set_output(0, ctx.dtype(kScores), reduction_of(ctx) == kNone ? samples : Shape());
  ctx.set_output(1, ctx.input(kScores));
}

void set_loss(RunContext& ctx, const Tensor& log_probabilities) {
  const Tensor targets = convert_fast(ctx.input(kTargets), DType::kInt64);
  const auto [batch, classes, inner] = split_at_axis(log_probabilities.shape(), 1);
  const Attribute* ignored = ctx.attributes().find("ignore_index");
  Tensor losses = Tensor::zeros(DType::kFloat64, targets.shape());
  double total = 0, total_weight = 0;
  for (size_t i = 0; i < targets.count(); ++i) {
    const int64_t target = targets.data<int64_t>()[i];
    if (ignored != nullptr && target == ignored->as_int()) continue;
    if (target < 0 || target >= static_cast<int64_t>(classes))
      reject("target {} is not among the {} classes", target, classes);
    const auto label = static_cast<size_t>(target);
    const double weight = ctx.has_input(kWeights) ? ctx.input(kWeights).real_at(label) : 1;
    const double loss = -weight * log_probabilities.real_at((i / inner * classes + label) * inner + i % inner);
    losses.data<double>()[i] = loss;
    total += loss;
    total_weight += weight;
  }
  const int reduction = reduction_of(ctx);
  const DType dtype = log_probabilities.dtype();
  ctx.set_output(0, reduction == kNone ? convert_fast(losses, dtype)
                                       : Tensor::scalar(dtype, reduction == kSum ? total : total / total_weight));
}

void run_negative_log_likelihood(RunContext& ctx) { set_loss(ctx, ctx.input(kScores)); }

void run_cross_entropy(RunContext& ctx) {
  const Tensor log_probabilities = ctx.apply("LogSoftmax", {ctx.input(kScores)}, Attributes().set_int("axis", 1));
  set_loss(ctx, log_probabilities);
  ctx.set_output(1, log_probabilities);
}

constexpr OpDef kOps[] = {
    {.name = "NegativeLogLikelihoodLoss",
     .infer = infer_loss,
     .run = run_negative_log_likelihood,
     .inputs = {2, 3},
     .attributes = "ignore_index reduction=mean",
     .input_types = {.int64 = {1}}},
    {.name = "SoftmaxCrossEntropyLoss",
     .infer = infer_loss,
     .run = run_cross_entropy,
     .inputs = {2, 3},
     .outputs = {1, 2},
     .attributes = "ignore_index reduction=mean",
     .widen = kWidenHalves,
     .traits = kExtraOutputs,
     .input_types = {.int64 = {1}}},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
