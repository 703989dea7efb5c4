#include "convert.h"

#include <new>

#include "core/error.h"
#include "guard.h"

namespace weft::bindings {
namespace {

// The functions of a TextCodec; see web/engine/text.ts.
struct TextCodec {
  val encode, copy, decode;
};

TextCodec& codec() {
  static TextCodec codec;
  return codec;
}

void set_text_codec(const Fields& host) {
  codec() = {.encode = host.get<val>("encode"), .copy = host.get<val>("copy"), .decode = host.get<val>("decode")};
}

}  // namespace

double number_from_js(const val& number) {
  if (!number.isNumber()) fail(ErrorCode::kInvalidInput, "expected a number, got {}", text_from_js(number.typeOf()));
  return number.as<double>();
}

std::string text_from_js(const val& text) {
  if (!text.isString() && !val::global("ArrayBuffer").call<bool>("isView", text)) {
    fail(ErrorCode::kInvalidInput, "expected a string, got {}", text_from_js(text.typeOf()));
  }
  const val bytes = text.isString() ? codec().encode(text) : text;
  if (bytes.isUndefined()) throw std::bad_alloc();
  std::string copy(length_of(bytes), '\0');
  codec().copy(bytes, address_of(copy.data()));
  return copy;
}

uint32_t length_of(const val& list) { return from_js<uint32_t>(list["length"]); }

val Fields::field(const char* name) const { return object_[name]; }

val text_to_js(std::string_view text) {
  val decoded = codec().decode(address_of(text.data()), static_cast<double>(text.size()));
  if (decoded.isUndefined()) throw std::bad_alloc();
  return decoded;
}

val json_to_js(std::string_view json) { return val::global("JSON").call<val>("parse", text_to_js(json)); }

Record& Record::set_field(const char* name, const val& value) {
  object_.set(name, value);
  return *this;
}

void append(val& list, const val& item) { list.call<void>("push", item); }

EMSCRIPTEN_BINDINGS(convert) { bind<set_text_codec>("setTextCodec"); }

}  // namespace weft::bindings
