#include "exec/execution.h"

#include <algorithm>

#include "core/clock.h"
#include "core/parallel.h"

namespace weft {
namespace {

// Taking a value out of its slot at its last use is all the memory management there is: the operator then holds the
// only reference, may overwrite it, and frees it by letting go.
void fetch(const Plan::Use& use, std::vector<Value>& slots, bool packed, std::vector<Value>& into) {
  if (use.slot != kNoId) {
    if (use.last) {
      into.push_back(std::move(slots[use.slot]));
    } else {
      into.push_back(slots[use.slot]);
    }
  } else if (use.constant == nullptr) {
    into.emplace_back();
  } else {
    into.emplace_back(packed ? Tensor::placeholder(use.constant->dtype(), use.constant->shape())
                             : use.constant->tensor());
  }
}

// Nothing reads the step's results: it is in the plan only because another node waits for it.
bool is_only_awaited(const Plan& plan, const Plan::Step& step, const Node& node) {
  const std::span<const int32_t> slots = std::span(plan.results).subspan(step.first_result, node.outputs.size());
  return std::ranges::all_of(slots, [](int32_t slot) { return slot == kNoId; });
}

// Checks the inputs as a run would, and gives placeholders for the results. Returns false if that is not enough: the
// operator moves the stream of random numbers on, or only its run shows its results' types.
bool check_without_running(const OpDef& op, const Node& node, std::span<const Value> inputs, std::span<Value> results) {
  if (has_trait(op, kRandom)) return false;
  std::vector<Operand> operands;
  for (const Value& input : inputs) {
    const bool has_elements = input.kind() == ValueKind::kTensor && !input.is_kv_cache() && input.tensor().buffer();
    operands.push_back({.present = static_cast<bool>(input),
                        .type = input.type(),
                        .tensor = has_elements ? &input.tensor() : nullptr});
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
  push_frame(program, plan, inputs);
}

void Execution::clear() {
  for (Frame& frame : frames_) {
    frame.slots.clear();
    frame.control.reset();
    frame.captures.clear();
  }
  depth_ = 0;
  values_.clear();
  results_.clear();
}

void Execution::push_frame(const Program& program, const Plan& plan, std::span<Value> inputs) {
  if (depth_ == frames_.size()) frames_.emplace_back();
  Frame& frame = frames_[depth_];
  frame.slots.resize(plan.slot_count);
  frame.program = &program;
  frame.plan = &plan;
  frame.step = 0;
  ++depth_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (plan.input_slots[i] != kNoId) frame.slots[plan.input_slots[i]] = std::move(inputs[i]);
    inputs[i].reset();
  }
}

void Execution::pop_frame() {
  Frame& frame = top();
  --depth_;
  values_.clear();
  for (const Plan::Use& use : frame.plan->outputs) fetch(use, frame.slots, false, values_);
  if (depth_ > 0) continue_control();
}

void Execution::run_step() {
  Frame& frame = top();
  const Plan::Step& step = frame.plan->steps[frame.step];
  const Graph& graph = frame.program->graph();
  const Node& node = graph.node(step.node);
  const Program::Operation& operation = frame.program->operation(step.node);
  const Plan::Use* use = frame.plan->uses.data() + step.first_use;

  values_.clear();
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    fetch(*use++, frame.slots, i < 32 && (operation.weights.replaced >> i & 1) != 0, values_);
  }
  for (size_t i = 0; i < node.captures.size(); ++i) fetch(*use++, frame.slots, false, frame.captures);
  if (observer_ != nullptr) observer_->before(graph, step.node, values_);

  if (operation.op->start != nullptr) {
    frame.control = operation.op->start(*operation.op, node.attributes, std::move(values_), node.outputs.size());
    values_.clear();
    continue_control();
    return;
  }
  results_.resize(node.outputs.size());
  if (!is_only_awaited(*frame.plan, step, node) || !check_without_running(*operation.op, node, values_, results_))
    invoker_.invoke(*operation.op, node.attributes, values_, results_, operation.weights.packed.get(), *state_);
  values_.clear();
  finish_step(results_);
}

void Execution::continue_control() {
  Frame& frame = top();
  const NodeId id = frame.plan->steps[frame.step].node;
  const Graph* body = frame.control->next(values_);
  if (body == nullptr) {
    const size_t expected = frame.program->graph().node(id).outputs.size();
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
  for (const std::unique_ptr<Program>& subprogram : frame.program->operation(id).subprograms) {
    if (&subprogram->graph() == body) return push_frame(*subprogram, subprogram->whole_plan(), values_);
  }
  fail(ErrorCode::kEngineFailed, "the operator chose a graph that is not its own");
}

void Execution::finish_step(std::span<Value> outputs) {
  Frame& frame = top();
  const Plan::Step& step = frame.plan->steps[frame.step];
  frame.captures.clear();
  if (observer_ != nullptr) observer_->after(frame.program->graph(), step.node, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int32_t slot = frame.plan->results[step.first_result + i];
    if (slot != kNoId) frame.slots[slot] = std::move(outputs[i]);
    outputs[i].reset();
  }
  ++frame.step;
}

bool Execution::advance(double deadline) {
  const PoolScope pooled;
  if (observer_ != nullptr) observer_->resume();
  try {
    while (depth_ > 0) {
      check_abort();
      if (top().step == top().plan->steps.size()) {
        pop_frame();
      } else {
        run_step();
      }
      if (deadline > 0 && depth_ > 0 && now_ms() >= deadline) return false;
    }
  } catch (Error& error) {
    for (; depth_ > 0; --depth_) {
      if (top().step == top().plan->steps.size()) continue;
      const Graph& graph = top().program->graph();
      blame_node(error, graph, graph.node(top().plan->steps[top().step].node));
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
