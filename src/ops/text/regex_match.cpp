#include <utility>

#include "core/parallel.h"
#include "ops/text/regex.h"

namespace weft {
namespace {

using Kind = Regex::Kind;

// As \w, this is ASCII only.
bool is_word(uint32_t c) {
  return (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || c == '_';
}

bool holds(Kind assertion, std::span<const uint32_t> text, size_t position) {
  const bool at_start = position == 0, at_end = position == text.size();
  switch (assertion) {
    case Kind::kTextStart: return at_start;
    case Kind::kTextEnd: return at_end;
    case Kind::kLineStart: return at_start || text[position - 1] == '\n';
    case Kind::kLineEnd: return at_end || text[position] == '\n';
    default: {
      const bool is_boundary = (!at_start && is_word(text[position - 1])) != (!at_end && is_word(text[position]));
      return is_boundary == (assertion == Kind::kWordBoundary);
    }
  }
}

}  // namespace

Matcher::Matcher(const Regex& regex) : regex_(regex), visited_(regex.states.size() + 1) {}

bool Matcher::matches_all(std::span<const uint32_t> text) {
  scan(text, true);
  return ends_[0] != kNoMatch;
}

const std::vector<uint32_t>& Matcher::longest_matches(std::span<const uint32_t> text) {
  scan(text, false);
  return ends_;
}

// Two threads that meet in a state have the same future, so only the first to arrive goes on. That is the one with the
// later end, since new threads join at the back.
void Matcher::scan(std::span<const uint32_t> text, bool only_from_end) {
  ends_.assign(text.size() + 1, kNoMatch);
  threads_.clear();
  for (size_t position = text.size() + 1; position-- > 0;) {
    check_abort();
    ++step_;
    next_threads_.clear();
    for (const auto [state, end] : threads_) {
      const CharacterSet& set = regex_.sets[regex_.states[state].argument];
      if (set.contains(text[position])) follow({state + 1, end}, text, position);
    }
    if (!only_from_end || position == text.size()) follow({0, static_cast<uint32_t>(position)}, text, position);
    std::swap(threads_, next_threads_);
    if (only_from_end && threads_.empty()) return;
  }
}

// Takes a thread to every state that it can reach without reading.
void Matcher::follow(Thread thread, std::span<const uint32_t> text, size_t position) {
  pending_.push_back(thread.state);
  while (!pending_.empty()) {
    const uint32_t index = pending_.back();
    pending_.pop_back();
    if (std::exchange(visited_[index], step_) == step_) continue;
    if (index == regex_.states.size()) {
      ends_[position] = thread.end;
      continue;
    }
    const auto [kind, argument] = regex_.states[index];
    if (kind == Kind::kCharacter) {
      next_threads_.push_back({index, thread.end});
    } else if (kind == Kind::kFork || kind == Kind::kJump) {
      pending_.push_back(index + static_cast<uint32_t>(argument));
      if (kind == Kind::kFork) pending_.push_back(index + 1);
    } else if (holds(kind, text, position)) {
      pending_.push_back(index + 1);
    }
  }
}

}  // namespace weft
