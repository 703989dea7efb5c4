#include "formats/json/document.h"

#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <iterator>
#include <limits>
#include <map>
#include <utility>

#define JSON_NO_IO
#include <nlohmann/json.hpp>

#include "core/limits.h"
#include "ops/op.h"

namespace weft {
namespace {

using Kind = Json::Kind;

// Each subgraph is an object in the attributes of a node in a list.
constexpr size_t kDeepest = 4 * kMaxNesting + kMaxRank + 8;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kExactInteger = int64_t{1} << 53;

constexpr struct {
  std::string_view word;
  double value;
} kSpecials[] = {{"NaN", std::numeric_limits<double>::quiet_NaN()}, {"Infinity", kInfinity}, {"-Infinity", -kInfinity}};

[[noreturn]] void fail_at(int32_t line, std::string_view problem) {
  // The settings of a binary file have no lines.
  fail(ErrorCode::kInvalidModel, "{}{}", line > 0 ? format("line {}: ", line) : "", problem);
}

// Reads the text for the parser and notes the line of its last token. The parser has no place for a bare NaN or
// Infinity, so it is shown a 0, and the number that was meant is noted too.
struct Reading {
  std::string_view rest;
  int32_t line = 1;
  int32_t token_line = 1;
  const double* special = nullptr;
  char closer = 0;  // What ends the string or comment that the text is in: '"', '\n' or '*'.
  bool escaped = false;

  // The parser asks for each character once, so none is read ahead of it.
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    char operator*() const { return static_cast<char>(reading->next()); }
    Iterator& operator++() { return *this; }
    // Only ever compared with the end.
    bool operator==(const Iterator& /*end*/) const { return reading->rest.empty(); }

    Reading* reading;
  };

  int next() {
    for (const auto& [word, value] : kSpecials) {
      if (closer != 0 || rest[0] != word[0] || !rest.starts_with(word)) continue;
      rest.remove_prefix(word.size());
      special = &value;
      token_line = line;
      return '0';
    }
    const char c = rest[0];
    if (!std::exchange(escaped, false)) {
      if (closer == 0) {
        closer = c == '"' ? '"' : rest.starts_with("//") ? '\n' : rest.starts_with("/*") ? '*' : '\0';
        escaped = closer == '*';
      } else if (closer == '*' ? rest.starts_with("*/") : c == closer) {
        escaped = std::exchange(closer, '\0') == '*';
      } else {
        escaped = closer == '"' && c == '\\';
      }
    }
    rest.remove_prefix(1);
    const auto code = static_cast<unsigned char>(c);
    if (code > ' ') token_line = line;
    if (c == '\n') ++line;
    // The parser would take a zero byte for the end of the text.
    return code == 0 ? 1 : code;
  }
};

// nlohmann/json's SAX interface.
class TreeBuilder {
 public:
  explicit TreeBuilder(Reading& reading) : reading_(reading) {}
  Json root;

  bool null() { return add(Kind::kNull, 0); }
  bool boolean(bool value) { return add(Kind::kBool, value ? 1 : 0); }
  bool number_integer(int64_t value) { return add(Kind::kInt, value); }
  bool number_unsigned(uint64_t value) {
    if (reading_.special != nullptr && value == 0) return number_float(*std::exchange(reading_.special, nullptr), {});
    return add(value >> 63 != 0 ? Kind::kUint : Kind::kInt, static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& /*text*/) {
    add(Kind::kReal, 0);
    last_->real = value;
    return true;
  }
  bool string(std::string& value) {
    add(Kind::kString, 0);
    last_->text = value;
    return true;
  }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return open(Kind::kObject); }
  bool start_array(size_t /*size*/) { return open(Kind::kArray); }
  bool key(std::string& name) {
    key_ = name;
    return true;
  }
  bool end_object() { return end_array(); }
  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception& error) const {
    // The library's text starts with its own codes, and may end with all of a long token.
    std::string_view cause = error.what();
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
    const bool truncated =
        reading_.rest.empty() && (cause.contains("end of input;") || cause.contains("missing closing"));
    fail_at(reading_.token_line, weft::format("the JSON is {}: {}", truncated ? "truncated" : "not valid",
                                              cause.substr(0, cause.find("; last read"))));
  }

 private:
  bool add(Kind kind, int64_t integer) {
    if (reading_.special != nullptr) fail_at(reading_.token_line, "NaN or Infinity is part of another number");
    last_ = open_.empty() ? &root : &open_.back()->children.emplace_back();
    last_->kind = kind;
    last_->line = reading_.token_line;
    last_->integer = integer;
    last_->key = std::exchange(key_, {});
    return true;
  }
  bool open(Kind kind) {
    if (open_.size() == kDeepest) fail_at(reading_.token_line, "the JSON is nested too deeply");
    add(kind, 0);
    open_.push_back(last_);
    return true;
  }

  Reading& reading_;
  std::vector<Json*> open_;
  Json* last_ = nullptr;
  std::string key_;
};

// A string of digits as the number that it holds. Anything else keeps its kind.
Json unquoted(const Json& json) {
  const std::string& text = json.text;
  const size_t sign = text.starts_with('-') ? 1 : 0;
  if (text.size() == sign || text.find_first_not_of("0123456789", sign) != std::string::npos) {
    return {.kind = json.kind, .integer = json.kind == Kind::kUint ? json.integer : 0};
  }
  errno = 0;
  const uint64_t magnitude = std::strtoull(text.c_str() + sign, nullptr, 10);
  if (errno != 0 || (sign == 1 && magnitude > uint64_t{1} << 63)) return {};
  return {.kind = sign == 0 && magnitude >> 63 != 0 ? Kind::kUint : Kind::kInt,
          .integer = static_cast<int64_t>(sign == 1 ? 0 - magnitude : magnitude)};
}

// Few digits that read back as the same T. std::to_chars would bring 50 KB of tables, even gzipped.
template <class T>
void append_digits(std::string& out, T value) {
  out += nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, T>(value).dump();
}

}  // namespace

void Json::refuse(std::string_view problem) const {
  fail_at(line, key.empty() ? std::string(problem) : weft::format("\"{}\": {}", key, problem));
}

void Json::expected(const char* what) const {
  static constexpr const char* kNames[] = {"null", "a boolean", "",       "a number past the range of int64",
                                           "",     "",          "a list", "an object"};
  const std::string found = kind == Kind::kString ? weft::format("\"{}\"", text.substr(0, 40))
                            : kind == Kind::kInt  ? weft::format("{}", integer)
                            : kind == Kind::kReal ? weft::format("{}", real)
                                                  : kNames[static_cast<size_t>(kind)];
  refuse(weft::format("expected {}, got {}", what, found));
}

bool Json::as_bool() const {
  if (kind != Kind::kBool && (kind != Kind::kInt || integer >> 1 != 0)) expected("true or false");
  return integer != 0;
}

int64_t Json::as_int() const {
  if (kind == Kind::kInt) return integer;
  if (kind == Kind::kReal && std::abs(real) <= static_cast<double>(kExactInteger) && real == std::floor(real)) {
    return static_cast<int64_t>(real);
  }
  const Json number = unquoted(*this);
  if (number.kind != Kind::kInt) expected("a 64-bit integer");
  return number.integer;
}

uint64_t Json::as_uint() const {
  if (const Json number = unquoted(*this); number.kind == Kind::kUint) return static_cast<uint64_t>(number.integer);
  if (as_int() < 0) expected("an unsigned integer");
  return static_cast<uint64_t>(as_int());
}

double Json::as_real() const {
  if (kind == Kind::kReal) return real;
  if (is_number()) return kind == Kind::kInt ? static_cast<double>(integer) : static_cast<double>(as_uint());
  for (const auto& [word, value] : kSpecials) {
    if (text == word) return value;
  }
  expected("a number");
}

const std::string& Json::as_string() const {
  if (kind != Kind::kString) expected("a string");
  return text;
}

std::span<const Json> Json::items() const {
  if (kind != Kind::kArray) expected("a list");
  return children;
}

std::span<const Json> Json::members() const {
  if (kind != Kind::kObject) expected("an object");
  return children;
}

const Json* Json::find(std::string_view name) const {
  const Json* found = nullptr;
  for (const Json& member : members()) {
    if (member.key != name) continue;
    if (found != nullptr) member.refuse("the key appears twice");
    found = &member;
  }
  return found == nullptr || found->kind == Kind::kNull ? nullptr : found;
}

const Json& Json::at(std::string_view name) const {
  const Json* member = find(name);
  if (member == nullptr) refuse(weft::format("\"{}\" is missing", name));
  return *member;
}

std::string Json::string_at(std::string_view name) const {
  const Json* member = find(name);
  return member == nullptr ? std::string() : member->as_string();
}

std::span<const Json> Json::items_at(std::string_view name) const {
  const Json* member = find(name);
  return member == nullptr ? std::span<const Json>() : member->items();
}

void Json::allow_keys(std::string_view keys) const {
  for (const Json& member : members()) {
    if (find_word(keys, member.key) < 0) member.refuse(weft::format("unknown key; expected one of: {}", keys));
  }
}

Json parse_json(std::string_view text) {
  Reading reading{text};
  TreeBuilder builder(reading);
  constexpr bool kAllowComments = true;
  constexpr bool kMustEnd = true;
  const Reading::Iterator characters = {&reading};
  nlohmann::json::sax_parse(characters, characters, &builder, nlohmann::json::input_format_t::json, kMustEnd,
                            kAllowComments);
  return std::move(builder.root);
}

void append_json_text(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\' || code < ' ') out += '\\';
    if (code >= ' ' || c == '\n') {
      out += c == '\n' ? 'n' : c;
    } else {
      out += code < 16 ? "u000" : "u001";
      out += "0123456789abcdef"[code & 15];
    }
  }
  out += '"';
}

void append_json_string(std::string& out, std::string_view text) {
  const size_t start = out.size();
  const bool is_ascii = std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80; });
  append_json_text(out, text);
  try {
    if (!is_ascii) parse_json(std::string_view(out).substr(start));
  } catch (const Error&) {
    fail(ErrorCode::kUnsupported, "JSON cannot hold the string \"{}\", which is not UTF-8", text.substr(0, 40));
  }
}

void append_json_int(std::string& out, int64_t value) {
  out += weft::format(value >= -kExactInteger && value <= kExactInteger ? "{}" : "\"{}\"", value);
}

void append_json_real(std::string& out, double value) {
  if (std::isfinite(value)) return append_digits(out, value);
  append_json_string(out, kSpecials[std::isnan(value) ? 0 : value > 0 ? 1 : 2].word);
}

void append_json_real(std::string& out, float value) {
  const size_t start = out.size();
  if (std::isfinite(value)) {
    append_digits(out, value);
    // Readers go through a double, and rounding twice can land on the next float.
    if (static_cast<float>(std::strtod(out.c_str() + start, nullptr)) == value) return;
  }
  out.resize(start);
  append_json_real(out, static_cast<double>(value));
}

}  // namespace weft
