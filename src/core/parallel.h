#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/buffer.h"
#include "core/function_ref.h"

// The engine's one thread pool. A body works on plain pointers: it must not make, copy or drop a Buffer or a Tensor.
// Its results must not depend on how the work was split. An exception that it throws reaches the caller.
namespace weft {

// How many threads a parallel call made now may use, the caller included. One, inside a parallel body.
size_t thread_count();

// Calls body(task, thread) for each task in [0, tasks), with thread < thread_count(). Threads take the next task as
// they come free, so several tasks per thread even out slow cores.
void parallel_tasks(size_t tasks, FunctionRef<void(size_t task, size_t thread)> body);

// Calls body(begin, end) on ranges that cover [0, count). `cost` is roughly the number of simple scalar operations
// per item, and keeps small jobs on the calling thread.
void parallel_for(size_t count, size_t cost, FunctionRef<void(size_t begin, size_t end)> body);
// The same, for a body that needs its thread's Scratch.
void parallel_for(size_t count, size_t cost, FunctionRef<void(size_t begin, size_t end, size_t thread)> body);

// Uninitialised working memory for each thread of a parallel call.
class Scratch {
 public:
  template <class T>
  static Scratch of(int64_t count_per_thread) {
    return {count_per_thread, sizeof(T)};
  }
  template <class T>
  T* get(size_t thread) const {
    return reinterpret_cast<T*>(buffer_.data() + thread * stride_);
  }

 private:
  Scratch(int64_t count, size_t element_bytes);
  size_t stride_;
  Buffer buffer_;
};

// Grows the pool to `threads`, the caller included, without waiting for them. Does nothing in a build without threads.
void start_threads(size_t threads);
// Those that have come up, the caller included.
size_t threads_running();

// Caps the threads that parallel calls use while it lives. Outside any, the cap is one.
class ThreadLimit {
 public:
  explicit ThreadLimit(size_t threads);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  size_t previous_;
};

// A host on another thread sets this to stop the current run. Parallel calls check it between tasks.
std::atomic<int32_t>& abort_flag();
// Throws kAborted if the flag is set. For long loops that are not parallel calls.
void check_abort();

}  // namespace weft
