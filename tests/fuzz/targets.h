#pragma once

#include <span>
#include <string>
#include <string_view>

#include "../cpp/node_cases.h"
#include "../cpp/support.h"

// What is fuzzed, apart from what drives it: libFuzzer, a replay in WebAssembly, or the tests' seeded dice.
namespace weft::testing {

// Larger seeds would be slow, and reach little more.
inline constexpr size_t kMostSeedBytes = 16 << 10;

struct Verdict {
  std::string outcome;   // An error's code, or "ok" and a summary. It is the same on any platform.
  std::string fault;     // Empty unless the input shows a bug.
  bool is_dull = false;  // It ended before the code that the target is for.
};

// Changes bytes at random, knowing nothing of their format.
using Scramble = FunctionRef<void(std::string&)>;

struct Target {
  std::string_view name;
  // A valid input that is made from the case.
  std::string (*seed)(const NodeCase& from);
  // `other` is another input, to borrow from.
  void (*mutate)(std::string& input, std::string_view other, Dice& dice, Scramble scramble);
  Verdict (*check)(std::string_view input);
};

std::span<const Target> fuzz_targets();
// Throws kInvalidInput for an unknown name.
const Target& find_target(std::string_view name);

// A mutant that is made without libFuzzer's help.
std::string blind_mutant(const Target& target, std::string input, std::string_view other, Dice& dice);

}  // namespace weft::testing
