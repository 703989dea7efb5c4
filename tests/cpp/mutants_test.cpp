// Damaged node cases must give a result or an Error, and the same whether or not they are optimised.
// WEFTNN_MUTANTS="FIRST COUNT" tries other seeds, and prints each mutant before it runs.
#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

#include "comparison.h"
#include "mutations.h"
#include "ops/traits.h"

namespace weft::testing {
namespace {

// By family first, "test_conv_...", so that operators with few cases get their share.
std::string draw_case(Dice& dice) {
  static const std::vector<std::vector<std::string>> families = [] {
    std::vector<std::vector<std::string>> found;
    const auto family = [](const std::string& name) { return name.substr(0, name.find('_', 5)); };
    for (const std::string& name : node_case_names()) {
      if (found.empty() || family(found.back()[0]) != family(name)) found.emplace_back();
      found.back().push_back(name);
    }
    return found;
  }();
  return dice.one_in(4) ? dice.pick(node_case_names()) : dice.pick(families[dice.below(families.size())]);
}

// Returns whether the mutant gave a result.
bool check_mutant(uint64_t seed, bool verbose) {
  Dice dice(seed);
  const std::string name = draw_case(dice);
  std::string log = weft::format("mutant {} of {}:", seed, name);
  NodeCase subject;
  const std::optional<ErrorCode> unusable = failure_of([&] {
    subject = read_node_case(name);
    require_supported(subject.graph);
    const ScarceMemory memory(kMostBytes / 4, 0);
    for (size_t changes = dice.pick({1, 1, 1, 2, 2, 3}), tries = 0; changes > 0 && tries < 10; ++tries) {
      const std::string change = mutate(subject, dice);
      if (change.empty()) continue;
      log += weft::format(" {};", change);
      --changes;
    }
  });
  if (unusable) return false;
  if (verbose) std::fprintf(stderr, "%s\n", log.c_str());
  const Comparison comparison = compare_optimized(subject, dice);
  if (!comparison.fault.empty()) ADD_FAILURE() << log << comparison.feeds << " => " << comparison.fault;
  return !comparison.plain.error;
}

TEST(Mutants, GiveAResultOrAnErrorAndAgreeWhenOptimised) {
  unsigned first = 0;
  unsigned count = 2000;
  const char* chosen = std::getenv("WEFTNN_MUTANTS");
  ASSERT_TRUE(chosen == nullptr || std::sscanf(chosen, "%u %u", &first, &count) == 2);
  unsigned results = 0;
  for (unsigned seed = first; seed < first + count; ++seed) results += check_mutant(seed, chosen != nullptr) ? 1 : 0;
  // Mutants that were all refused at the door would test little.
  if (chosen == nullptr) EXPECT_GT(results, count / 4);
}

}  // namespace
}  // namespace weft::testing
