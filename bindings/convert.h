#pragma once

#include <emscripten/val.h>

#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/value.h"

// JavaScript's strings, arrays and objects as C++ values, and back.
//
// Embind's own std::string and value_object allocate before a function is entered and after it has returned, where no
// guard can catch a failure, and its strings do not check malloc. So these cross as a `val`, which takes none of the
// engine's heap, and are converted here, inside the guard.
namespace weft::bindings {

using emscripten::val;

inline double address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// These two throw kInvalidInput for a value of another type. A Uint8Array counts as a string of its bytes.
double number_from_js(const val& number);
std::string text_from_js(const val& text);
uint32_t length_of(const val& list);

template <class T, template <class...> class Template>
inline constexpr bool kIsA = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIsA<Template<Args...>, Template> = true;

template <class T>
T from_js(const val& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value.isTrue();
  } else if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(number_from_js(value));
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(from_js<int32_t>(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return text_from_js(value);
  } else if constexpr (kIsA<T, std::optional>) {
    return value.isNull() || value.isUndefined() ? T() : T(from_js<typename T::value_type>(value));
  } else if constexpr (kIsA<T, std::vector>) {
    T list;
    for (uint32_t i = 0, length = length_of(value); i < length; ++i) {
      list.push_back(from_js<typename T::value_type>(value[i]));
    }
    return list;
  } else {
    return T(value);
  }
}

using Names = std::vector<std::string>;
using Ids = std::vector<int32_t>;

// An object from JavaScript. web/engine/records.ts declares the fields of each.
class Fields {
 public:
  explicit Fields(val object) : object_(std::move(object)) {}

  template <class T>
  T get(const char* name) const {
    return from_js<T>(field(name));
  }
  template <class T>
  std::optional<T> find(const char* name) const {
    return get<std::optional<T>>(name);
  }

 private:
  val field(const char* name) const;

  val object_;
};

// Any bytes: what is not UTF-8 becomes U+FFFD. It needs none of the engine's heap.
val text_to_js(std::string_view text);
// As JSON.parse reads it. Types and attributes cross as the JSON format spells them.
val json_to_js(std::string_view json);

inline val to_js(val value) { return value; }
// Only the engine has names and types: bridge.cpp defines these.
val to_js(std::string_view name);
inline val to_js(const char* name) { return to_js(std::string_view(name)); }
val to_js(const ValueType& type);

template <class T>
  requires std::is_arithmetic_v<T>
val to_js(T number) {
  // Embind would make a bigint of 64 bits.
  return val(static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, double>>(number));
}

// An object for JavaScript. The setters chain: `Record().set("name", port.name).set("value", port.value)`.
class Record {
 public:
  template <class T>
  Record& set(const char* name, const T& value) {
    return set_field(name, to_js(value));
  }
  operator val() const { return object_; }

 private:
  Record& set_field(const char* name, const val& value);

  val object_ = val::object();
};

void append(val& list, const val& item);

// An array of `describe(item)` for each item.
template <std::ranges::range Range, class Describe = std::identity>
val list_to_js(const Range& items, Describe describe = {}) {
  val list = val::array();
  for (const auto& item : items) append(list, to_js(describe(item)));
  return list;
}

}  // namespace weft::bindings
