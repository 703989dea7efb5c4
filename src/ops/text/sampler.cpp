#include "ops/text/sampler.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "kernels/reduction/softmax.h"
#include "kernels/reduction/vocabulary.h"

namespace weft {
namespace {

// Most of a vocabulary is very unlikely, so only the tokens above the first of these that is low enough are ranked.
constexpr float kFloors[] = {1e-2F, 1e-4F, 1e-6F, 1e-10F, 0};

enum Input : uint8_t { kLogits, kSettings, kBiases, kText };
enum Setting : uint8_t { kPenalty, kTemperature, kTopK, kTopP, kMinP, kDraw, kSettingCount };
// As in sample.wgsl.
enum Failure : int8_t { kFaultyLogits = -1, kNoTokenLeft = -2 };

void infer_sample(InferContext& ctx) {
  ctx.require_type(kLogits, kHalfTypes | types(DType::kFloat32));
  ctx.set_output(0, DType::kInt64, {});
}

void run_sample(RunContext& ctx) {
  const SamplingCall call(ctx);
  const Tensor& logits = ctx.input(kLogits);
  *ctx.output(0).data<int64_t>() =
      Sampler(call.options).choose(logits.span<float>().last(logits.size(-1)), call.text, {}, call.draw);
}

constexpr OpDef kOps[] = {
    {.name = kSampleOp, .infer = infer_sample, .run = run_sample, .inputs = {4}, .widen = kWidenHalves},
};
const OpRegistration kRegistered(kOps);

}  // namespace

int32_t checked_token(int64_t result) {
  if (result == kFaultyLogits) fail(ErrorCode::kOperatorFailed, "the model's logits hold NaN or infinity");
  if (result == kNoTokenLeft) fail(ErrorCode::kInvalidInput, "logitBias and the schema leave no token to choose");
  return static_cast<int32_t>(result);
}

SamplingCall::SamplingCall(const RunContext& ctx) {
  const Tensor &logits = ctx.input(kLogits), &settings = ctx.input(kSettings), &biases = ctx.input(kBiases);
  const bool has_types = settings.dtype() == DType::kFloat64 && biases.dtype() == DType::kFloat64 &&
                         ctx.input(kText).dtype() == DType::kInt32;
  if (!has_types || logits.rank() == 0 || logits.shape().product() == 0 || settings.count() != kSettingCount) {
    reject("expected logits, and the operands of a sampler");
  }
  const auto count_below = [](double value, Dim end) {
    if (value >= 0 && value < static_cast<double>(end)) return static_cast<size_t>(value);
    reject("{} is not in [0, {})", value, end);
  };
  const auto* setting = settings.data<double>();
  const Dim vocabulary = logits.shape().dim(-1);
  options = {.repetition_penalty = static_cast<float>(setting[kPenalty]),
             .temperature = static_cast<float>(setting[kTemperature]),
             .top_k = count_below(std::min(setting[kTopK], static_cast<double>(vocabulary)), vocabulary + 1),
             .top_p = setting[kTopP],
             .min_p = static_cast<float>(setting[kMinP])};
  draw = setting[kDraw];
  if (!(options.temperature >= 0 && options.min_p <= 1)) reject("a setting is out of range");
  const std::span<const double> pairs = biases.span<double>();
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    options.biases.push_back({count_below(pairs[i], vocabulary), static_cast<float>(pairs[i + 1])});
  }
  text = ctx.input(kText).span<int32_t>();
}

void Sampler::adjust(std::span<const float> logits, std::span<const int32_t> text, std::span<const uint8_t> allowed) {
  weights_.assign(logits.begin(), logits.end());
  for (const auto [token, bias] : options_.biases) {
    if (token >= weights_.size()) {
      fail(ErrorCode::kInvalidInput, "logitBias has the token {}, but there are only {}", token, weights_.size());
    }
    weights_[token] += bias;
  }
  if (const float penalty = options_.repetition_penalty; penalty != 1) {
    std::vector<bool> is_done(weights_.size());
    for (const int32_t token : text) {
      if (static_cast<size_t>(token) >= weights_.size() || is_done[token]) continue;
      is_done[token] = true;
      weights_[token] = weights_[token] < 0 ? weights_[token] * penalty : weights_[token] / penalty;
    }
  }
  if (!allowed.empty()) kernels::keep_allowed(weights_, allowed);
}

void Sampler::collect_candidates(double total) {
  const bool is_ranked = options_.top_k > 0 || options_.top_p < 1;
  for (const float floor : kFloors) {
    candidates_.clear();
    double mass = 0;
    const float least = is_ranked ? floor : options_.min_p;
    for (size_t i = kernels::find_at_least(weights_, 0, least); i < weights_.size();
         i = kernels::find_at_least(weights_, i + 1, least)) {
      candidates_.push_back({weights_[i], static_cast<int32_t>(i)});
      mass += weights_[i];
    }
    if (!is_ranked || (options_.top_k > 0 ? candidates_.size() >= options_.top_k : mass >= options_.top_p * total))
      return;
  }
}

// Halves the range that holds the edge of the nucleus, which needs no full sort.
Sampler::Candidate Sampler::least_kept(double total) {
  if (options_.top_k == 0 && options_.top_p >= 1) return {0, INT32_MAX};
  ranked_ = candidates_;
  auto first = ranked_.begin(), last = ranked_.end();
  const auto mass_before = [&](auto split) {
    std::nth_element(first, split - 1, last, [](const Candidate& a, const Candidate& b) { return a.is_likelier(b); });
    double mass = 0;
    for (auto each = first; each != split; ++each) mass += each->weight;
    return mass;
  };
  if (options_.top_k > 0) {
    const auto split = first + static_cast<ptrdiff_t>(std::min(options_.top_k, ranked_.size()));
    total = mass_before(split);
    last = split;
    if (options_.top_p >= 1) return last[-1];
  }
  for (double wanted = options_.top_p * total; last - first > 1;) {
    const auto split = first + (last - first) / 2;
    if (const double mass = mass_before(split); mass >= wanted) {
      last = split;
    } else {
      wanted -= mass;
      first = split;
    }
  }
  return *first;
}

int32_t Sampler::choose(std::span<const float> logits, std::span<const int32_t> text, std::span<const uint8_t> allowed,
                        double draw) {
  if (!kernels::are_logits(logits)) return checked_token(kFaultyLogits);
  adjust(logits, text, allowed);
  const float top = kernels::row_max(weights_.data(), weights_.size());
  if (!std::isfinite(top)) return checked_token(kNoTokenLeft);
  const float inverse = 1 / options_.temperature;
  if (std::isinf(inverse)) return static_cast<int32_t>(kernels::find_at_least(weights_, 0, top));

  const double total = kernels::weigh_logits(weights_, top, inverse);
  collect_candidates(total);
  const Candidate least = least_kept(total);
  std::erase_if(candidates_, [&](const Candidate& each) {
    return least.is_likelier(each) || each.weight < options_.min_p || each.weight == 0;
  });
  // The draw goes by the tokens' ids, so that a tiny change of the logits rarely changes it.
  double left = 0;
  for (const Candidate& candidate : candidates_) left += candidate.weight;
  left *= draw;
  for (const Candidate& candidate : candidates_) {
    left -= candidate.weight;
    if (left < 0) return candidate.token;
  }
  return candidates_.empty() ? checked_token(kNoTokenLeft) : candidates_.back().token;
}

std::array<Tensor, 3> Sampler::operands(std::span<const int32_t> text) {
  Tensor settings(DType::kFloat64, {kSettingCount});
  auto* const setting = settings.data<double>();
  setting[kPenalty] = options_.repetition_penalty;
  setting[kTemperature] = options_.temperature;
  setting[kTopK] = static_cast<double>(options_.top_k);
  setting[kTopP] = options_.top_p;
  setting[kMinP] = options_.min_p;
  setting[kDraw] = random_.uniform();
  Tensor biases(DType::kFloat64, {std::ssize(options_.biases), 2});
  for (auto* pair = biases.data<double>(); const auto [token, bias] : options_.biases) {
    *pair++ = static_cast<double>(token);
    *pair++ = bias;
  }
  Tensor tokens(DType::kInt32, {options_.repetition_penalty != 1 ? std::ssize(text) : 0});
  std::ranges::copy(text.first(tokens.count()), tokens.data<int32_t>());
  return {settings, biases, tokens};
}

}  // namespace weft
