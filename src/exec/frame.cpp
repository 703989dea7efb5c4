#include "exec/frame.h"

namespace weft {

void Frame::start(const Program& program, const Plan& plan, std::span<Value> inputs) {
  slots_.resize(plan.slot_count);
  program_ = &program;
  plan_ = &plan;
  step_ = 0;
  store(inputs, plan.input_slots.data());
}

bool Frame::is_only_awaited() const {
  return !plan_->computes(plan_->steps[step_], program_->graph().node(node()).outputs.size());
}

void Frame::fetch_operands(std::vector<Value>& inputs, std::vector<Value>& captures) {
  const Plan::Step& step = plan_->steps[step_];
  const Node& reader = program_->graph().node(step.node);
  const uint32_t packed = program_->operation(step.node).weights.replaced;
  const Plan::Use* use = plan_->uses.data() + step.first_use;
  for (size_t i = 0; i < reader.inputs.size(); ++i) fetch(*use++, i < 32 && (packed >> i & 1) != 0, inputs);
  for (size_t i = 0; i < reader.captures.size(); ++i) fetch(*use++, false, captures);
}

void Frame::finish_step(std::span<Value> results) {
  store(results, plan_->results.data() + plan_->steps[step_].first_result);
  ++step_;
}

void Frame::fetch_outputs(std::vector<Value>& outputs) {
  for (const Plan::Use& use : plan_->outputs) fetch(use, false, outputs);
}

// Taking a value out of its slot at its last use is all the memory management there is: the operator then holds the
// only reference, may overwrite it, and frees it by letting go.
void Frame::fetch(const Plan::Use& use, bool packed, std::vector<Value>& into) {
  if (use.slot != kNoId) {
    if (use.last) {
      into.push_back(std::move(slots_[use.slot]));
    } else {
      into.push_back(slots_[use.slot]);
    }
  } else if (use.constant == nullptr) {
    into.emplace_back();
  } else {
    into.emplace_back(packed ? Tensor::placeholder(use.constant->dtype(), use.constant->shape())
                             : use.constant->tensor());
  }
}

// A value that nothing reads has no slot, and is freed at once.
void Frame::store(std::span<Value> values, const int32_t* slots) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (slots[i] != kNoId) slots_[slots[i]] = std::move(values[i]);
    values[i].reset();
  }
}

}  // namespace weft
