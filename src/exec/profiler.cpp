#include "exec/profiler.h"

#include <algorithm>

#include "core/clock.h"

namespace weft {
namespace {

using Cost = Profiler::Cost;

Cost operator-(const Cost& a, const Cost& b) {
  return {a.ms - b.ms, a.allocations - b.allocations, a.pool_hits - b.pool_hits};
}

Cost operator+(const Cost& a, const Cost& b) {
  return {a.ms + b.ms, a.allocations + b.allocations, a.pool_hits + b.pool_hits};
}

void restore_peak(const Profiler::Call& call) {
  reset_peak_bytes(std::max(call.outer_peak, memory_stats().peak_bytes));
}

}  // namespace

Profiler::~Profiler() {
  for (const Call& call : calls_) restore_peak(call);
}

void Profiler::resume() { resumed_at_ = now_ms(); }

void Profiler::ran_on_device(double ms) {
  elapsed_ms_ += ms;
  calls_.back().is_on_device = true;
}

Cost Profiler::pause() {
  elapsed_ms_ += now_ms() - resumed_at_;
  return {elapsed_ms_, memory_stats().allocations, memory_stats().pool_hits};
}

void Profiler::before(const Graph& graph, NodeId node, std::span<const Value> inputs) {
  calls_.push_back({.graph = &graph, .node = node, .start = pause(), .outer_peak = memory_stats().peak_bytes});
  for (const Value& input : inputs) calls_.back().inputs.push_back(input.type());
  reset_peak_bytes();
  resume();
}

void Profiler::after(const Graph& /*graph*/, NodeId /*node*/, std::span<const Value> outputs) {
  Call& call = calls_.back();
  const Cost total = pause() - call.start;
  call.total_ms = total.ms;
  call.own = total - call.inside;
  call.peak_bytes = memory_stats().peak_bytes;
  restore_peak(call);
  record(calls_, outputs);
  calls_.pop_back();
  if (!calls_.empty()) calls_.back().inside = calls_.back().inside + total;
  resume();
}

}  // namespace weft
