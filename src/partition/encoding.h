#pragma once

#include <string>
#include <string_view>

namespace weft::partition {

// A text file as UTF-8 without a byte order mark. UTF-16 is known by its mark, or by a zero in its first character.
std::string decode_text(std::string_view bytes);

}  // namespace weft::partition
