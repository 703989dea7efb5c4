#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "core/shape.h"
#include "gpu/host.h"

namespace weft::gpu {

enum class Purpose : uint8_t {
  kResult,
  // Written by the host. A write goes ahead of the dispatches that are not yet submitted, so these are kept apart.
  kUpload,
  kWeight,  // Has its exact size, and is never reused.
};

// The pieces of a weight have a multiple of this many rows, so that each starts at a quad and at a panel.
inline constexpr Dim kPieceRows = 32;

class Allocation;
class Memory;

struct Pieces {
  std::vector<std::shared_ptr<Allocation>> buffers;
  Dim all_rows = 0;
  // In each but the last.
  Dim rows = 0;
  int64_t bytes = 0;

  bool empty() const { return buffers.empty(); }
};

// A buffer of the device, which goes back to its pool when the last view of it is dropped. Each tensor has a whole
// buffer, because WebGPU does not let a dispatch read one part of a buffer and write another.
class Allocation {
 public:
  Allocation(std::shared_ptr<Memory> memory, BufferId id, bool is_weight)
      : id(id), is_weight(is_weight), memory_(std::move(memory)) {}
  // A weight that is too large for one buffer. No shader can read it whole.
  explicit Allocation(Pieces pieces) : id(pieces.buffers[0]->id), is_weight(true), pieces(std::move(pieces)) {}
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  // Calls `visit` with the buffer, the offset in that, and the part of `bytes`, for each piece from `offset` on.
  template <class Byte, class Visit>
  void for_each_piece(int64_t offset, std::span<Byte> bytes, Visit visit) const {
    if (pieces.empty()) return visit(id, static_cast<size_t>(offset), bytes);
    while (!bytes.empty()) {
      const size_t length = std::min(bytes.size(), static_cast<size_t>(pieces.bytes - offset % pieces.bytes));
      visit(pieces.buffers[offset / pieces.bytes]->id, static_cast<size_t>(offset % pieces.bytes), bytes.first(length));
      bytes = bytes.subspan(length);
      offset += static_cast<int64_t>(length);
    }
  }

  const BufferId id;
  const bool is_weight;
  const Pieces pieces;
  // For a KV cache: its shape with all the rows that fit, and the most rows that any view has shown.
  Shape cache_shape;
  Dim taken = 0;

 private:
  std::shared_ptr<Memory> memory_;
};

// One model's buffers. A request gets the oldest idle buffer that suits it, so a run with the sizes of the last one
// gets the same buffers in the same order, and the host finds all its bind groups made.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  Memory(std::shared_ptr<Host> host, DeviceTraits traits) : host_(std::move(host)), traits_(traits) {}

  Host& host() const { return *host_; }
  const DeviceTraits& traits() const { return traits_; }
  size_t most_bytes() const { return traits_.most_bytes; }

  // Throws kLimit above `most_bytes`.
  std::shared_ptr<Allocation> allocate(int64_t bytes, Purpose purpose);
  // In pieces if need be.
  std::shared_ptr<Allocation> allocate_weight(int64_t bits, Dim rows);
  // Marks the end of a run, and destroys the idle buffers that the last `runs_kept` did not use.
  void trim(uint32_t runs_kept);

 private:
  friend class Allocation;
  struct Block {
    BufferId id;
    size_t bytes;
    Purpose purpose;
    bool is_idle;
    uint32_t last_run;
  };

  void release(BufferId id);

  std::shared_ptr<Host> host_;
  DeviceTraits traits_;
  std::vector<Block> blocks_;  // By rising id. Weights are not among them.
  BufferId last_id_ = 0;
  uint32_t run_ = 0;
};

}  // namespace weft::gpu
