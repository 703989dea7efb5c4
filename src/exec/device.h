#pragma once

#include <memory>
#include <span>
#include <vector>

#include "exec/weights.h"

namespace weft {

// Another processor, which computes some of one program's steps and holds their values. It works behind the executor:
// a step is only queued, and a run pauses where it needs a result in the engine's memory.
class Device {
 public:
  virtual ~Device() = default;

  // Fuses and expands operators as suits the device, instead of the CPU's `specialize`.
  virtual void specialize(Graph& graph) = 0;
  // For each node of the graph by its id: null if the device takes it, or else why it is left to the CPU.
  virtual std::vector<const char*> place(const Graph& graph) = 0;
  // For a node that it takes: copies the node's weights to the device.
  virtual PackedWeights prepare(const Graph& graph, const Node& node, const OpDef& op) = 0;

  // Whether the engine needs the elements of this input, even if they are on the device.
  virtual bool needs_in_engine(const OpDef& op, bool is_on_device, size_t input) const = 0;

  enum class Outcome : uint8_t {
    kQueued,
    kOnCpu,    // The CPU must compute the step, and all that it reads is at hand.
    kWaiting,  // Offer the step again after the wait.
  };
  // `prepared` is null for a node that was left to the CPU.
  virtual Outcome offer(const OpDef& op, const Attributes& attributes, const Packed* prepared, std::span<Value> inputs,
                        std::span<Value> outputs) = 0;

  // Puts a tensor in place of a value that is on the device. If it returns false, call it again after the wait.
  virtual bool fetch(Value& value) = 0;
  // A weight is only on the device. From the wait after this call until `end_run`, it can be read as if it were not.
  virtual void fetch_weights() = 0;
  // Makes a tensor one on the device that is dense, and has the elements that JavaScript knows for its type.
  virtual void hand_over(Value& value) = 0;

  // Submits what is queued. The host must wait for all of it before the run goes on.
  virtual void pause() = 0;
  // So much work has been queued since the last pause that an abort should be heard before more is.
  virtual bool is_busy() const = 0;
  // How long the device worked before the last pause ended, if the host timed that.
  virtual double busy_ms() const = 0;
  // After a run's last pause: lets go of what only that run needed.
  virtual void end_run() = 0;
};

}  // namespace weft
