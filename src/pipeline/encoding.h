#pragma once

#include <string>
#include <string_view>

namespace weft::pipeline {

// A caller who read UTF-16 as UTF-8 has lost the mark to two replacement characters, but ASCII is unharmed.
inline constexpr std::string_view kLostMark = "\xef\xbf\xbd\xef\xbf\xbd";

// A text file as UTF-8 without a byte order mark. UTF-16 is known by its mark, or by a zero in its first character.
std::string decode_text(std::string_view bytes);

}  // namespace weft::pipeline
