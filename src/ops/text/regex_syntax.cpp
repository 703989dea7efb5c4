// Compiles RE2's syntax. Greedy and lazy repetition are the same here, since neither changes which texts match.
#include <algorithm>
#include <optional>
#include <utility>

#include "core/error.h"
#include "ops/text/regex.h"
#include "ops/text/text.h"

namespace weft {
namespace {

using Kind = Regex::Kind;
// States whose jumps stay among them, or lead just past the last. Jumps are relative, so a fragment can be copied.
using Fragment = std::vector<Regex::State>;

// The parser recurses once for each group.
constexpr size_t kMaxGroupDepth = 100;
constexpr size_t kMaxRepeats = 1000;
constexpr size_t kUnbounded = SIZE_MAX;
// Ranges of a class and bytes of the pattern take time to compile, so this many of either cost as much as a state.
constexpr size_t kRangesPerState = 16;
constexpr size_t kBytesPerState = 16;

struct Flags {
  bool ignores_case = false, multiline = false, dot_matches_newline = false;
};

struct Repeats {
  size_t least, most;
};

// The value of a digit, or 36 for any other character.
uint32_t digit_value(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  if (c >= 'A' && c <= 'Z') return c - 'A' + 10;
  return c >= 'a' && c <= 'z' ? c - 'a' + 10 : 36;
}

int32_t length_of(const Fragment& fragment) { return static_cast<int32_t>(fragment.size()); }

void append(Fragment& fragment, const Fragment& more) { fragment.insert(fragment.end(), more.begin(), more.end()); }

class Parser {
 public:
  Parser(std::string_view pattern, size_t& budget) : pattern_(pattern), rest_(pattern), budget_(budget) {}

  Regex parse() {
    spend(pattern_.size() / kBytesPerState);
    Fragment states = alternatives({}, 0);
    if (!rest_.empty()) malformed("a ) with no (");
    return {std::move(states), std::move(sets_)};
  }

 private:
  [[noreturn]] void refuse(ErrorCode code, std::string_view problem) const {
    constexpr size_t kMostShown = 200;
    std::string_view unshown = pattern_;
    for (size_t i = 0; i < kMostShown && !unshown.empty(); ++i) take_character(unshown);
    fail(code, "the pattern \"{}{}\" has {}", pattern_.substr(0, pattern_.size() - unshown.size()),
         unshown.empty() ? "" : "...", problem);
  }
  [[noreturn]] void malformed(std::string_view problem) const { refuse(ErrorCode::kInvalidModel, problem); }
  [[noreturn]] void unsupported(std::string_view construct) const {
    refuse(ErrorCode::kUnsupported, format("{}, which is not supported", construct));
  }
  void spend(size_t cost) {
    if (cost > budget_) refuse(ErrorCode::kLimit, format("a size above the limit of {} states", kRegexBudget));
    budget_ -= cost;
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }
  uint32_t take_any() {
    if (rest_.empty()) malformed("an unexpected end");
    return take_character(rest_);
  }
  // The next character, as text.
  std::string_view take_text() {
    const std::string_view before = rest_;
    take_any();
    return before.substr(0, before.size() - rest_.size());
  }
  std::string_view take_until(std::string_view end) {
    const size_t length = rest_.find(end);
    if (length == std::string_view::npos) malformed(format("no closing {}", end));
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + end.size());
    return text;
  }
  bool digit_follows(uint32_t base) const { return !rest_.empty() && digit_value(rest_[0]) < base; }
  // A number that is too large for a character stays too large.
  uint32_t take_number(uint32_t base, size_t least_digits, size_t most_digits) {
    uint32_t value = 0;
    size_t digits = 0;
    for (; digits < most_digits && digit_follows(base); ++digits, rest_.remove_prefix(1)) {
      value = std::min(value * base + digit_value(rest_[0]), kLastCharacter + 1);
    }
    if (digits < least_digits) malformed("an escape with too few digits");
    return value;
  }

  // Structure.

  Fragment alternatives(Flags flags, size_t depth) {
    if (depth > kMaxGroupDepth) refuse(ErrorCode::kLimit, format("groups more than {} deep", kMaxGroupDepth));
    Fragment all;
    std::vector<uint32_t> exits;
    Fragment choice = sequence(flags, depth);
    for (; take("|"); choice = sequence(flags, depth)) {
      spend(2);
      all.push_back({Kind::kFork, length_of(choice) + 2});
      append(all, choice);
      exits.push_back(length_of(all));
      all.push_back({Kind::kJump});
    }
    append(all, choice);
    for (const uint32_t exit : exits) all[exit].argument = length_of(all) - static_cast<int32_t>(exit);
    return all;
  }

  // Flags that it sets hold to the end of the group.
  Fragment sequence(Flags& flags, size_t depth) {
    std::vector<Fragment> items;
    bool is_repeated = false;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      const std::optional<Repeats> repeats = take_repeats();
      if (repeats) {
        if (items.empty()) malformed("a repetition of nothing");
        if (is_repeated) unsupported("a possessive or doubled repetition");
        take("?");
        items.back() = repeated(items.back(), *repeats);
      } else if (take("\\Q")) {
        while (!rest_.empty() && !take("\\E")) items.push_back(literal(take_any(), flags));
      } else if (!take("(")) {
        items.push_back(atom(flags));
      } else if (Flags inner = flags; opens_group(inner)) {
        spend(1);
        items.push_back(alternatives(inner, depth + 1));
        if (!take(")")) malformed("no closing )");
      } else {
        flags = inner;
      }
      is_repeated = repeats.has_value();
    }
    // The automaton reads backwards.
    Fragment all;
    for (size_t i = items.size(); i-- > 0;) append(all, items[i]);
    return all;
  }

  // Reads what follows a "(". False if that only sets flags, as "(?i)" does.
  bool opens_group(Flags& flags) {
    if (!take("?")) return true;
    if (take("=") || take("!")) unsupported("a lookahead");
    if (take("<=") || take("<!")) unsupported("a lookbehind");
    if (take("P=")) unsupported("a backreference");
    if (take("P<") || take("<")) {
      if (take_until(">").empty()) malformed("a group with an empty name");
      return true;
    }
    for (bool value = true;;) {
      const std::string_view letter = take_text();
      switch (letter[0]) {
        case ':': return true;
        case ')': return false;
        case '-': value = false; break;
        case 'i': flags.ignores_case = value; break;
        case 'm': flags.multiline = value; break;
        case 's': flags.dot_matches_newline = value; break;
        case 'U': break;
        default: unsupported(format("the flag or group (?{}", letter));
      }
    }
  }

  std::optional<size_t> take_count() {
    if (!digit_follows(10)) return {};
    return take("0") ? 0 : take_number(10, 1, SIZE_MAX);
  }

  std::optional<Repeats> take_repeats() {
    if (take("*")) return Repeats{0, kUnbounded};
    if (take("+")) return Repeats{1, kUnbounded};
    if (take("?")) return Repeats{0, 1};
    const std::string_view before = rest_;
    if (const std::optional<size_t> least = take("{") ? take_count() : std::nullopt) {
      const size_t most = take(",") ? take_count().value_or(kUnbounded) : *least;
      if (take("}")) {
        if (most < *least || (most == kUnbounded ? *least : most) > kMaxRepeats) {
          malformed(format("counts that are out of order, or above {}", kMaxRepeats));
        }
        return Repeats{*least, most};
      }
    }
    // A brace that starts no count is a literal.
    rest_ = before;
    return {};
  }

  Fragment repeated(const Fragment& item, Repeats repeats) {
    const bool loops = repeats.most == kUnbounded;
    const size_t copies = loops ? std::max<size_t>(repeats.least, 1) : repeats.most;
    const size_t length = copies * item.size() + (copies - repeats.least) + (loops ? 1 : 0);
    // The item has been paid for once. Copies of an empty one still take time.
    spend(std::max(length - std::min(length, item.size()), copies));
    Fragment all;
    for (size_t i = 0; i < copies; ++i) {
      if (i >= repeats.least) all.push_back({Kind::kFork, static_cast<int32_t>(length) - length_of(all)});
      append(all, item);
    }
    if (loops) all.push_back({Kind::kFork, -length_of(item)});
    return all;
  }

  // Single characters and assertions.

  Fragment assertion(Kind kind) {
    spend(1);
    return {{kind}};
  }

  Fragment one_of(CharacterSet set) {
    spend(1);
    sets_.push_back(std::move(set));
    return {{Kind::kCharacter, static_cast<int32_t>(sets_.size() - 1)}};
  }

  Fragment literal(uint32_t character, Flags flags) { return one_of(finished({character, character}, flags, false)); }

  Fragment atom(Flags flags) {
    if (take("^")) return assertion(flags.multiline ? Kind::kLineStart : Kind::kTextStart);
    if (take("$")) return assertion(flags.multiline ? Kind::kLineEnd : Kind::kTextEnd);
    if (take("\\A")) return assertion(Kind::kTextStart);
    if (take("\\z")) return assertion(Kind::kTextEnd);
    if (take("\\b")) return assertion(Kind::kWordBoundary);
    if (take("\\B")) return assertion(Kind::kNotWordBoundary);
    if (take("."))
      return one_of(finished(flags.dot_matches_newline ? CharacterSet() : CharacterSet('\n', '\n'), {}, true));
    if (take("[")) return one_of(bracketed_class(flags));
    if (std::optional<CharacterSet> set = take_escaped_class(flags)) return one_of(std::move(*set));
    return literal(character(), flags);
  }

  // One character, which may be escaped.
  uint32_t character() {
    if (!take("\\")) return take_any();
    if (rest_.starts_with('0') || (digit_follows(8) && rest_.size() > 1 && digit_value(rest_[1]) < 8)) {
      return take_number(8, 1, 3);
    }
    if (digit_follows(10)) unsupported("a backreference");
    if (take("x{")) {
      const uint32_t code = take_number(16, 1, SIZE_MAX);
      if (!take("}") || code > kLastCharacter) malformed("a \\x{ that is no character");
      return code;
    }
    if (take("x")) return take_number(16, 2, 2);
    const std::string_view letter = take_text();
    if (const size_t control = std::string_view("afnrtv").find(letter); control != std::string_view::npos) {
      return "\a\f\n\r\t\v"[control];
    }
    if (letter.size() > 1 || digit_value(letter[0]) < 36) unsupported(format("the escape \\{}", letter));
    return letter[0];
  }

  // Classes.

  // The other cases come first, so that with (?i) the class \P{Lu} has no cased letter at all.
  CharacterSet finished(CharacterSet set, Flags flags, bool is_negated) {
    spend(set.range_count() / kRangesPerState);
    if (flags.ignores_case) set.add_other_cases();
    if (is_negated) set.invert();
    return set;
  }

  std::optional<CharacterSet> take_escaped_class(Flags flags) {
    if (rest_.size() < 2 || rest_[0] != '\\' || !std::string_view("dDsSwWpP").contains(rest_[1])) return {};
    const char letter = rest_[1];
    rest_.remove_prefix(2);
    bool is_negated = letter < 'a';
    std::optional<CharacterSet> set;
    if (letter == 'd' || letter == 'D') {
      set = CharacterSet::ascii("digit");
    } else if (letter == 'w' || letter == 'W') {
      set = CharacterSet::ascii("word");
    } else if (letter == 's' || letter == 'S') {
      // Unlike [[:space:]], it lacks the vertical tab.
      set.emplace();
      for (const char space : std::string_view("\t\n\f\r ")) set->add(CharacterSet(space, space));
    } else {
      const bool is_braced = take("{");
      if (is_braced && take("^")) is_negated = !is_negated;
      const std::string_view name = is_braced ? take_until("}") : take_text();
      set = CharacterSet::unicode(name);
      if (!set) unsupported(format("the Unicode class \"{}\"", name));
    }
    return finished(std::move(*set), flags, is_negated);
  }

  CharacterSet class_member(Flags flags) {
    if (rest_.starts_with("[:") && rest_.substr(2).contains(":]")) {
      rest_.remove_prefix(2);
      const bool is_negated = take("^");
      const std::string_view name = take_until(":]");
      std::optional<CharacterSet> set = CharacterSet::ascii(name);
      if (!set) unsupported(format("the class [:{}:]", name));
      return finished(std::move(*set), flags, is_negated);
    }
    if (std::optional<CharacterSet> set = take_escaped_class(flags)) return std::move(*set);
    const uint32_t first = character();
    const uint32_t last = !rest_.starts_with("-]") && take("-") ? character() : first;
    if (last < first) malformed("a range of characters that is out of order");
    return finished({first, last}, flags, false);
  }

  // Reads what follows a "[". The first member may be a "]".
  CharacterSet bracketed_class(Flags flags) {
    const bool is_negated = take("^");
    CharacterSet set;
    do {
      if (rest_.empty()) malformed("no closing ]");
      spend(1);
      set.add(class_member(flags));
    } while (!take("]"));
    if (is_negated) set.invert();
    return set;
  }

  const std::string_view pattern_;
  std::string_view rest_;
  size_t& budget_;
  std::vector<CharacterSet> sets_;
};

}  // namespace

Regex compile_regex(std::string_view pattern, size_t& budget) { return Parser(pattern, budget).parse(); }

}  // namespace weft
