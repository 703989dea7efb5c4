#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

// All tensor and scratch memory. Buffers are made, copied and dropped on the engine's own thread only: pool threads
// get plain pointers.
namespace weft {

inline constexpr size_t kBufferAlignment = 64;

// A shared, uninitialised, aligned block of memory.
class Buffer {
 public:
  Buffer() = default;
  // Throws kLimit past kMaxTensorBytes, or kOutOfMemory.
  explicit Buffer(int64_t bytes);
  template <class T>
  static Buffer of(int64_t count) {
    return array(count, sizeof(T));
  }
  static Buffer array(int64_t count, size_t element_bytes);

  Buffer(const Buffer& other) : block_(other.block_) {
    if (block_ != nullptr) ++block_->references;
  }
  Buffer(Buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    if (block_ != nullptr) release();
  }

  explicit operator bool() const { return block_ != nullptr; }
  template <class T = std::byte>
  T* data() const {
    return block_ == nullptr ? nullptr : static_cast<T*>(block_->data);
  }
  size_t capacity() const { return block_ == nullptr ? 0 : block_->capacity; }
  // Nothing else refers to this memory, so its holder may overwrite it.
  bool unique() const { return block_ != nullptr && block_->references == 1; }

  struct Block {
    void* data;
    size_t capacity;
    uint32_t references;
    uint32_t last_run;
  };

 private:
  void release() noexcept;
  Block* block_ = nullptr;
};

// While one of these lives, dropped buffers go to a pool from which later ones are taken. The pool outlasts the scope.
class PoolScope {
 public:
  PoolScope();
  ~PoolScope();
  PoolScope(const PoolScope&) = delete;
  PoolScope& operator=(const PoolScope&) = delete;
};

// Marks the end of a run, and returns to the heap what recent runs did not use.
void age_pool();
// Returns every idle buffer to the heap.
void drain_pool();

struct MemoryStats {
  uint64_t live_bytes = 0;
  uint64_t peak_bytes = 0;
  uint64_t pooled_bytes = 0;
  uint64_t allocations = 0;  // Buffers taken from the heap.
  uint64_t pool_hits = 0;    // Buffers taken from the pool.
};

const MemoryStats& memory_stats();
// Restarts the peak from the live bytes, or from `at_least` if that is more.
void reset_peak_bytes(uint64_t at_least = 0);

}  // namespace weft
