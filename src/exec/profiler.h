#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "exec/execution.h"

namespace weft {

// Measures each operator of a run. Its clock stands still while it does its own work and while the run is suspended,
// so a node with subgraphs is not charged for the watching of those inside.
class Profiler : public Observer {
 public:
  struct Cost {
    double ms = 0;
    uint64_t allocations = 0;
    uint64_t pool_hits = 0;
  };

  struct Call {
    const Graph* graph = nullptr;
    NodeId node = kNoId;
    std::vector<ValueType> inputs;
    Cost start;               // Its time counts from the start of the run.
    Cost inside;              // Of the nodes in its subgraphs.
    uint64_t outer_peak = 0;  // The engine's peak, which is restarted for each call.
    // These are set when it ends.
    bool is_on_device = false;
    double total_ms = 0;
    Cost own;
    uint64_t peak_bytes = 0;
  };

  Profiler() = default;
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler() override;

  void resume() final;
  void ran_on_device(double ms) final;
  void before(const Graph& graph, NodeId node, std::span<const Value> inputs) final;
  void after(const Graph& graph, NodeId node, std::span<const Value> outputs) final;

 protected:
  // The last of `calls` has ended, inside the subgraphs of the others.
  virtual void record(std::span<const Call> calls, std::span<const Value> outputs) = 0;

 private:
  // Stops the clock, and returns all that has been spent so far.
  Cost pause();

  std::vector<Call> calls_;
  double elapsed_ms_ = 0;
  double resumed_at_ = 0;
};

}  // namespace weft
