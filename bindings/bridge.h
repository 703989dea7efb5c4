#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/value.h"
#include "guard.h"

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

// Of the tensor about to be pushed.
DType mailbox_dtype();
Shape mailbox_shape();

// Values on their way in or out, the next one last.
std::vector<Value>& value_stack();
// Keeps the value last popped alive while JavaScript copies from it.
Value& popped();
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

}  // namespace weft::bindings
