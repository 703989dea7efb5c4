// What the tests against RE2 cannot show: that no pattern, however broken, reads or writes out of bounds.
#include <gtest/gtest.h>

#include <random>

#include "core/error.h"
#include "ops/text/regex.h"
#include "ops/text/text.h"

namespace weft {
namespace {

constexpr const char* kPieces[] = {"a",    "b",   "é",    ".",   "|",     "(",  ")",    "(?i)", "(?m:", "(?P<", ">",
                                   "[",    "[^",  "]",    "-",   "[:",    ":]", "word", "*",    "+",    "?",    "{",
                                   "}",    "{2}", "{0}",  "{1,", "{0,3}", "^",  "$",    "\\",   "\\b",  "\\W",  "\\pL",
                                   "\\p{", "\\x", "\\x{", "\\Q", "\\E",   "0",  "7",    "\xc3", "\x80"};

TEST(Regex, AnyPatternIsRefusedOrMatchesConsistently) {
  std::mt19937 random(1);
  const std::vector<uint32_t> texts[] = {{}, characters_of("a"), characters_of("aab"), characters_of("b é\na7")};
  size_t compiled = 0, matched = 0;
  for (size_t i = 0; i < 5000; ++i) {
    std::string pattern;
    for (size_t pieces = random() % 8; pieces > 0; --pieces) pattern += kPieces[random() % std::size(kPieces)];
    Regex regex;
    try {
      size_t budget = kRegexBudget;
      regex = compile_regex(pattern, budget);
      ++compiled;
    } catch (const Error&) {
      continue;
    }
    Matcher matcher(regex);
    for (const std::vector<uint32_t>& text : texts) {
      const bool matches_all = matcher.matches_all(text);
      ASSERT_EQ(matches_all, matcher.longest_matches(text)[0] == text.size()) << pattern;
      matched += matches_all ? 1 : 0;
    }
  }
  EXPECT_GT(compiled, 1000U);
  EXPECT_GT(matched, 100U);
}

}  // namespace
}  // namespace weft
