#include "session/request.h"

#include <algorithm>

namespace weft {
namespace {

bool matches(const ValueType& expected, const Value& value) {
  if (!value) return expected.optional || expected.kind == ValueKind::kNone;
  if (expected.kind != ValueKind::kNone && expected.kind != value.kind()) return false;
  if (value.kind() == ValueKind::kSequence) {
    // Exporters declare the shape of one item for sequences whose items differ.
    const ValueKind kind = expected.key == DType::kUnknown ? ValueKind::kTensor : ValueKind::kMap;
    const DType dtype = expected.dtype == DType::kUnknown ? value.type().dtype : expected.dtype;
    const ValueType item = {.kind = kind, .dtype = dtype, .key = expected.key};
    return std::all_of(value.items().begin(), value.items().end(), [&](const Value& v) { return matches(item, v); });
  }
  const ValueType given = value.type();
  return (expected.dtype == DType::kUnknown || expected.dtype == given.dtype) &&
         (expected.key == DType::kUnknown || expected.key == given.key) &&
         !shapes_conflict(expected.shape, given.shape);
}

[[noreturn]] void report_missing(const Graph& graph, const Plan& plan, std::span<const std::string> feeds) {
  constexpr size_t kMostShown = 8;
  std::string expected;
  size_t count = 0;
  std::vector<uint8_t> missing(graph.value_limit());
  for (const ValueId id : plan.missing) missing[id] = 1;
  for (const Port& port : graph.inputs()) {
    if (missing[port.value] == 0) continue;
    if (++count <= kMostShown) expected += format("{}\"{}\" ({})", count > 1 ? ", " : "", port.name, port.declared);
  }
  if (count > kMostShown) expected += format(" and {} more", count - kMostShown);
  std::string given = feeds.empty() ? "nothing" : "";
  for (size_t i = 0; i < feeds.size() && i <= kMostShown; ++i) {
    given += i == kMostShown ? ", ..." : format("{}\"{}\"", i > 0 ? ", " : "", feeds[i]);
  }
  fail(ErrorCode::kInvalidInput, "missing {} {}; given: {}", count == 1 ? "input" : "inputs", expected, given);
}

}  // namespace

std::vector<ValueId> values_of(const std::vector<Port>& ports) {
  std::vector<ValueId> values;
  values.reserve(ports.size());
  for (const Port& port : ports) values.push_back(port.value);
  return values;
}

void check_feed(const Port& port, const Value& value) {
  if (matches(port.declared, value)) return;
  fail(ErrorCode::kInvalidInput, "input \"{}\" is {}: expected {}", port.name,
       value ? format("{}", value.type()) : "null", port.declared);
}

Request::Request(std::shared_ptr<Session> session, std::span<const std::string> feeds,
                 std::optional<std::span<const std::string>> outputs, Extent extent)
    : session_(std::move(session)) {
  session_->prepare();
  const Graph& graph = session_->graph();
  std::vector<uint8_t> fed(graph.value_limit());
  for (const std::string& name : feeds) {
    feeds_.push_back(session_->find_feed(name));
    if (std::exchange(fed[feeds_.back().value], 1) != 0) {
      fail(ErrorCode::kInvalidInput, "the value \"{}\" is fed twice, under two names", name);
    }
  }
  std::vector<ValueId> given = values_of(feeds_);
  for (const Port& port : graph.inputs()) {
    if (extent == Extent::kPartial || fed[port.value] != 0 || (!port.fallback && !port.declared.optional)) continue;
    defaulted_.push_back(&port);
    given.push_back(port.value);
  }

  if (!outputs) outputs_ = graph.outputs();
  for (const std::string& name : outputs.value_or(std::span<const std::string>())) {
    outputs_.push_back(session_->find_output(name));
  }
  if (extent == Extent::kPartial) {
    const std::vector<ValueId> frontier = reachable_frontier(graph, given, values_of(outputs_));
    outputs_.clear();
    for (const ValueId id : frontier) outputs_.push_back({.value = id, .name = session_->feed_name(id)});
  }
  plan_ = session_->program().plan(given, values_of(outputs_));
  if (!plan_->missing.empty()) report_missing(graph, *plan_, feeds);
}

Request::Request(std::shared_ptr<Session> session) : session_(std::move(session)) {
  session_->prepare();
  feeds_ = session_->graph().inputs();
  outputs_ = session_->graph().outputs();
  plan_ = session_->program().plan(values_of(feeds_), values_of(outputs_));
  if (!plan_->missing.empty()) fail(ErrorCode::kInvalidModel, "the function reads a value that nothing defines");
}

void Request::complete(std::vector<Value>& values) const {
  if (values.size() != feeds_.size()) {
    fail(ErrorCode::kInvalidInput, "{} values were given for {} feeds", values.size(), feeds_.size());
  }
  for (size_t i = 0; i < feeds_.size(); ++i) {
    check_feed(feeds_[i], values[i]);
    // An empty list has no type of its own.
    if (values[i].kind() == ValueKind::kSequence && values[i].items().empty()) {
      values[i] = Value::sequence(feeds_[i].declared.dtype, {});
    }
  }
  for (const Port* port : defaulted_) values.push_back(port->fallback ? Value(port->fallback->tensor()) : Value());
}

}  // namespace weft
