#include "session/stream.h"

#include <algorithm>

namespace weft {
namespace {

// The size of a symbol that some feed has as its first dimension.
Dim batch_size(Dim symbol, std::span<const Port> ports, std::span<const Value> feeds) {
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (is_symbol(symbol) && ports[i].declared.shape.dim(0) == symbol && feeds[i].kind() == ValueKind::kTensor) {
      return feeds[i].tensor().shape().dim(0);
    }
  }
  return kUnknownDim;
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
    const Dim after = output.declared.shape.dim(static_cast<int64_t>(axis));
    const bool renamed = is_symbol(shape[axis]) && is_symbol(after) && after != shape[axis];
    shape[axis] = batch_size(shape[axis], ports, feeds);
    if (!is_known(shape[axis]) && renamed && ++growing == 1) shape[axis] = 0;
  }
  if (type.kind != ValueKind::kTensor || !shape.is_static()) {
    fail(ErrorCode::kInvalidInput, "cannot tell the first shape of the carried input \"{}\" ({}): give it in `initial`",
         input.name, type);
  }
  return Tensor::zeros(type.dtype, shape);
}

bool has_more_rows(const Value& before, const Value& after) {
  ValueType type = before.type();
  const ValueType longer = after.type();
  if (type.kind != ValueKind::kTensor || type.dtype != DType::kFloat32 || type.shape.rank() < 2 ||
      longer.shape.rank() != type.shape.rank() || longer.shape.product() == 0)
    return false;
  Dim& rows = type.shape[type.shape.rank() - 2];
  return std::exchange(rows, longer.shape.dim(-2)) < longer.shape.dim(-2) && type == longer;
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
    carried.grows = false;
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
  for (size_t i = given; i < request.feeds().size(); ++i) {
    const size_t index = index_of(request.feeds()[i].name);
    if (index == carried_.size()) return;
    const Carried& carried = carried_[index];
    const std::optional<Value>& state = carried.current ? carried.current : carried.initial;
    feeds.push_back(state ? *state : zero_state(carried.input, carried.output, request.feeds(), {feeds.data(), given}));
    if (carried.grows && !feeds.back().is_kv_cache()) feeds.back() = Value::kv_cache(feeds.back().tensor());
  }
}

void Stream::collect(std::vector<Value>& outputs) {
  const size_t first = outputs.size() - carried_.size();
  for (size_t i = 0; i < carried_.size(); ++i) {
    Carried& carried = carried_[i];
    carried.grows = carried.current && has_more_rows(*carried.current, outputs[first + i]);
    carried.current = std::move(outputs[first + i]);
  }
  outputs.resize(first);
}

}  // namespace weft
