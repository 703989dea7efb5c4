#pragma once

#include <emscripten/bind.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "convert.h"
#include "core/value.h"

// What all bound functions share; web/engine/native.ts is the other side. JavaScript holds objects by number, passes
// tensors through a stack, and everything else as arguments and named fields.
namespace weft::bindings {

using Handle = int32_t;

// A fixed place in the heap that both sides read and write without a call. Every field is a double, so that sizes and
// addresses above 2 GiB need no care.
struct Mailbox {
  double failed;  // The last call threw; lastFailure() says what.
  double kind;    // This and the rest describe the value last popped, or the tensor about to be pushed.
  double dtype;
  double address;
  double bytes;
  double rank;
  double dims[kMaxRank];
};

extern Mailbox mailbox;

inline double address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Values on their way in or out, the next one last.
std::vector<Value>& value_stack();
// Takes the last `count`, in the order in which they were pushed.
std::vector<Value> take_values(size_t count);
Tensor take_tensor();
// Pushes them so that they pop in order.
void give_values(std::span<Value> values);

// Objects by number. A number is never given out twice, so a stale one is an error and not another object.
Handle add_object(std::shared_ptr<void> object, const void* type);
const std::shared_ptr<void>& find_object(Handle handle, const void* type);
void release_object(Handle handle);

template <class T>
inline char type_tag = 0;

template <class T>
Handle add(std::shared_ptr<T> object) {
  return add_object(std::move(object), &type_tag<T>);
}

template <class T>
T& get(Handle handle) {
  return *static_cast<T*>(find_object(handle, &type_tag<T>).get());
}

template <class T>
std::shared_ptr<T> share(Handle handle) {
  return std::static_pointer_cast<T>(find_object(handle, &type_tag<T>));
}

// Records the exception in flight, and empties the stack.
void record_failure() noexcept;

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
