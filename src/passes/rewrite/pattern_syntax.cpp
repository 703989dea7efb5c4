#include "passes/rewrite/pattern_syntax.h"

#include <algorithm>
#include <cstdlib>

#include "core/error.h"

namespace weft {
namespace {

using Kind = PatternTerm::Kind;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_char(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.' || c == '/' ||
         c == '*';
}

class Parser {
 public:
  Parser(const char* pattern, std::span<const PatternPart> parts, std::vector<PatternTerm>& terms)
      : pattern_(pattern), at_(pattern), parts_(parts), terms_(terms) {}

  int parse() {
    const int root = alternatives();
    expect('\0');
    return root;
  }

 private:
  bool accept(char c) {
    while (*at_ == ' ') ++at_;
    if (*at_ != c) return false;
    ++at_;
    return true;
  }

  void expect(char c) {
    if (!accept(c)) fail(ErrorCode::kEngineFailed, "bad pattern \"{}\" at \"{}\"", pattern_, at_);
  }

  int add(const PatternTerm& term) {
    terms_.push_back(term);
    return static_cast<int>(terms_.size()) - 1;
  }

  int add(PatternTerm term, std::initializer_list<int> children) {
    term.children = children;
    return add(term);
  }

  int either(int first, int second) { return add({.kind = Kind::kEither}, {first, second}); }

  int alternatives() {
    const int first = single({});
    return accept('|') ? either(first, alternatives()) : first;
  }

  int named(std::string_view name, int term) {
    return name.empty() ? term : add({.kind = Kind::kNamed, .text = name}, {term});
  }

  const char* part(std::string_view name) const {
    const auto found = std::ranges::find(parts_, name, &PatternPart::name);
    if (found == parts_.end())
      fail(ErrorCode::kEngineFailed, "bad pattern \"{}\": no part is named {}", pattern_, name);
    return found->text;
  }

  int single(std::string_view name) {
    if (accept('(')) {
      const int inner = alternatives();
      expect(')');
      return named(name, inner);
    }
    PatternTerm term{.kind = accept('#') ? Kind::kConstant : accept('$') ? Kind::kScalar : Kind::kLeaf};
    if (accept('~')) term.tolerance = 1e-4;
    if (is_digit(*at_) || *at_ == '-') {
      char* end = nullptr;
      term.kind = Kind::kNumber;
      term.number = std::strtod(at_, &end);
      at_ = end;
      return named(name, add(term));
    }
    const bool is_part = accept('@');
    const char* start = at_;
    while (is_word_char(*at_)) ++at_;
    term.text = {start, at_};
    if (term.text.empty()) expect('a');
    if (is_part) {
      const char* text = part(term.text);
      const bool lists_operators = *at_ == '(' || *at_ == '!' || *at_ == '?';
      if (!lists_operators) return named(name, Parser(text, parts_, terms_).parse());
      term.text = text;
    }
    if (accept('=')) return named(name, single(term.text));
    if (accept(':')) term.output = static_cast<uint8_t>(*at_++ - '0');
    term.shared = accept('!');
    const bool optional = accept('?');
    term.shared |= accept('!');
    if (accept('(')) return node(term, name, optional);
    if (term.text == "_") term.kind = Kind::kAny;
    term.may_be_omitted = optional;
    return named(name, add(term));
  }

  int node(PatternTerm& term, std::string_view name, bool optional) {
    term.kind = Kind::kNode;
    do {
      if (accept('.')) {
        at_ += 2;
        term.more_inputs = true;
      } else {
        term.children.push_back(alternatives());
      }
    } while (accept(','));
    expect(')');
    const int result = named(name, is_triple(term) ? groupings(term) : add(term));
    return optional ? either(result, term.children[0]) : result;
  }

  static bool is_triple(const PatternTerm& term) {
    return term.children.size() == 3 && (term.text == "Mul" || term.text == "Add");
  }

  int groupings(const PatternTerm& term) {
    const std::vector<int>& operands = term.children;
    int result = 0;
    for (size_t outer = 0; outer < 3; ++outer) {
      const int pair = add(term, {operands[outer == 0 ? 1 : 0], operands[outer == 2 ? 1 : 2]});
      const int grouping = add(term, {pair, operands[outer]});
      result = outer == 0 ? grouping : either(grouping, result);
    }
    return result;
  }

  const char* pattern_;
  const char* at_;
  std::span<const PatternPart> parts_;
  std::vector<PatternTerm>& terms_;
};

}  // namespace

int parse_pattern(const char* pattern, std::span<const PatternPart> parts, std::vector<PatternTerm>& terms) {
  return Parser(pattern, parts, terms).parse();
}

}  // namespace weft
