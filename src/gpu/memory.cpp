#include "gpu/memory.h"

#include <algorithm>
#include <bit>

#include "core/checked.h"
#include "core/error.h"

namespace weft::gpu {
namespace {

constexpr size_t kQuadBytes = 16;
constexpr size_t kLeastBytes = 1024;
constexpr size_t kMostWaste = 4;

// One of eight sizes between two powers of two, so that a slightly longer sequence fits too.
size_t size_class(size_t bytes) { return round_up(bytes, std::max(std::bit_floor(bytes) / 8, kLeastBytes)); }

}  // namespace

Allocation::~Allocation() {
  if (memory_) memory_->release(id);
}

std::shared_ptr<Allocation> Memory::allocate(int64_t bytes, Purpose purpose) {
  if (bytes > static_cast<int64_t>(traits_.most_bytes)) {
    fail(ErrorCode::kLimit, "{} bytes are needed in one buffer, but the device's limit is {}", bytes,
         traits_.most_bytes);
  }
  const size_t needed = round_up(std::max<size_t>(to_size(bytes), 1), kQuadBytes);
  const size_t size = purpose == Purpose::kWeight ? needed : std::min(size_class(needed), traits_.most_bytes);
  for (Block& block : blocks_) {
    if (!block.is_idle || block.purpose != purpose || block.bytes < needed || block.bytes / kMostWaste > size) continue;
    auto allocation = std::make_shared<Allocation>(shared_from_this(), block.id, false);
    block.is_idle = false;
    return allocation;
  }
  auto allocation = std::make_shared<Allocation>(shared_from_this(), ++last_id_, purpose == Purpose::kWeight);
  if (purpose != Purpose::kWeight) blocks_.push_back({last_id_, size, purpose, false, run_});
  host_->create_buffer(last_id_, size, false);
  return allocation;
}

std::shared_ptr<Allocation> Memory::allocate_weight(int64_t bits, Dim rows) {
  const auto most = static_cast<int64_t>(traits_.most_bytes);
  const int64_t step = bits / rows * kPieceRows / 8, bytes = ceil_div<int64_t>(bits, 8);
  if (bytes <= most || step > most) return allocate(bytes, Purpose::kWeight);
  Pieces pieces = {.all_rows = rows, .rows = most / step * kPieceRows, .bytes = most / step * step};
  for (int64_t left = bytes; left > 0; left -= pieces.bytes) {
    pieces.buffers.push_back(allocate(std::min(left, pieces.bytes), Purpose::kWeight));
  }
  return std::make_shared<Allocation>(std::move(pieces));
}

void Memory::release(BufferId id) {
  const auto block = std::ranges::lower_bound(blocks_, id, {}, &Block::id);
  if (block == blocks_.end() || block->id != id) return host_->destroy_buffer(id);
  block->is_idle = true;
  block->last_run = run_;
}

void Memory::trim(uint32_t runs_kept) {
  ++run_;
  std::erase_if(blocks_, [&](const Block& block) {
    const bool is_stale = block.is_idle && run_ - block.last_run > runs_kept;
    if (is_stale) host_->destroy_buffer(block.id);
    return is_stale;
  });
}

}  // namespace weft::gpu
