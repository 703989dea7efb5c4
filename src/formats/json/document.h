#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

// JSON text. document.cpp is the one file that instantiates nlohmann/json, to parse and to print numbers. The
// library's own tree is not used for documents, since it knows no line numbers.
namespace weft {

// A parsed value. Each accessor throws kInvalidModel, with the line and the key, for a value of another kind.
struct Json {
  enum class Kind : uint8_t { kNull, kBool, kInt, kUint, kReal, kString, kArray, kObject };

  Kind kind = Kind::kNull;
  int32_t line = 0;
  union {
    int64_t integer = 0;  // kUint, which is past the range of int64, wraps.
    double real;
  };
  std::string key;  // Of a member of an object.
  std::string text;
  std::vector<Json> children;

  bool is_number() const { return kind >= Kind::kInt && kind <= Kind::kReal; }
  bool as_bool() const;
  // Also from a whole real, and from a string of digits, which is how JavaScript keeps 64 bits.
  int64_t as_int() const;
  uint64_t as_uint() const;
  // Also from "NaN", "Infinity" and "-Infinity".
  double as_real() const;
  const std::string& as_string() const;
  std::span<const Json> items() const;
  std::span<const Json> members() const;

  // Null if the object has no such member, or has it as null.
  const Json* find(std::string_view name) const;
  const Json& at(std::string_view name) const;
  // Empty if there is no such member.
  std::string string_at(std::string_view name) const;
  std::span<const Json> items_at(std::string_view name) const;
  // Refuses any other key than these space-separated ones, so that a misspelling is not ignored.
  void allow_keys(std::string_view keys) const;

  [[noreturn]] void refuse(std::string_view problem) const;
  [[noreturn]] void expected(const char* what) const;
};

// Takes UTF-8, with or without a byte order mark; comments; and NaN and Infinity as Python writes them.
// Throws kInvalidModel with the line and the cause.
Json parse_json(std::string_view text);

// Throws kUnsupported unless `text` is UTF-8.
void append_json_string(std::string& out, std::string_view text);
// The same for any bytes, which whoever decodes the text must bear with.
void append_json_text(std::string& out, std::string_view text);
// Beyond 2^53, as a string.
void append_json_int(std::string& out, int64_t value);
// Few digits that read back as the same number, with a point or an exponent. NaN and infinities are strings.
void append_json_real(std::string& out, double value);
void append_json_real(std::string& out, float value);

}  // namespace weft
