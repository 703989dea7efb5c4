#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace weft {

inline constexpr uint32_t kLastCharacter = 0x10ffff;

// A class of a regular expression.
class CharacterSet {
 public:
  CharacterSet() = default;
  CharacterSet(uint32_t first, uint32_t last) : bounds_{first, last + 1} {}

  // These are empty for a name that they do not know.
  static std::optional<CharacterSet> ascii(std::string_view name);    // "alpha", as in [[:alpha:]].
  static std::optional<CharacterSet> unicode(std::string_view name);  // "L", "Lu" or "Greek", as in \p{Greek}.

  bool contains(uint32_t character) const;
  size_t range_count() const { return bounds_.size() / 2; }

  void add(const CharacterSet& other);
  // Adds each character that differs from a member only in case.
  void add_other_cases();
  void invert();

 private:
  // In ascending order: where each range starts, and where it has ended.
  std::vector<uint32_t> bounds_;
};

}  // namespace weft
