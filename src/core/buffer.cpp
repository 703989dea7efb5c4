#include "core/buffer.h"

#include <algorithm>
#include <cstdlib>

#include "core/checked.h"
#include "core/error.h"
#include "core/limits.h"

#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

namespace weft {
namespace {

// A block may serve a smaller request than the one that it was made for. Its capacity is then that request's, and the
// rest counts as pooled, so the live bytes of a run do not depend on what ran before it.
struct Allocation : Buffer::Block {
  size_t allocated;
};

// An idle block outlives this many runs, so that a few models or shapes can take turns and still find theirs.
constexpr uint32_t kRunsKept = 4;
// A request that the pool cannot serve first makes it shrink to this, or to the live bytes if they are more. That
// bounds what runs with ever-changing shapes can strand.
constexpr uint64_t kIdleBytesKept = 32 << 20;
// Keeps the search short.
constexpr size_t kMostIdleBlocks = 256;

// The size is kept beside the pointer, since a search that read each block would miss the cache at each.
struct IdleBlock {
  Allocation* block;
  size_t allocated;
};

struct Pool {
  IdleBlock idle[kMostIdleBlocks];  // Most recently dropped last.
  size_t idle_count;
  uint32_t scopes;
  uint32_t run;
  MemoryStats stats;
};

constinit Pool pool = {};

// Frees the idle blocks for which `unwanted` holds, oldest first.
template <class Predicate>
void evict(Predicate unwanted) {
  size_t kept = 0;
  for (size_t i = 0; i < pool.idle_count; ++i) {
    Allocation* block = pool.idle[i].block;
    if (unwanted(*block)) {
      pool.stats.pooled_bytes -= block->allocated;
      std::free(block);
    } else {
      pool.idle[kept++] = pool.idle[i];
    }
  }
  pool.idle_count = kept;
}

// The tightest fit, and among equals the latest, which is the likeliest to be in cache.
Allocation* take_idle(size_t capacity) {
  size_t best = pool.idle_count;
  size_t best_waste = capacity / 2 + 1;
  for (size_t i = pool.idle_count; i-- > 0 && best_waste > 0;) {
    if (pool.idle[i].allocated >= capacity && pool.idle[i].allocated - capacity < best_waste) {
      best = i;
      best_waste = pool.idle[i].allocated - capacity;
    }
  }
  if (best == pool.idle_count) return nullptr;
  Allocation* block = pool.idle[best].block;
  --pool.idle_count;
  for (size_t i = best; i < pool.idle_count; ++i) pool.idle[i] = pool.idle[i + 1];
  block->capacity = capacity;
  pool.stats.pooled_bytes -= capacity;
  ++pool.stats.pool_hits;
  return block;
}

Allocation* allocate(size_t capacity) {
  evict([](const Allocation&) { return pool.stats.pooled_bytes > std::max(kIdleBytesKept, pool.stats.live_bytes); });
  const size_t total = sizeof(Allocation) + kBufferAlignment + capacity;
  void* memory = std::malloc(total);
  if (memory == nullptr) {
    drain_pool();
    memory = std::malloc(total);
  }
  if (memory == nullptr) {
    fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate {} bytes beside the {} in use", capacity,
         pool.stats.live_bytes);
  }
  ++pool.stats.allocations;
  auto* block = static_cast<Allocation*>(memory);
  block->data = __builtin_align_up(reinterpret_cast<std::byte*>(block + 1), kBufferAlignment);
  block->capacity = block->allocated = capacity;
  return block;
}

}  // namespace

Buffer::Buffer(int64_t bytes) {
  if (bytes < 0 || bytes > kMaxTensorBytes) {
    fail(ErrorCode::kLimit, "{} bytes are needed at once, which is above the limit of {}", bytes, kMaxTensorBytes);
  }
  const size_t capacity = round_up(std::max<size_t>(static_cast<size_t>(bytes), 1), kBufferAlignment);
  block_ = pool.scopes > 0 ? take_idle(capacity) : nullptr;
  if (block_ == nullptr) block_ = allocate(capacity);
  block_->references = 1;
  pool.stats.live_bytes += block_->capacity;
  pool.stats.peak_bytes = std::max(pool.stats.peak_bytes, pool.stats.live_bytes);
  ASAN_POISON_MEMORY_REGION(block_->data, block_->capacity);
  ASAN_UNPOISON_MEMORY_REGION(block_->data, static_cast<size_t>(bytes));
}

Buffer Buffer::array(int64_t count, size_t element_bytes) {
  return Buffer(checked_mul(count, static_cast<int64_t>(element_bytes)));
}

void Buffer::release() noexcept {
  if (--block_->references > 0) return;
  auto* block = static_cast<Allocation*>(block_);
  pool.stats.live_bytes -= block->capacity;
  if (pool.scopes == 0 || pool.idle_count == kMostIdleBlocks) {
    pool.stats.pooled_bytes -= block->allocated - block->capacity;
    std::free(block);
    return;
  }
  ASAN_POISON_MEMORY_REGION(block->data, block->capacity);
  block->last_run = pool.run;
  pool.idle[pool.idle_count++] = {.block = block, .allocated = block->allocated};
  pool.stats.pooled_bytes += block->capacity;
}

PoolScope::PoolScope() { ++pool.scopes; }

PoolScope::~PoolScope() { --pool.scopes; }

void age_pool() {
  ++pool.run;
  evict([](const Allocation& block) { return pool.run - block.last_run > kRunsKept; });
}

void drain_pool() {
  evict([](const Allocation&) { return true; });
}

const MemoryStats& memory_stats() { return pool.stats; }

void reset_peak_bytes(uint64_t at_least) { pool.stats.peak_bytes = std::max(pool.stats.live_bytes, at_least); }

}  // namespace weft
