#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The one broadcast loop. It knows only element widths, and hands stretches of the output to typed inner loops.
namespace weft::kernels {

inline constexpr size_t kMaxBroadcastInputs = 6;

// A dense stretch of the output. Each input is either dense too, or one element that stands for all.
struct Run {
  const void* inputs[kMaxBroadcastInputs];
  uint32_t repeated;  // Bit i: input i is one element.
  void* output;       // May be the same memory as a dense input.
  size_t count;
  const void* parameters;

  template <class T>
  const T* input(size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  size_t step(size_t index) const { return ~repeated >> index & 1; }
};

using RunLoop = void(const Run& run);

struct BroadcastInput {
  const void* data;
  size_t width;
  std::span<const int64_t> dims;  // Must broadcast to the output's.
};

struct Broadcast {
  std::span<const BroadcastInput> inputs;
  void* output;
  size_t output_width;
  std::span<const int64_t> dims;
  RunLoop* loop;
  const void* parameters = nullptr;
  size_t cost = 1;  // Per element, as parallel_for counts it.
};

// Parallel, unless called from a parallel body. Allocates nothing.
void broadcast(const Broadcast& problem);

}  // namespace weft::kernels
