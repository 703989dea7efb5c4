#include "ops/text/text.h"

#include <algorithm>
#include <bit>

#include "ops/context.h"

namespace weft {

std::vector<std::string> blank_strings(const Shape& shape) {
  if (shape.product() > kMaxTensorBytes / 32) fail(ErrorCode::kLimit, "{} is too many strings", shape);
  return std::vector<std::string>(shape.count());
}

uint32_t take_character(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto ones = static_cast<size_t>(std::countl_one(lead));
  const size_t length = std::max<size_t>(ones, 1);
  bool valid = ones != 1 && ones <= 4 && length <= text.size();
  uint32_t code = lead & (0xffU >> ones);
  for (size_t i = 1; valid && i < length; ++i) {
    valid = (text[i] & 0xc0) == 0x80;
    code = code << 6 | (text[i] & 0x3f);
  }
  if (!valid) reject("a string is not valid UTF-8");
  text.remove_prefix(length);
  return code;
}

void append_character(std::string& text, uint32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(more == 0 ? code : 0xff80U >> more | code >> 6 * more);
  for (int i = more; i-- > 0;) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

std::vector<uint32_t> characters_of(std::string_view text) {
  std::vector<uint32_t> characters;
  characters.reserve(text.size());
  while (!text.empty()) characters.push_back(take_character(text));
  return characters;
}

}  // namespace weft
