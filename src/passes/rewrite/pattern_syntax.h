#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

// The parsed form of the patterns that pattern.h describes.
namespace weft {

// What `@name` stands for in a pattern: another pattern, or a list of operators.
struct PatternPart {
  std::string_view name;
  const char* text;
};

struct PatternTerm {
  enum class Kind : uint8_t { kAny, kLeaf, kConstant, kScalar, kNumber, kNode, kNamed, kEither };

  Kind kind = Kind::kAny;
  bool may_be_omitted = false;
  bool more_inputs = false;
  bool shared = false;
  uint8_t output = 0;
  std::string_view text;  // A name, or operators separated by '/'.
  double number = 0;
  double tolerance = 0;
  std::vector<int> children;
};

// Appends the pattern's terms, and returns the index of the outermost.
int parse_pattern(const char* pattern, std::span<const PatternPart> parts, std::vector<PatternTerm>& terms);

}  // namespace weft
