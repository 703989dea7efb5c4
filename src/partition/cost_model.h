#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace weft::partition {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

enum class Schedule : uint8_t { kOneForwardOneBackward, kFillAndDrain };

// What a stage has to do and to hold, for one batch.
struct Load {
  double ms = 0;
  double fixed_bytes = 0;  // Parameters, and in inference the outputs that wait to be sent.
  double live_bytes = 0;   // In training all activations, and in inference the most that exist at once.
};

// The formulas of docs/partitioning.md. A stage's time and memory never fall as a field of its Load grows.
struct CostModel {
  bool training = true;
  bool recompute = false;
  Schedule schedule = Schedule::kOneForwardOneBackward;
  uint32_t batches = 1;
  double bandwidth = kUnlimited;          // Bytes a second within a machine,
  double network_bandwidth = kUnlimited;  // and between machines, which is no more.
  uint32_t workers_per_machine = UINT32_MAX;

  Load empty_load(double output_bytes) const { return {.fixed_bytes = training ? 0 : output_bytes}; }

  Load add(const Load& a, const Load& b) const {
    return {a.ms + b.ms, a.fixed_bytes + b.fixed_bytes,
            training ? a.live_bytes + b.live_bytes : std::max(a.live_bytes, b.live_bytes)};
  }

  // Whether the workers from `first` to before `end` are in one machine.
  bool is_local(uint32_t first, uint32_t end) const {
    return first / workers_per_machine == (end - 1) / workers_per_machine;
  }

  double cut_ms(double bytes, bool local) const { return (training ? 2 : 1) * send_ms(bytes, local); }

  double sync_ms(const Load& load, uint32_t replicas, bool local) const {
    return training ? send_ms(2.0 * (replicas - 1) * load.fixed_bytes, local) : 0;
  }

  double stage_ms(const Load& load, uint32_t replicas, bool local) const {
    return std::max(load.ms, sync_ms(load, replicas, local)) / replicas;
  }

  // For each replica of a stage that has `later_workers` after it.
  uint32_t in_flight(uint32_t replicas, uint32_t later_workers) const {
    if (!training) return 1;
    return ((schedule == Schedule::kFillAndDrain ? batches : later_workers + replicas) + replicas - 1) / replicas;
  }

  double memory_bytes(const Load& load, double input_bytes, uint32_t in_flight) const {
    return (training ? 2 : 1) * load.fixed_bytes + in_flight * input_bytes +
           (recompute ? 1 : in_flight) * load.live_bytes;
  }

  // For a training stage on one worker: the same time and memory in two fields, which lets more loads be compared.
  Load folded(const Load& load, uint32_t in_flight) const { return {load.ms, memory_bytes(load, 0, in_flight) / 2}; }

 private:
  double send_ms(double bytes, bool local) const { return 1000 * bytes / (local ? bandwidth : network_bandwidth); }
};

}  // namespace weft::partition
