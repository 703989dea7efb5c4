#include "partition/encoding.h"

#include <algorithm>
#include <cstdint>

#include "core/error.h"

namespace weft::partition {
namespace {

void append_utf8(std::string& out, uint32_t code) {
  static constexpr uint8_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  out += static_cast<char>(kLeads[trailing] | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
}

std::string decode_utf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) fail(ErrorCode::kInvalidInput, "the text is UTF-16, and ends within a character");
  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at + big_endian]) | (static_cast<uint8_t>(bytes[at + !big_endian]) << 8);
  };
  std::string out;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if ((code & 0xfc00) == 0xd800 && at + 2 < bytes.size() && (unit(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at) & 0x3ff);
    }
    append_utf8(out, (code & ~0x7ffU) == 0xd800 ? 0xfffd : code);
  }
  return out;
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  // A caller who read UTF-16 as UTF-8 has lost the mark to two replacement characters, but ASCII is unharmed.
  constexpr std::string_view kLostMark = "\xef\xbf\xbd\xef\xbf\xbd";
  if (bytes.starts_with(kLostMark)) {
    const std::string_view rest = bytes.substr(kLostMark.size());
    if (std::all_of(rest.begin(), rest.end(), [](char c) { return static_cast<uint8_t>(c) < 0x80; })) bytes = rest;
  }
  const bool big_endian = bytes.starts_with("\xfe\xff") || bytes.starts_with('\0');
  const bool is_utf16 = big_endian || bytes.starts_with("\xff\xfe") || (bytes.size() > 1 && bytes[1] == '\0');
  std::string text = is_utf16 ? decode_utf16(bytes, big_endian) : std::string(bytes);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

}  // namespace weft::partition
