#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <exception>
#include <utility>

#include "core/clock.h"
#include "core/limits.h"
#include "core/parallel.h"

// Part of parallel.cpp, in builds with threads.
namespace weft {

// The caller works on a job too, and waits only for tasks that another thread has begun. So a worker that is asleep,
// descheduled or not yet started costs nothing, and the pool may grow without the event loop turning.
class ThreadPool {
 public:
  using Body = FunctionRef<void(size_t, size_t)>;

  void grow(size_t threads) {
    for (; started_ + 1 < threads; ++started_) {
      pthread_t thread = {};
      if (pthread_create(&thread, nullptr, worker_main, this) != 0) return;
      pthread_detach(thread);
    }
  }

  size_t started() const { return started_ + 1; }
  size_t running() const { return running_.load() + 1; }

  // At most kMostTasks.
  void run(size_t tasks, size_t threads, Body body) {
    body_ = &body;
    for (size_t thread = 0; thread < threads; ++thread) {
      shares_[thread].next.store(static_cast<uint32_t>(tasks * thread / threads), std::memory_order_relaxed);
      shares_[thread].end = static_cast<uint32_t>(tasks * (thread + 1) / threads);
    }
    unfinished_.store(static_cast<uint32_t>(tasks), std::memory_order_relaxed);
    job_.store(uint64_t{threads} << 48 | uint64_t{tasks} << 24);
    wake(threads);
    work(0);
    while (unfinished_.load(std::memory_order_acquire) != 0) {
    }
    if (failed_.load(std::memory_order_relaxed)) {
      failed_.store(false, std::memory_order_relaxed);
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

  static constexpr size_t kMostTasks = (1 << 24) - 1;

 private:
  // Long enough to bridge the serial steps between a model's kernels, and short enough to go unnoticed when idle.
  static constexpr double kSpinMilliseconds = 1;

  struct alignas(64) Sleeper {
    std::atomic<int32_t> asleep = 0;
  };

  // Each thread starts on a run of tasks of its own, so that it reads memory in order, which the processor can fetch
  // ahead of, and tends to get the part that it wrote in the job before.
  struct alignas(64) Share {
    std::atomic<uint32_t> next = 0;
    uint32_t end = 0;
  };

  // For a thread that has made a claim, so some share has a task left for it.
  size_t take_task(size_t thread, size_t threads) {
    for (;; thread = thread + 1 == threads ? 0 : thread + 1) {
      Share& share = shares_[thread];
      if (share.next.load(std::memory_order_relaxed) >= share.end) continue;
      const uint32_t task = share.next.fetch_add(1, std::memory_order_relaxed);
      if (task < share.end) return task;
    }
  }

  static bool has_task(uint64_t job, size_t thread) {
    return thread < job >> 48 && (job & kMostTasks) < (job >> 24 & kMostTasks);
  }

  // The thread limit, the task count and the count of claims share one word, so a claim cannot straddle two jobs.
  void work(size_t thread) {
    for (uint64_t job = job_.load(); has_task(job, thread);) {
      if (!job_.compare_exchange_weak(job, job + 1)) continue;
      try {
        if (!failed_.load(std::memory_order_relaxed))
          (*body_)(take_task(thread, static_cast<size_t>(job >> 48)), thread);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
      unfinished_.fetch_sub(1, std::memory_order_release);
      job = job_.load();
    }
  }

  void wake(size_t threads) {
    for (size_t thread = 1; thread < threads; ++thread) {
      std::atomic<int32_t>& asleep = sleepers_[thread].asleep;
      if (asleep.load() == 0 || asleep.exchange(0) == 0) continue;
#ifdef __EMSCRIPTEN__
      __builtin_wasm_memory_atomic_notify(reinterpret_cast<int*>(&asleep), 1);
#else
      asleep.notify_one();
#endif
    }
  }

  void await_task(size_t thread) {
    double deadline = 0;
    for (uint32_t spins = 1; !has_task(job_.load(std::memory_order_relaxed), thread); ++spins) {
      if (spins % 8192 != 0) continue;
      if (deadline == 0) deadline = now_ms() + kSpinMilliseconds;
      if (now_ms() < deadline) continue;
      std::atomic<int32_t>& asleep = sleepers_[thread].asleep;
      asleep.store(1);
      if (!has_task(job_.load(), thread)) {
#ifdef __EMSCRIPTEN__
        __builtin_wasm_memory_atomic_wait32(reinterpret_cast<int*>(&asleep), 1, -1);
#else
        asleep.wait(1);
#endif
      }
      asleep.store(0);
      return;
    }
  }

  static void* worker_main(void* self) {
    auto& pool = *static_cast<ThreadPool*>(self);
    const size_t thread = ++pool.running_;
    for (;;) {
      pool.await_task(thread);
      pool.work(thread);
    }
  }

  alignas(64) std::atomic<uint64_t> job_ = 0;
  alignas(64) std::atomic<uint32_t> unfinished_ = 0;
  alignas(64) const Body* body_ = nullptr;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  size_t started_ = 0;
  std::atomic<size_t> running_ = 0;
  Share shares_[kMaxThreads];
  Sleeper sleepers_[kMaxThreads];
};

}  // namespace weft
