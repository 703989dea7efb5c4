#include "session/stream.h"

#include <algorithm>

#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// The size of a symbol that some feed has as its first dimension.
Dim batch_size(Dim symbol, std::span<const Port> ports, std::span<const Value> feeds) {
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (is_symbol(symbol) && ports[i].declared.shape.dim(0) == symbol && feeds[i].kind() == ValueKind::kTensor) {
      return feeds[i].shape().dim(0);
    }
  }
  return kUnknownDim;
}

bool is_renamed(const Port& input, const Port& output, size_t axis) {
  const Dim before = input.declared.shape[axis], after = output.declared.shape.dim(static_cast<int64_t>(axis));
  return is_symbol(before) && is_symbol(after) && after != before;
}

// Zeros, with the batch size of the feeds, and empty along the one axis that the output has under another name and
// so grows. Anything less certain would be a guess that shifts every later result.
Value zero_state(const Port& input, const Port& output, std::span<const Port> ports, std::span<const Value> feeds) {
  const ValueType& type = input.declared;
  if (type.optional) return {};
  if (type.kind == ValueKind::kSequence) return Value::sequence(type.dtype, {});
  Shape shape = type.shape;
  size_t growing = 0;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (is_known(shape[axis])) continue;
    shape[axis] = batch_size(shape[axis], ports, feeds);
    if (!is_known(shape[axis]) && is_renamed(input, output, axis) && ++growing == 1) shape[axis] = 0;
  }
  if (type.kind != ValueKind::kTensor || !shape.is_static()) {
    fail(ErrorCode::kInvalidInput, "cannot tell the first shape of the carried input \"{}\" ({}): give it in `initial`",
         input.name, type);
  }
  return Tensor::zeros(type.dtype, shape);
}

std::optional<size_t> declared_axis(const Port& input, const Port& output) {
  std::optional<size_t> found;
  for (size_t axis = 0; axis < input.declared.shape.rank(); ++axis) {
    if (!is_renamed(input, output, axis)) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

// The axis along which a tensor is longer, if it differs in nothing else.
std::optional<size_t> grown_axis(ValueType before, const ValueType& after) {
  if (before.kind != ValueKind::kTensor || before.shape.rank() != after.shape.rank()) return std::nullopt;
  const auto axis = static_cast<size_t>(std::ranges::mismatch(before.shape, after.shape).in1 - before.shape.begin());
  if (axis == before.shape.rank() || std::exchange(before.shape[axis], after.shape[axis]) > after.shape[axis]) {
    return std::nullopt;
  }
  return before == after ? std::optional(axis) : std::nullopt;
}

// Operators can append to it in place.
bool is_kv_cache(const Value& value, std::optional<size_t> axis) {
  const ValueType type = value.type();
  return type.kind == ValueKind::kTensor && axis && *axis + 2 == type.shape.rank() &&
         is_in(type.dtype, kHalfTypes | types(DType::kFloat32));
}

void mark_as_kv_cache(Value& value) {
  if (const DeviceData* data = value.device_data()) return data->make_kv_cache();
  if (!value.is_kv_cache()) value = Value::kv_cache(value.tensor());
}

Value truncated(Value value, size_t axis, int64_t length) {
  if (const DeviceData* data = value.device_data()) return data->shortened(axis, static_cast<size_t>(length));
  if (!is_kv_cache(value, axis)) {
    const auto list = [](int64_t number) { return Tensor::from_ints({&number, 1}); };
    return evaluate("Slice", {value.tensor(), list(0), list(length), list(static_cast<int64_t>(axis))});
  }
  mark_as_kv_cache(value);
  value.truncate(static_cast<size_t>(length));
  return value;
}

}  // namespace

size_t Stream::index_of(const std::string& input) const {
  size_t index = 0;
  while (index < carried_.size() && carried_[index].input.name != input) ++index;
  return index;
}

void Stream::carry(const std::string& output, const std::string& input) {
  if (index_of(input) < carried_.size()) fail(ErrorCode::kInvalidInput, "carry: two outputs go to \"{}\"", input);
  const auto is_among = [&](const std::vector<Port>& ports) {
    return std::any_of(ports.begin(), ports.end(), [&](const Port& port) { return port.name == input; });
  };
  if (is_among(session_->graph().outputs()) && !is_among(session_->graph().inputs())) {
    fail(ErrorCode::kInvalidInput,
         "carry: \"{}\" is an output: expected each output as a key, with its input as the value", input);
  }
  carried_.push_back({session_->find_output(output), session_->find_feed(input)});
  carried_.back().axis = declared_axis(carried_.back().input, carried_.back().output);
}

void Stream::set_initial(const std::string& input, Value value) {
  const size_t index = index_of(input);
  if (index == carried_.size()) fail(ErrorCode::kInvalidInput, "initial: \"{}\" is not a carried input", input);
  check_feed(carried_[index].input, value);
  carried_[index].initial = std::move(value);
}

void Stream::reset() {
  for (Carried& carried : carried_) {
    carried.current.reset();
    carried.axis = declared_axis(carried.input, carried.output);
  }
}

Stream::State Stream::state() const {
  State state;
  for (const Carried& carried : carried_) {
    if (!carried.state()) continue;
    state.inputs.push_back(carried.input.name);
    state.values.push_back(*carried.state());
  }
  if (Device* device = session_->program().device()) {
    for (Value& value : state.values) state.is_at_hand &= device->fetch(value);
    if (state.is_at_hand) device->end_run();
  }
  return state;
}

void Stream::truncate(int64_t length) {
  std::optional<Dim> common;
  for (const Carried& carried : carried_) {
    const std::optional<Value>& state = carried.state();
    if (state && (!carried.axis || state->kind() != ValueKind::kTensor)) {
      fail(ErrorCode::kInvalidInput, "cannot truncate \"{}\": it is no cache that each run lengthens",
           carried.input.name);
    }
    const Dim own = state ? state->shape()[*carried.axis] : 0;
    if (own < length || own != common.value_or(own)) {
      fail(ErrorCode::kInvalidInput, "cannot truncate to {}: \"{}\" has the length {}{}", length, carried.input.name,
           own, own < length ? "" : ", unlike the other carried inputs");
    }
    common = own;
  }
  // What can fail comes first, so that a failure changes nothing.
  std::vector<std::optional<Value>> shorter;
  for (const Carried& carried : carried_) {
    shorter.push_back(carried.state() ? std::optional(truncated(*carried.state(), *carried.axis, length))
                                      : std::nullopt);
  }
  for (size_t i = 0; i < carried_.size(); ++i) {
    std::optional<Value>& current = carried_[i].current = std::move(shorter[i]);
    // Now that the longer value is gone, its rows may be free again.
    if (current && current->is_kv_cache()) current->truncate(static_cast<size_t>(length));
  }
}

std::shared_ptr<Request> Stream::request(std::span<const std::string> feeds,
                                         std::optional<std::span<const std::string>> outputs) const {
  std::vector<std::string> all_feeds(feeds.begin(), feeds.end());
  std::vector<std::string> all_outputs;
  if (outputs) {
    all_outputs.assign(outputs->begin(), outputs->end());
  } else {
    for (const Port& port : session_->graph().outputs()) {
      const auto is_this = [&](const Carried& carried) { return carried.output.name == port.name; };
      if (std::none_of(carried_.begin(), carried_.end(), is_this)) all_outputs.push_back(port.name);
    }
  }
  for (const Carried& carried : carried_) {
    if (std::find(feeds.begin(), feeds.end(), carried.input.name) == feeds.end())
      all_feeds.push_back(carried.input.name);
    all_outputs.push_back(carried.output.name);
  }
  return std::make_shared<Request>(session_, all_feeds, all_outputs);
}

void Stream::supply(const Request& request, std::vector<Value>& feeds) {
  const size_t given = feeds.size();
  for (size_t i = 0; i < request.feeds().size(); ++i) {
    const size_t index = index_of(request.feeds()[i].name);
    if (index == carried_.size()) continue;
    Carried& carried = carried_[index];
    if (i >= given) {
      const std::optional<Value>& state = carried.state();
      feeds.push_back(state ? *state
                            : zero_state(carried.input, carried.output, request.feeds(), {feeds.data(), given}));
      if (is_kv_cache(feeds[i], carried.axis)) mark_as_kv_cache(feeds[i]);
    }
    carried.fed = feeds[i].type();
  }
}

void Stream::collect(std::vector<Value>& outputs) {
  const size_t first = outputs.size() - carried_.size();
  for (size_t i = 0; i < carried_.size(); ++i) {
    Carried& carried = carried_[i];
    const std::optional<size_t> axis = grown_axis(carried.fed, outputs[first + i].type());
    carried.axis = !carried.current || axis == carried.axis ? axis : std::nullopt;
    carried.current = std::move(outputs[first + i]);
  }
  outputs.resize(first);
}

}  // namespace weft
