#include "ops/text/character_set.h"

#include <algorithm>
#include <bitset>
#include <cwctype>

namespace weft {
namespace {

using namespace std::string_view_literals;

struct AsciiClass {
  std::string_view name;
  std::string_view ranges;  // The first and the last character of each.
};

constexpr AsciiClass kAsciiClasses[] = {
    {"alnum", "09AZaz"}, {"alpha", "AZaz"}, {"ascii", "\0\x7f"sv}, {"blank", "\t\t  "},  {"cntrl", "\0\x1f\x7f\x7f"sv},
    {"digit", "09"},     {"graph", "!~"},   {"lower", "az"},       {"print", " ~"},      {"punct", "!/:@[`{~"},
    {"space", "\t\r  "}, {"upper", "AZ"},   {"word", "09AZ__az"},  {"xdigit", "09AFaf"},
};

struct UnicodeClass {
  std::string_view name;
  std::string_view runs;  // The lengths of the runs outside the class and inside it, in turn, as varints.
};

#include "unicode_classes.h"

std::vector<uint32_t> bounds_of(const UnicodeClass& unicode_class) {
  std::vector<uint32_t> bounds;
  uint32_t position = 0, shift = 0;
  for (const char byte : unicode_class.runs) {
    position += (static_cast<uint32_t>(byte) & 0x7f) << shift;
    const bool continues = (byte & 0x80) != 0;
    shift = continues ? shift + 7 : 0;
    if (!continues) bounds.push_back(position);
  }
  return bounds;
}

constexpr uint32_t kEndOfCasedPlanes = 0x20000;

struct CasedCharacter {
  uint32_t character;
  uint32_t folded;  // The same for all its cases. It is found through the capital, so that 'ς' and 'σ' fold alike.
};

// In ascending order.
std::vector<CasedCharacter> find_cased_characters() {
  // These are 'i' and 'I' only in Turkic languages.
  constexpr uint32_t kDottedCapitalI = 0x130, kDotlessI = 0x131;
  std::vector<CasedCharacter> cased;
  for (uint32_t character = 0; character < kEndOfCasedPlanes; ++character) {
    if (character == kDottedCapitalI || character == kDotlessI) continue;
    const auto capital = static_cast<uint32_t>(std::towupper(character));
    const auto folded = static_cast<uint32_t>(std::towlower(capital));
    if (capital != folded) cased.push_back({character, folded});
  }
  return cased;
}

}  // namespace

std::optional<CharacterSet> CharacterSet::ascii(std::string_view name) {
  for (const auto& [own_name, ranges] : kAsciiClasses) {
    if (own_name != name) continue;
    CharacterSet set;
    for (size_t i = 0; i < ranges.size(); i += 2) set.add(CharacterSet(ranges[i], ranges[i + 1]));
    return set;
  }
  return {};
}

std::optional<CharacterSet> CharacterSet::unicode(std::string_view name) {
  if (name == "Any") return CharacterSet(0, kLastCharacter);
  if (name == "Cs") return CharacterSet(0xd800, 0xdfff);
  CharacterSet set;
  for (const UnicodeClass& row : kUnicodeClasses) {
    // A category has two letters, and the first alone names its whole group.
    if (row.name != name && (row.name.size() != 2 || row.name.substr(0, 1) != name)) continue;
    CharacterSet part;
    part.bounds_ = bounds_of(row);
    set.add(part);
  }
  if (set.bounds_.empty()) return {};
  return set;
}

bool CharacterSet::contains(uint32_t character) const {
  return (std::upper_bound(bounds_.begin(), bounds_.end(), character) - bounds_.begin()) % 2 == 1;
}

void CharacterSet::add(const CharacterSet& other) {
  std::vector<uint32_t> merged;
  merged.reserve(bounds_.size() + other.bounds_.size());
  const uint32_t *mine = bounds_.data(), *const my_end = mine + bounds_.size();
  const uint32_t *theirs = other.bounds_.data(), *const their_end = theirs + other.bounds_.size();
  while (mine != my_end || theirs != their_end) {
    const uint32_t*& range = theirs == their_end || (mine != my_end && *mine < *theirs) ? mine : theirs;
    if (merged.empty() || range[0] > merged.back()) {
      merged.push_back(range[0]);
      merged.push_back(range[1]);
    } else {
      merged.back() = std::max(merged.back(), range[1]);
    }
    range += 2;
  }
  bounds_ = std::move(merged);
}

void CharacterSet::add_other_cases() {
  static const std::vector<CasedCharacter> cased = find_cased_characters();
  std::bitset<kEndOfCasedPlanes> has_folded;
  for (size_t i = 0; i < bounds_.size(); i += 2) {
    auto member = std::ranges::lower_bound(cased, bounds_[i], {}, &CasedCharacter::character);
    for (; member != cased.end() && member->character < bounds_[i + 1]; ++member) has_folded[member->folded] = true;
  }
  CharacterSet all_cases;
  for (const auto& [character, folded] : cased) {
    if (!has_folded[folded]) continue;
    all_cases.bounds_.push_back(character);
    all_cases.bounds_.push_back(character + 1);
  }
  add(all_cases);
}

void CharacterSet::invert() {
  std::vector<uint32_t> gaps;
  uint32_t start = 0;
  for (size_t i = 0; i <= bounds_.size(); i += 2) {
    const uint32_t end = i < bounds_.size() ? bounds_[i] : kLastCharacter + 1;
    if (start < end) {
      gaps.push_back(start);
      gaps.push_back(end);
    }
    if (i < bounds_.size()) start = bounds_[i + 1];
  }
  bounds_ = std::move(gaps);
}

}  // namespace weft
