#include "decoders/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"

namespace weft::decoders {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int64_t kMostHeadSize = 1 << 16;

// `slowed` is the share of the frequency that is divided by the factor.
void blend(double& frequency, double factor, double slowed) {
  slowed = std::clamp(slowed, 0.0, 1.0);
  frequency *= slowed / factor + (1 - slowed);
}

}  // namespace

Rotary plain_rotary(double base, int64_t size, int64_t head_size) {
  if (size <= 0 || size % 2 != 0 || size > head_size || head_size > kMostHeadSize) {
    fail(ErrorCode::kInvalidModel, "cannot rotate {} elements of a head of {}", size, head_size);
  }
  Rotary rotary;
  for (int64_t i = 0; i < size; i += 2) {
    rotary.frequencies.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(size)));
  }
  return rotary;
}

void scale_linearly(Rotary& rotary, double factor) {
  for (double& frequency : rotary.frequencies) frequency /= factor;
}

void scale_each(std::vector<double>& frequencies, std::span<const double> factors) {
  if (factors.size() != frequencies.size() || !std::ranges::all_of(factors, [](double factor) { return factor > 0; })) {
    fail(ErrorCode::kInvalidModel, "expected {} positive factors for the rotary frequencies", frequencies.size());
  }
  for (size_t i = 0; i < factors.size(); ++i) frequencies[i] /= factors[i];
}

void scale_as_llama3(Rotary& rotary, const Stretch& stretch) {
  for (double& frequency : rotary.frequencies) {
    const double turns = stretch.original_length * frequency / kTurn;
    const double slowed = (stretch.many_turns - turns) / (stretch.many_turns - stretch.few_turns);
    blend(frequency, stretch.factor, turns < stretch.few_turns ? 1 : turns >= stretch.many_turns ? 0 : slowed);
  }
}

void scale_as_yarn(Rotary& rotary, double base, const Stretch& stretch, bool rounds_range) {
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(stretch.original_length / (turns * kTurn)) / std::log(base);
  };
  double first = pair_that_turns(stretch.many_turns), last = pair_that_turns(stretch.few_turns);
  first = std::max(rounds_range ? std::floor(first) : first, 0.0);
  last = std::min(rounds_range ? std::ceil(last) : last, 2 * pairs - 1);
  const double width = last == first ? 1e-3 : last - first;
  for (size_t i = 0; i < rotary.frequencies.size(); ++i) {
    blend(rotary.frequencies[i], stretch.factor, (static_cast<double>(i) - first) / width);
  }
}

double yarn_magnitude(double factor, double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); }

void require_finite(const Rotary& rotary) {
  const auto fits = [](double number) { return std::isfinite(static_cast<float>(number)); };
  if (!fits(rotary.magnitude) || !std::ranges::all_of(rotary.frequencies, fits) ||
      !std::ranges::all_of(rotary.long_frequencies, fits)) {
    fail(ErrorCode::kInvalidModel, "the rotary settings give angles that are not finite");
  }
}

}  // namespace weft::decoders
