#pragma once

#include <span>
#include <vector>

#include "exec/program.h"

namespace weft {

// The live values of one running graph, and its place in its plan. It decides how long each value is held, and knows
// nothing of how a step is computed. It can be started again, and then reuses its slots.
class Frame {
 public:
  // Takes over `inputs`, one for each that the plan was made with. The program and the plan must outlive the run.
  void start(const Program& program, const Plan& plan, std::span<Value> inputs);

  const Program& program() const { return *program_; }
  bool has_ended() const { return step_ == plan_->steps.size(); }

  // These four are about the current step.
  NodeId node() const { return plan_->steps[step_].node; }
  // Nothing reads its results: it is in the plan only because another node waits for it.
  bool is_only_awaited() const;
  // Appends what it reads. A weight that has been packed comes as a placeholder.
  void fetch_operands(std::vector<Value>& inputs, std::vector<Value>& captures);
  // Takes over its results, and goes on to the next step.
  void finish_step(std::span<Value> results);

  // After the end: appends the plan's outputs.
  void fetch_outputs(std::vector<Value>& outputs);
  void clear() { slots_.clear(); }

 private:
  void fetch(const Plan::Use& use, bool packed, std::vector<Value>& into);
  void store(std::span<Value> values, const int32_t* slots);

  const Program* program_ = nullptr;
  const Plan* plan_ = nullptr;
  std::vector<Value> slots_;
  size_t step_ = 0;
};

}  // namespace weft
