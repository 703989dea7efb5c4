#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/dtype.h"
#include "core/shape.h"

// What the operators on text share. Text is UTF-8, and a character is a code point.
namespace weft {

inline constexpr TypeSet kStrings = types(DType::kString);

// Room for a tensor's strings while they are being made.
std::vector<std::string> blank_strings(const Shape& shape);

// Takes the first character off `text`, which is not empty. Rejects what is not UTF-8.
uint32_t take_character(std::string_view& text);
void append_character(std::string& text, uint32_t code);
std::vector<uint32_t> characters_of(std::string_view text);

}  // namespace weft
