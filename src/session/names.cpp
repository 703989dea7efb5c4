#include "session/names.h"

#include <algorithm>

#include "formats/json/document.h"

namespace weft {

std::string readable_name(std::string_view name) {
  const auto is_wide = [](char c) { return static_cast<uint8_t>(c) >= 0x80; };
  std::string readable(name);
  if (std::ranges::none_of(name, is_wide)) return readable;
  try {
    std::string json;
    append_json_string(json, name);
  } catch (const Error&) {
    std::ranges::replace_if(readable, is_wide, '?');
  }
  return readable;
}

}  // namespace weft
