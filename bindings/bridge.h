#pragma once

#include <emscripten/bind.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/value.h"

// What all bound functions share; web/engine/native.ts is the other side. JavaScript holds objects by number, passes
// tensors through a stack, and everything else as JSON.
namespace weft::bindings {

// A fixed place in the heap that both sides read and write without a call. Every field is a double, so that sizes and
// addresses above 2 GiB need no care.
struct Mailbox {
  double failed;  // The last call threw; errorField() says what.
  double kind;    // This and the rest describe the value last popped, or the tensor about to be pushed.
  double dtype;
  double address;
  double bytes;
  double rank;
  double dims[kMaxRank];
};

extern Mailbox mailbox;

// Values on their way in or out, the next one last.
std::vector<Value>& value_stack();
// Takes the last `count`, in the order in which they were pushed.
std::vector<Value> take_values(size_t count);
// Pushes them so that they pop in order.
void give_values(std::span<Value> values);

// Objects by number. A number is never given out twice, so a stale one is an error and not another object.
int32_t add_object(std::shared_ptr<void> object, const void* type);
const std::shared_ptr<void>& find_object(int32_t handle, const void* type);
void release_object(int32_t handle);

template <class T>
inline char type_tag = 0;

template <class T>
int32_t add(std::shared_ptr<T> object) {
  return add_object(std::move(object), &type_tag<T>);
}

template <class T>
T& get(int32_t handle) {
  return *static_cast<T*>(find_object(handle, &type_tag<T>).get());
}

template <class T>
std::shared_ptr<T> share(int32_t handle) {
  return std::static_pointer_cast<T>(find_object(handle, &type_tag<T>));
}

// Records the exception in flight, and empties the stack.
void record_failure() noexcept;

// A string in the form in which it crosses. Embind would convert a std::string outside the guard below, and would not
// check its allocation. Null reads as an empty string.
struct Text {
  using Wire = emscripten::internal::BindingType<std::string>::WireType;
  Text(Wire wire = nullptr) : wire(wire) {}
  // JavaScript frees the copy.
  Text(const std::string& text);
  operator std::string() const;
  Wire wire;
};

template <class T>
using Crossing = std::conditional_t<std::is_same_v<std::remove_cvref_t<T>, std::string>, Text, T>;

// No exception may leave for JavaScript: that would skip the restoring of the stack pointer.
template <auto Function>
struct Guarded;

template <class Result, class... Args, Result (*Function)(Args...)>
struct Guarded<Function> {
  static Crossing<Result> call(Crossing<Args>... args) noexcept {
    try {
      return Function(std::move(args)...);
    } catch (...) {
      record_failure();
      return Crossing<Result>();
    }
  }
};

template <auto Function>
void bind(const char* name) {
  emscripten::function(name, &Guarded<Function>::call);
}

}  // namespace weft::bindings

template <>
struct emscripten::internal::TypeID<weft::bindings::Text> : TypeID<std::string> {};

template <>
struct emscripten::internal::BindingType<weft::bindings::Text> {
  using WireType = weft::bindings::Text::Wire;
  static WireType toWireType(weft::bindings::Text text, rvp::default_tag /*policy*/) { return text.wire; }
  static weft::bindings::Text fromWireType(WireType wire) { return wire; }
};
