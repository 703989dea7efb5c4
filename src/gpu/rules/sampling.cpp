// Chooses a decoder's next token, so that only that comes back from the device.
#include <cmath>
#include <map>

#include "gpu/rule.h"
#include "ops/text/sampler.h"

namespace weft::gpu {
namespace {

// As adjust_logits.wgsl reads it.
struct Adjustment {
  uint32_t token = 0;
  float bias = 0;
  float penalty = 1;
};

View adjusted(Step& step, const View& logits, const SamplingCall& call) {
  std::map<uint32_t, Adjustment> by_token;
  for (const auto [token, bias] : call.options.biases) by_token[static_cast<uint32_t>(token)].bias += bias;
  for (const int32_t token : call.text) {
    if (token >= 0 && token < logits.shape[0]) by_token[token].penalty = call.options.repetition_penalty;
  }
  if (by_token.empty()) return logits;
  Tensor table(DType::kUint32, {std::ssize(by_token), sizeof(Adjustment) / sizeof(uint32_t)});
  for (auto* row = table.data<Adjustment>(); const auto& [token, adjustment] : by_token) {
    *row++ = {token, adjustment.bias, adjustment.penalty};
  }
  const View y = step.allocate(logits.shape);
  step.copy(logits, y);
  step.kernel("adjust_logits")
      .count("count", std::ssize(by_token))
      .input("logits", logits)
      .input("adjustments", step.upload(table), Access::kWords)
      .output("y", y)
      .dispatch_threads(std::ssize(by_token));
  return y;
}

void dispatch_sample(Step& step) {
  const SamplingCall call(step);
  const SamplingOptions& options = call.options;
  const Dim count = step.shape(0).dim(-1), rows = step.shape(0).product() / count;
  // A float counts no further.
  if (count > 1 << 24) Step::decline();
  const View logits = step.dense(step.view(0)).reshaped({rows, count}).sliced(0, rows - 1, 1).reshaped({count});
  const bool is_greedy = std::isinf(1 / options.temperature);
  const View scores = adjusted(step, logits, call);
  step.kernel("math sample")
      .count("count", count)
      .count("top_k", is_greedy ? 1 : static_cast<Dim>(options.top_k))
      .real("inverse_temperature", is_greedy ? 0 : 1 / options.temperature)
      .real("top_p", static_cast<float>(options.top_p))
      .real("min_p", options.min_p)
      .real("draw", static_cast<float>(call.draw))
      .input("logits", scores, Access::kQuads)
      .output("candidates", step.allocate({2 * round_up(count, 4 * kGroupSize)}), Access::kWords)
      .output("y", step.result())
      .dispatch(1, static_cast<double>(count));
}

constexpr Rule kRules[] = {
    {.op = kSampleOp,
     .dispatch = dispatch_sample,
     .output_types = types(DType::kInt64),
     .engine_inputs = InputSet::from(1)},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::gpu
