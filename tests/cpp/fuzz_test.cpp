// A quick, seeded part of what `npm run fuzz` does, without its guidance.
#include <gtest/gtest.h>

#include <algorithm>

#include "../fuzz/targets.h"

namespace weft::testing {
namespace {

std::vector<NodeCase> draw_small_cases(size_t count) {
  Dice dice(1);
  std::vector<NodeCase> cases;
  while (cases.size() < count) {
    NodeCase drawn = read_node_case(dice.pick(node_case_names()));
    const auto is_large = [](const Value& feed) { return feed.type().shape.product() > 200; };
    if (drawn.graph.node_limit() <= 10 && std::ranges::none_of(drawn.feeds, is_large))
      cases.push_back(std::move(drawn));
  }
  return cases;
}

TEST(FuzzTargets, FindNoFaultInSeededMutants) {
  constexpr uint64_t kCount = 300;
  const std::vector<NodeCase> cases = draw_small_cases(60);
  for (const Target& target : fuzz_targets()) {
    std::vector<std::string> seeds(cases.size());
    std::ranges::transform(cases, seeds.begin(), target.seed);
    uint64_t accepted = 0;
    for (uint64_t seed = 0; seed < kCount; ++seed) {
      Dice dice(seed);
      const std::string other = dice.pick(seeds);
      const Verdict verdict = target.check(blind_mutant(target, dice.pick(seeds), other, dice));
      EXPECT_EQ(verdict.fault, "") << target.name << ", seed " << seed;
      accepted += verdict.outcome.starts_with("ok") ? 1 : 0;
    }
    // Mutants that were all refused at the door would test little.
    EXPECT_GT(accepted, kCount / 20) << target.name;
  }
}

TEST(FuzzTargets, FindNoFaultInProfileIdsThatStartAsMarksDo) {
  for (const char* start : {"\xff\xfe", "\xfe\xff", "\xef\xbb\xbf"}) {
    const Verdict verdict = find_target("profile").check(format(
        "\n {}a -- x -- forward_compute_time=1, backward_compute_time=1, activation_size=1, parameter_size=1", start));
    EXPECT_EQ(verdict.outcome, "ok 1 0");
    EXPECT_EQ(verdict.fault, "");
  }
}

}  // namespace
}  // namespace weft::testing
