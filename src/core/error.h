#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace weft {

enum class ErrorCode : uint8_t {
  kInvalidModel,
  kUnsupported,
  kInvalidInput,
  kOperatorFailed,
  kLimit,
  kOutOfMemory,
  kIo,
  kDisposed,
  kEngineFailed,
  kAborted,
};

// The name by which JavaScript knows the code.
std::string_view error_code_name(ErrorCode code);

class Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message) : code(code), message(std::move(message)) {}
  const char* what() const noexcept override { return message.c_str(); }

  ErrorCode code;
  std::string message;
  std::string node;  // The node at fault, if one is.
};

// One argument of format(). It is type-erased so that a call site costs a few stores, where std::format would cost
// a hundred kilobytes. Any type with an `append_to(std::string&, const T&)` can be printed.
class FormatArg {
 public:
  template <std::integral T>
  FormatArg(T value) : append_(append_integer), integer_(static_cast<int64_t>(value)) {}
  FormatArg(double value) : append_(append_real), real_(value) {}
  FormatArg(const char* text) : append_(append_c_string), object_(text) {}
  template <class T>
    requires(!std::is_arithmetic_v<T> && !std::is_convertible_v<const T&, const char*>)
  FormatArg(const T& value) : append_(append_object<T>), object_(&value) {}

  void append(std::string& out) const { append_(out, *this); }

 private:
  static void append_integer(std::string& out, const FormatArg& arg);
  static void append_real(std::string& out, const FormatArg& arg);
  static void append_c_string(std::string& out, const FormatArg& arg);
  static void append_list(std::string& out, std::span<const int64_t> list);

  template <class T>
  static void append_object(std::string& out, const FormatArg& arg) {
    const T& value = *static_cast<const T*>(arg.object_);
    if constexpr (requires { append_to(out, value); }) {
      append_to(out, value);
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      out += value;
    } else {
      append_list(out, value);
    }
  }

  void (*append_)(std::string&, const FormatArg&);
  union {
    int64_t integer_;
    double real_;
    const void* object_;
  };
};

std::string format_args(const char* pattern, std::initializer_list<FormatArg> args);
[[noreturn]] void fail_args(ErrorCode code, const char* pattern, std::initializer_list<FormatArg> args);

// Replaces each "{}" by the next argument: numbers, strings, integer lists, DType, Shape, ValueType.
template <class... Args>
[[gnu::always_inline]] inline std::string format(const char* pattern, const Args&... args) {
  return format_args(pattern, {FormatArg(args)...});
}

template <class... Args>
[[noreturn, gnu::always_inline]] inline void fail(ErrorCode code, const char* pattern, const Args&... args) {
  fail_args(code, pattern, {FormatArg(args)...});
}

}  // namespace weft
