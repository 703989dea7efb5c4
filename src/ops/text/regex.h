#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ops/text/character_set.h"

// Regular expressions in RE2's syntax. Matching follows every path through the automaton at once, so it reads each
// character once and never backtracks. Only where a match starts and ends is found, not what its groups hold.
namespace weft {

// What the patterns of one node may cost together, counted in states. It bounds the work for each character of a text.
inline constexpr size_t kRegexBudget = 20'000;

// An automaton that reads a text from its end to its start.
struct Regex {
  enum class Kind : uint8_t {
    kCharacter,  // Reads a member of sets[argument].
    kFork,       // Goes on to the next state, and also to the one `argument` further.
    kJump,       // Goes on only to the one `argument` further.
    // These go on to the next state, without reading, where the text is as they say.
    kTextStart,
    kTextEnd,
    kLineStart,
    kLineEnd,
    kWordBoundary,
    kNotWordBoundary,
  };
  struct State {
    Kind kind;
    int32_t argument = 0;
  };

  std::vector<State> states;  // It starts at the first, and has matched when it leaves the last.
  std::vector<CharacterSet> sets;
};

// Takes the pattern's cost from `budget`. Throws kInvalidModel for bad syntax, kUnsupported for a construct that RE2 or
// this lacks, and kLimit when the budget is spent.
Regex compile_regex(std::string_view pattern, size_t& budget);

// Runs one automaton on many texts, with the same working memory.
class Matcher {
 public:
  static constexpr uint32_t kNoMatch = UINT32_MAX;

  explicit Matcher(const Regex& regex);

  bool matches_all(std::span<const uint32_t> text);
  // For each position from 0 to the text's length, where the longest match that starts there ends. One pass finds them
  // all, where searching again after each match would take quadratic time for a pattern such as "a*b|a".
  const std::vector<uint32_t>& longest_matches(std::span<const uint32_t> text);

 private:
  // A path through the automaton, which began reading at `end`.
  struct Thread {
    uint32_t state, end;
  };

  void scan(std::span<const uint32_t> text, bool only_from_end);
  void follow(Thread thread, std::span<const uint32_t> text, size_t position);

  const Regex& regex_;
  std::vector<uint32_t> ends_;
  std::vector<Thread> threads_, next_threads_;  // Those that wait for a character, from the latest end to the earliest.
  std::vector<uint32_t> pending_;               // States that `follow` has yet to visit.
  std::vector<uint64_t> visited_;               // For each state, the last step that reached it.
  uint64_t step_ = 0;
};

}  // namespace weft
