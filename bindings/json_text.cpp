#include "json_text.h"

#include "formats/json/document.h"

namespace weft::bindings {

std::string json_name(std::string_view name) {
  std::string out;
  try {
    append_json_string(out, name);
  } catch (const Error&) {
    std::string plain(name);
    for (char& c : plain) c = static_cast<uint8_t>(c) < 0x80 ? c : '?';
    out.clear();
    append_json_string(out, plain);
  }
  return out;
}

std::string json_real(double value) {
  std::string text;
  append_json_real(text, value);
  return text;
}

void append_item(std::string& open, std::string_view item) {
  if (open.size() > 1) open += ',';
  open += item;
}

}  // namespace weft::bindings
