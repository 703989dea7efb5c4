#include <algorithm>

#include "bridge.h"
#include "core/convert.h"
#include "core/error.h"

// The stack through which tensors, sequences and maps cross the boundary.
namespace weft::bindings {
namespace {

Value& top() {
  if (value_stack().empty()) fail(ErrorCode::kEngineFailed, "the value stack is empty");
  return value_stack().back();
}

// Returns where JavaScript must write the elements.
double push_tensor() {
  const PoolScope pooled;
  value_stack().emplace_back(Tensor(mailbox_dtype(), mailbox_shape()));
  return reinterpret_cast<uintptr_t>(top().tensor().data());
}

// For bool and the types narrower than a byte, once their elements are written.
void unpack_top() { unpack_elements_in_place(top().tensor()); }

std::vector<std::string>& pending_strings() {
  static std::vector<std::string> strings;
  return strings;
}

void add_string(std::string text) { pending_strings().push_back(std::move(text)); }

void push_strings() {
  const std::vector<std::string> strings = std::exchange(pending_strings(), {});
  value_stack().emplace_back(Tensor::from_strings(mailbox_shape(), strings));
}

void push_none() { value_stack().emplace_back(); }

void push_sequence(int count) {
  std::vector<Value> items = take_values(count);
  const DType dtype = items.empty() ? DType::kUnknown : items[0].type().dtype;
  value_stack().push_back(Value::sequence(dtype, std::move(items)));
}

void push_map() {
  std::vector<Value> pair = take_values(2);
  value_stack().push_back(Value::map(pair[0].tensor(), pair[1].tensor()));
}

void describe_type(const Tensor& tensor) {
  mailbox.dtype = static_cast<double>(tensor.dtype());
  mailbox.rank = tensor.rank();
  std::copy(tensor.shape().begin(), tensor.shape().end(), mailbox.dims);
}

void describe(const Tensor& tensor) {
  describe_type(tensor);
  mailbox.address = reinterpret_cast<uintptr_t>(tensor.data());
  mailbox.bytes = tensor.bytes();
  if (bits_of(tensor.dtype()) >= 8) return;
  Tensor packed(DType::kUint8, {packed_bytes(tensor.dtype(), tensor.count())});
  pack_elements(tensor, packed.data());
  mailbox.address = reinterpret_cast<uintptr_t>(packed.data());
  mailbox.bytes = packed.bytes();
  popped() = std::move(packed);
}

void describe_on_gpu(const Value& value) {
  const DType dtype = value.type().dtype;
  constexpr double kGpuTensorKind = 4;
  describe_type(Tensor::placeholder(dtype, value.shape()));
  mailbox.kind = kGpuTensorKind;
  mailbox.bytes = static_cast<double>(packed_bytes(dtype, value.shape().product()));
}

// A sequence's items, or a map's keys and values, go on the stack to be popped next; `bytes` counts them.
void pop() {
  const PoolScope pooled;
  Value& value = popped() = std::move(top());
  value_stack().pop_back();
  mailbox.kind = static_cast<double>(value.kind());
  if (value.device_data() != nullptr) return describe_on_gpu(value);
  if (value.kind() == ValueKind::kTensor) return describe(value.tensor());
  std::vector<Value> parts;
  if (value.kind() == ValueKind::kSequence) parts = value.take_items();
  if (value.kind() == ValueKind::kMap) parts = {value.map_keys(), value.map_values()};
  mailbox.bytes = parts.size();
  give_values(parts);
}

// Takes a value off the stack, and keeps it in the engine under the number that this returns.
Handle hold_top() {
  auto value = std::make_shared<Value>(std::move(top()));
  value_stack().pop_back();
  mailbox.kind = static_cast<double>(value->kind());
  if (value->kind() == ValueKind::kTensor) describe_type(value->tensor());
  return add(std::move(value));
}

void push_held(Handle handle) { value_stack().push_back(get<Value>(handle)); }

val type_of_held(Handle handle) { return to_js(get<Value>(handle).type()); }

val popped_string(int index) { return text_to_js(popped().tensor().string_at(index)); }

void clear_values() {
  const PoolScope pooled;
  popped().reset();
  value_stack().clear();
  pending_strings().clear();
}

}  // namespace

DType mailbox_dtype() { return dtype_from_onnx(static_cast<int64_t>(mailbox.dtype)); }

Shape mailbox_shape() {
  Shape shape = Shape::filled(static_cast<size_t>(mailbox.rank), 0);
  for (size_t i = 0; i < shape.rank(); ++i) shape[i] = static_cast<Dim>(mailbox.dims[i]);
  return shape;
}

Value& popped() {
  static Value value;
  return value;
}

std::vector<Value>& value_stack() {
  static std::vector<Value> stack;
  return stack;
}

std::vector<Value> take_values(size_t count) {
  std::vector<Value> values(count);
  for (size_t i = count; i-- > 0; value_stack().pop_back()) values[i] = std::move(top());
  return values;
}

Tensor take_tensor() { return take_values(1)[0].tensor(); }

void give_values(std::span<Value> values) {
  for (size_t i = values.size(); i-- > 0;) value_stack().push_back(std::move(values[i]));
}

EMSCRIPTEN_BINDINGS(values) {
  bind<push_tensor>("pushTensor");
  bind<unpack_top>("unpackTop");
  bind<add_string>("addString");
  bind<push_strings>("pushStrings");
  bind<push_none>("pushNone");
  bind<push_sequence>("pushSequence");
  bind<push_map>("pushMap");
  bind<pop>("pop");
  bind<hold_top>("holdTop");
  bind<push_held>("pushHeld");
  bind<type_of_held>("typeOfHeld");
  bind<popped_string>("poppedString");
  bind<clear_values>("clearValues");
}

}  // namespace weft::bindings
