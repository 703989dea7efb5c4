#pragma once

#include <emscripten/bind.h>

#include <type_traits>

#include "convert.h"
#include "core/error.h"

// How the engine and the planner bind a function, and report its failure.
namespace weft::bindings {

// Keeps the exception in flight for JavaScript to ask for. The engine and the planner each define it.
void record_failure() noexcept;
// The exception in flight. For a full heap its message is empty, and JavaScript words it.
Error error_in_flight() noexcept;
// A Failure of web/engine/records.ts.
val describe_error(const Error& error);

// Numbers cross as they are, and all else as a `val`; convert.h says why.
template <class T>
using Crossing = std::conditional_t<std::is_arithmetic_v<T> || std::is_void_v<T>, T, val>;

template <class T>
T argument(const Crossing<T>& given) {
  if constexpr (std::is_arithmetic_v<T>) {
    return given;
  } else {
    return from_js<T>(given);
  }
}

// No exception may leave for JavaScript: that would skip the restoring of the stack pointer.
template <auto Function>
struct Guarded;

template <class Result, class... Args, Result (*Function)(Args...)>
struct Guarded<Function> {
  static_assert(std::is_same_v<Result, Crossing<Result>>, "convert the result inside the guard, with to_js");

  static Result call(Crossing<std::remove_cvref_t<Args>>... args) noexcept {
    try {
      return Function(argument<std::remove_cvref_t<Args>>(args)...);
    } catch (...) {
      record_failure();
      return Result();
    }
  }
};

template <auto Function>
void bind(const char* name) {
  emscripten::function(name, &Guarded<Function>::call);
}

}  // namespace weft::bindings
