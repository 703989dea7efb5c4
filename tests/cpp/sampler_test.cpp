// How often the sampler draws each token, against its exact probability.
#include "ops/text/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <vector>

#include "support.h"

namespace weft::testing {
namespace {

using Weights = std::vector<double>;  // Probabilities, times any number.

struct Step {
  std::vector<float> logits;
  std::vector<int32_t> text = {};
  std::vector<uint8_t> allowed = {};
};

std::vector<float> logits_of(const Weights& weights, double shift = 0) {
  std::vector<float> logits(weights.size());
  std::ranges::transform(weights, logits.begin(), [&](double x) { return static_cast<float>(std::log(x) + shift); });
  return logits;
}

std::vector<int32_t> draw(const SamplingOptions& options, const Step& step, size_t count) {
  Sampler sampler(options);
  std::vector<int32_t> tokens(count);
  for (int32_t& token : tokens) token = sampler.sample(step.logits, step.text, step.allowed);
  return tokens;
}

int32_t likeliest(SamplingOptions options, const Step& step) {
  options.temperature = 0;
  return draw(options, step, 1)[0];
}

// Each count must be within four standard deviations, so a token of no weight must never come.
::testing::AssertionResult draws_as(const SamplingOptions& options, const Step& step, const Weights& expected) {
  constexpr size_t kDraws = 4000;
  std::vector<double> counts(expected.size());
  for (const int32_t token : draw(options, step, kDraws)) ++counts.at(static_cast<size_t>(token));
  const double total = std::accumulate(expected.begin(), expected.end(), 0.0);
  for (size_t token = 0; token < counts.size(); ++token) {
    const double share = expected[token] / total, mean = kDraws * share;
    if (std::fabs(counts[token] - mean) <= 4 * std::sqrt(mean * (1 - share))) continue;
    return ::testing::AssertionFailure() << "token " << token << " came " << counts[token] << " times, not " << mean;
  }
  return ::testing::AssertionSuccess();
}

// In hundredths. From the likeliest on, they add up to 40, 65, 80, 90, 96 and 100.
const Weights kWeights = {10, 4, 40, 0, 15, 6, 25};
const Step kStep = {logits_of(kWeights)};

TEST(Sampler, DrawsByTheSoftmaxOfLogitsOfAnySize) {
  for (const double shift : {0, 1000, -1000})
    EXPECT_TRUE(draws_as({}, {logits_of(kWeights, shift)}, kWeights)) << shift;
  EXPECT_TRUE(draws_as({}, {{-3}}, {1}));
  EXPECT_TRUE(draws_as({}, {{-3e38F, 3e38F, 0}}, {0, 1, 0}));
}

TEST(Sampler, TemperatureIsARootOfTheWeights) {
  const Step step = {logits_of({1, 4, 0, 9, 16})};
  EXPECT_TRUE(draws_as({.temperature = 2}, step, {1, 2, 0, 3, 4}));
  EXPECT_TRUE(draws_as({.temperature = 0.5}, step, {1, 16, 0, 81, 256}));
  EXPECT_TRUE(draws_as({.temperature = 1e30F}, step, {1, 1, 0, 1, 1}));
  for (const float cold : {0.0F, 1e-30F, 1e-44F}) EXPECT_TRUE(draws_as({.temperature = cold}, step, {0, 0, 0, 0, 1}));
}

TEST(Sampler, TopKKeepsTheLikeliest) {
  EXPECT_TRUE(draws_as({.top_k = 1}, kStep, {0, 0, 1, 0, 0, 0, 0}));
  EXPECT_TRUE(draws_as({.top_k = 3}, kStep, {0, 0, 40, 0, 15, 0, 25}));
  EXPECT_TRUE(draws_as({.top_k = 100}, kStep, kWeights));
}

TEST(Sampler, TopPKeepsTheFewestThatReachIt) {
  EXPECT_TRUE(draws_as({.top_p = 1e-9}, kStep, {0, 0, 1, 0, 0, 0, 0}));
  EXPECT_TRUE(draws_as({.top_p = 0.64}, kStep, {0, 0, 40, 0, 0, 0, 25}));
  EXPECT_TRUE(draws_as({.top_p = 0.66}, kStep, {0, 0, 40, 0, 15, 0, 25}));
  EXPECT_TRUE(draws_as({.top_p = 0.95}, kStep, {10, 0, 40, 0, 15, 6, 25}));
  EXPECT_TRUE(draws_as({.top_p = 1 - 1e-12}, kStep, kWeights));
}

TEST(Sampler, MinPIsAShareOfTheLikeliest) {
  EXPECT_TRUE(draws_as({.min_p = 0.24F}, kStep, {10, 0, 40, 0, 15, 0, 25}));
  EXPECT_TRUE(draws_as({.min_p = 0.26F}, kStep, {0, 0, 40, 0, 15, 0, 25}));
  EXPECT_TRUE(draws_as({.min_p = 1}, kStep, {0, 0, 1, 0, 0, 0, 0}));
}

TEST(Sampler, EachLimitSeesWhatTheOneBeforeLeft) {
  // Two tokens have 65 of the 80 that topK leaves, but only 65 of 100 without it.
  EXPECT_TRUE(draws_as({.top_k = 3, .top_p = 0.78}, kStep, {0, 0, 40, 0, 0, 0, 25}));
  // Were minP first, it would leave 80, and topP then only two tokens.
  EXPECT_TRUE(draws_as({.top_p = 0.78, .min_p = 0.3F}, kStep, {0, 0, 40, 0, 15, 0, 25}));
  EXPECT_TRUE(draws_as({.top_k = 5, .min_p = 0.5F}, kStep, {0, 0, 40, 0, 0, 0, 25}));
  // Squared, the two likeliest have 2,225 of 2,602.
  EXPECT_TRUE(draws_as({.temperature = 0.5, .top_p = 0.85}, kStep, {0, 0, 1600, 0, 0, 0, 625}));
}

TEST(Sampler, ReachesIntoALongTail) {
  // The last token has a weight of 1. Sixty others have 0.009 each, which is too little to be ranked at first.
  Weights weights(60, 0.009);
  weights.push_back(1);
  const auto with_first = [&](ptrdiff_t count) {
    Weights kept = weights;
    std::fill(kept.begin() + count, kept.end() - 1, 0);
    return kept;
  };
  const Step step = {logits_of(weights)};
  EXPECT_TRUE(draws_as({.top_k = 8}, step, with_first(7)));
  EXPECT_TRUE(draws_as({.top_p = (1 + 20.5 * 0.009) / (1 + 60 * 0.009)}, step, with_first(21)));
}

TEST(Sampler, WeighsAllOfALargeVocabulary) {
  // Three tokens have 3, 2 and 1, and the rest 4 in all. So 0.45 takes two, but would take one if the rest were left
  // out.
  Weights weights(5003, 4.0 / 5000);
  weights[5002] = 3;
  weights[1024] = 2;
  weights[1023] = 1;
  const std::vector<int32_t> tokens = draw({.top_p = 0.45}, {logits_of(weights)}, 50);
  EXPECT_EQ(std::set(tokens.begin(), tokens.end()), (std::set{1024, 5002}));
}

TEST(Sampler, BreaksTiesByTheLowestId) {
  const Step step = {{0, 1, 0, 1, 1, 1, 0, 1, 1}};
  EXPECT_EQ(likeliest({}, step), 1);
  EXPECT_TRUE(draws_as({.top_k = 2}, step, {0, 1, 0, 1, 0, 0, 0, 0, 0}));
  EXPECT_TRUE(draws_as({.top_p = 0.5}, {{2, 2, 2, 2, 2}}, {1, 1, 1, 0, 0}));
  EXPECT_TRUE(draws_as({.top_p = 0.5}, {{2, 2, 2, 2}}, {1, 1, 0, 0}));
  EXPECT_TRUE(draws_as({.min_p = 1}, step, {0, 1, 0, 1, 1, 1, 0, 1, 1}));
}

TEST(Sampler, DrawsOnlyAllowedTokens) {
  const std::vector<float> logits = logits_of({1, 2, 90, 3, 4, 90, 5, 6, 90, 7, 8});
  const Step masked = {logits, {}, {0b0100'1001, 0b1111'1100}};
  EXPECT_TRUE(draws_as({}, masked, {1, 0, 0, 3, 0, 0, 5, 0, 0, 0, 8}));
  EXPECT_TRUE(draws_as({.top_k = 2}, masked, {0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 8}));
  EXPECT_TRUE(draws_as({.top_k = 9}, masked, {1, 0, 0, 3, 0, 0, 5, 0, 0, 0, 8}));
  EXPECT_EQ(likeliest({}, masked), 10);
  // A model may have more logits than its tokenizer has tokens.
  EXPECT_TRUE(draws_as({}, {logits, {}, {0b1000'0010}}, {0, 2, 0, 0, 0, 0, 0, 6, 0, 0, 0}));
  EXPECT_TRUE(draws_as({.top_p = 0.9}, {{0, -500, -500}, {}, {0b110}}, {0, 1, 1}));
}

TEST(Sampler, PenalizesEachTokenOfTheTextOnce) {
  // Positive logits are divided, and negative ones multiplied. Ids outside the vocabulary change nothing.
  const Step step = {logits_of({9, 9, 0.5, 0.5, 1}), {0, 2, 0, 4, 0, 2, 5, -1}};
  EXPECT_TRUE(draws_as({.repetition_penalty = 2}, step, {3, 9, 0.25, 0.5, 1}));
  EXPECT_TRUE(draws_as({.repetition_penalty = 0.5}, step, {81, 9, std::sqrt(0.5), 0.5, 1}));
  EXPECT_EQ(likeliest({.repetition_penalty = 1.1F}, step), 1);
}

TEST(Sampler, AddsBiasesBeforeThePenalty) {
  const SamplingOptions options = {.biases = {{0, std::log(16.0F)}, {2, -INFINITY}}, .repetition_penalty = 2};
  EXPECT_TRUE(draws_as(options, {logits_of({1, 2, 50}), {0}}, {4, 2, 0}));
}

TEST(Sampler, GivesTheSameTokensForTheSameSeed) {
  const auto tokens = [](uint64_t seed) { return draw({.top_p = 0.95, .seed = seed}, kStep, 50); };
  EXPECT_EQ(tokens(7), tokens(7));
  EXPECT_NE(tokens(7), tokens(8));
  EXPECT_NE(tokens(7), tokens(7 + (uint64_t{1} << 32)));
}

TEST(Sampler, RefusesWhatLeavesNoChoice) {
  const auto failure = [](const SamplingOptions& options, const Step& step) {
    return failure_of([&] { draw(options, step, 1); });
  };
  for (size_t at = 0; at < kWeights.size(); ++at) {
    for (const float bad : {NAN, INFINITY}) {
      Step step = kStep;
      step.logits[at] = bad;
      EXPECT_EQ(failure({}, step), ErrorCode::kOperatorFailed) << bad << " at " << at;
    }
  }
  EXPECT_EQ(failure({}, {kStep.logits, {}, {0}}), ErrorCode::kInvalidInput);
  EXPECT_EQ(failure({.biases = {{1, -INFINITY}}}, {kStep.logits, {}, {0b10}}), ErrorCode::kInvalidInput);
  EXPECT_EQ(failure({.biases = {{kWeights.size(), 1}}}, kStep), ErrorCode::kInvalidInput);
}

}  // namespace
}  // namespace weft::testing
