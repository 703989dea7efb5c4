#pragma once

#include <memory>
#include <span>
#include <vector>

#include "exec/frame.h"
#include "ops/invoke.h"

namespace weft {

// Watches a run. The calls for a node with subgraphs enclose those for the nodes inside.
class Observer {
 public:
  virtual ~Observer() = default;
  // The run starts, or goes on after it was suspended.
  virtual void resume() {}
  // After it went on: the node under way ran on the device, for this long.
  virtual void ran_on_device(double /*ms*/) {}
  virtual void before(const Graph& graph, NodeId node, std::span<const Value> inputs) = 0;
  virtual void after(const Graph& graph, NodeId node, std::span<const Value> outputs) = 0;
};

// One run of a plan. All its state, subgraphs included, is in a stack of frames, so it can stop between any two
// operators and go on later. It can be started again once it has ended, and then reuses its lists.
class Execution {
 public:
  // Takes over `inputs`, one for each that the plan was made with. The program and the plan must outlive the run.
  void start(const Program& program, const Plan& plan, std::span<Value> inputs, RunState& state,
             Observer* observer = nullptr);

  // Runs to the end, until now_ms() passes a `deadline` above zero, or until it must wait for the program's device.
  // Returns whether the run has ended. An error names the node, after those whose subgraphs hold it, and ends the run.
  bool advance(double deadline = 0);

  // After the end: one value for each of the plan's outputs.
  std::vector<Value>& outputs() { return values_; }

  // Ends the run, and drops all that it holds.
  void clear();

 private:
  // A frame, with what its current step needs while that runs subgraphs.
  struct StackFrame : Frame {
    std::unique_ptr<ControlFlow> control;
    std::vector<Value> captures;
  };

  using Action = void (Execution::*)();

  StackFrame& top() { return frames_[depth_ - 1]; }
  void push_frame(const Program& program, const Plan& plan, std::span<Value> inputs);
  void pop_frame();
  void run_step();
  void compute_step();
  void finish_timed_step();
  void continue_control();
  void finish_step(std::span<Value> outputs);

  std::vector<StackFrame> frames_;
  size_t depth_ = 0;
  // A step's inputs, or what passes into or out of a frame.
  std::vector<Value> values_;
  std::vector<Value> results_;
  Invoker invoker_;
  Device* device_ = nullptr;
  Action after_wait_ = nullptr;  // Set by an action that must wait for the device.
  RunState* state_ = nullptr;
  Observer* observer_ = nullptr;
};

}  // namespace weft
