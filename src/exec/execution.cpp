#include "exec/execution.h"

#include <utility>

#include "core/clock.h"
#include "core/parallel.h"

namespace weft {
namespace {

// Checks the inputs as a run would, and gives placeholders for the results. Returns false if that is not enough: the
// operator moves the stream of random numbers on, or only its run shows its results' types.
bool check_without_running(const OpDef& op, const Node& node, std::span<const Value> inputs, std::span<Value> results) {
  if (has_trait(op, kRandom)) return false;
  std::vector<Operand> operands;
  for (const Value& input : inputs) {
    operands.push_back({.present = static_cast<bool>(input), .type = input.type(), .tensor = input.elements()});
  }
  std::vector<ValueType> types(results.size());
  infer_op(op, node.attributes, operands, types);
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].kind != ValueKind::kTensor || !types[i].shape.is_static()) return false;
    results[i] = Tensor::placeholder(types[i].dtype, types[i].shape);
  }
  return true;
}

}  // namespace

void Execution::start(const Program& program, const Plan& plan, std::span<Value> inputs, RunState& state,
                      Observer* observer) {
  clear();
  state_ = &state;
  observer_ = observer;
  device_ = program.device();
  push_frame(program, plan, inputs);
}

void Execution::clear() {
  for (StackFrame& frame : frames_) {
    frame.clear();
    frame.control.reset();
    frame.captures.clear();
  }
  depth_ = 0;
  after_wait_ = nullptr;
  values_.clear();
  results_.clear();
}

void Execution::push_frame(const Program& program, const Plan& plan, std::span<Value> inputs) {
  if (depth_ == frames_.size()) frames_.emplace_back();
  frames_[depth_].start(program, plan, inputs);
  ++depth_;
}

void Execution::pop_frame() {
  StackFrame& frame = top();
  --depth_;
  values_.clear();
  frame.fetch_outputs(values_);
  if (depth_ > 0) continue_control();
}

void Execution::run_step() {
  StackFrame& frame = top();
  const Graph& graph = frame.program().graph();
  const Node& node = graph.node(frame.node());
  const OpDef& op = *frame.program().operation(frame.node()).op;

  values_.clear();
  frame.fetch_operands(values_, frame.captures);
  if (observer_ != nullptr) observer_->before(graph, frame.node(), values_);
  results_.resize(node.outputs.size());
  if (op.start != nullptr || !frame.is_only_awaited() || !check_without_running(op, node, values_, results_)) {
    return compute_step();
  }
  values_.clear();
  finish_step(results_);
}

void Execution::compute_step() {
  StackFrame& frame = top();
  const Node& node = frame.program().graph().node(frame.node());
  const Program::Operation& operation = frame.program().operation(frame.node());
  const Packed* packed = operation.weights.packed.get();

  if (device_ != nullptr) {
    const Packed* prepared = operation.is_on_device ? std::exchange(packed, nullptr) : nullptr;
    switch (device_->offer(*operation.op, node.attributes, prepared, values_, results_)) {
      case Device::Outcome::kOnCpu: break;
      case Device::Outcome::kWaiting: after_wait_ = &Execution::compute_step; return;
      case Device::Outcome::kQueued:
        values_.clear();
        if (observer_ == nullptr) return finish_step(results_);
        after_wait_ = &Execution::finish_timed_step;
        return;
    }
  }
  if (operation.op->start != nullptr) {
    frame.control = operation.op->start(*operation.op, node.attributes, std::move(values_), node.outputs.size());
    values_.clear();
    return continue_control();
  }
  invoker_.invoke(*operation.op, node.attributes, values_, results_, packed, *state_);
  values_.clear();
  finish_step(results_);
}

void Execution::finish_timed_step() {
  observer_->ran_on_device(device_->busy_ms());
  finish_step(results_);
}

void Execution::continue_control() {
  StackFrame& frame = top();
  const NodeId id = frame.node();
  if (device_ != nullptr && frame.control->reads_results()) {
    for (Value& value : values_) {
      if (!device_->fetch(value)) after_wait_ = &Execution::continue_control;
    }
    if (after_wait_ != nullptr) return;
  }
  const Graph* body = frame.control->next(values_);
  if (body == nullptr) {
    const size_t expected = frame.program().graph().node(id).outputs.size();
    if (values_.size() < expected) reject("its subgraph gave {} outputs: expected {}", values_.size(), expected);
    values_.resize(expected);
    frame.control.reset();
    finish_step(values_);
    return;
  }

  if (values_.size() != body->inputs().size()) {
    reject("its subgraph has {} inputs: expected {}", body->inputs().size(), values_.size());
  }
  for (size_t i = 0; i < body->captures().size(); ++i) values_.push_back(frame.captures[i]);
  if (frame.control->is_last()) frame.captures.clear();
  for (const std::unique_ptr<Program>& subprogram : frame.program().operation(id).subprograms) {
    if (&subprogram->graph() == body) return push_frame(*subprogram, subprogram->whole_plan(), values_);
  }
  fail(ErrorCode::kEngineFailed, "the operator chose a graph that is not its own");
}

void Execution::finish_step(std::span<Value> outputs) {
  StackFrame& frame = top();
  frame.captures.clear();
  if (observer_ != nullptr) observer_->after(frame.program().graph(), frame.node(), outputs);
  frame.finish_step(outputs);
}

bool Execution::advance(double deadline) {
  const PoolScope pooled;
  if (observer_ != nullptr) observer_->resume();
  try {
    while (depth_ > 0) {
      check_abort();
      if (after_wait_ != nullptr) {
        (this->*std::exchange(after_wait_, nullptr))();
      } else if (top().has_ended()) {
        pop_frame();
      } else {
        run_step();
      }
      if (after_wait_ != nullptr || (deadline > 0 && depth_ > 0 && device_ != nullptr && device_->is_busy()))
        return false;
      if (deadline > 0 && depth_ > 0 && now_ms() >= deadline) return false;
    }
  } catch (Error& error) {
    for (; depth_ > 0; --depth_) {
      if (top().has_ended()) continue;
      const Graph& graph = top().program().graph();
      blame_node(error, graph, graph.node(top().node()));
    }
    clear();
    throw;
  } catch (...) {
    clear();
    throw;
  }
  age_pool();
  return true;
}

}  // namespace weft
