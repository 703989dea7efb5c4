#pragma once

#include <pthread.h>

#ifdef __EMSCRIPTEN__
#include <emscripten/threading.h>
#endif

#include <atomic>
#include <cmath>
#include <cstdint>
#include <exception>
#include <utility>

#include "core/clock.h"
#include "core/errands.h"
#include "core/job_timer.h"
#include "core/limits.h"
#include "core/parallel.h"

// Part of parallel.cpp, in builds with threads.
namespace weft {

// Lets one thread sleep until another has made something true.
class alignas(64) Sleeper {
 public:
  // On a page's main thread, which may not block, Emscripten spins instead.
  void sleep_unless(FunctionRef<bool()> ready) {
    asleep_.store(1);
    if (!ready()) {
#ifdef __EMSCRIPTEN__
      emscripten_futex_wait(&asleep_, 1, INFINITY);
#else
      asleep_.wait(1);
#endif
    }
    asleep_.store(0);
  }

  // Returns whether the thread was asleep.
  bool wake() {
    if (asleep_.load() == 0 || asleep_.exchange(0) == 0) return false;
#ifdef __EMSCRIPTEN__
    emscripten_futex_wake(&asleep_, 1);
#else
    asleep_.notify_one();
#endif
    return true;
  }

 private:
  std::atomic<int32_t> asleep_ = 0;
};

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

  // At most kMostTasks. `errands` may be null.
  JobTimes run(size_t tasks, size_t threads, Body body, const Errands* errands = nullptr) {
    body_ = &body;
    for (size_t thread = 0; thread < threads; ++thread) {
      shares_[thread].next.store(static_cast<uint32_t>(tasks * thread / threads), std::memory_order_relaxed);
      shares_[thread].end = static_cast<uint32_t>(tasks * (thread + 1) / threads);
    }
    unfinished_.store(static_cast<uint32_t>(tasks), std::memory_order_relaxed);
    job_.store(uint64_t{threads} << 48 | uint64_t{tasks} << 24);
    JobTimer timer(tasks, now_ms());
    if (wake_workers(threads)) timer.skip(now_ms());
    while (do_task(0)) {
      if (!timer.count_task()) continue;
      timer.lap(now_ms());
      while (errands != nullptr && has_time_for_errand(timer.last_task_ms()) && errands->do_one())
        timer.errand(now_ms());
    }
    if (timer.has_untimed_tasks()) timer.lap(now_ms());
    const bool waited = await_workers();
    if (failed_.load(std::memory_order_relaxed)) {
      failed_.store(false, std::memory_order_relaxed);
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
    return timer.finish(waited ? now_ms() : timer.last_reading_ms());
  }

  // How long the first worker has been held up between jobs, since the last call. A quota stops all threads at once.
  double take_pause_ms() { return pause_ms_.load(std::memory_order_relaxed) == 0 ? 0 : pause_ms_.exchange(0); }

  static constexpr size_t kMostTasks = (1 << 24) - 1;

 private:
  // Long enough to bridge the serial steps between a model's kernels, and short enough to go unnoticed when idle.
  static constexpr double kWorkerSpinMilliseconds = 1;
  // A worker that keeps the caller waiting for longer may have lost its core, and can have the caller's.
  static constexpr double kCallerSpinMilliseconds = 0.25;
  static constexpr uint32_t kSpinsPerReading = 4096;
  // Each worker must have this much left to do, or it would mostly wait for an errand to end.
  static constexpr double kLeastErrandMilliseconds = 0.15;
  // Longer than a scheduler's turn.
  static constexpr double kLeastPauseMilliseconds = 10;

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

  bool has_time_for_errand(double task_ms) const {
    const uint64_t job = job_.load(std::memory_order_relaxed);
    const auto unclaimed = static_cast<double>((job >> 24 & kMostTasks) - (job & kMostTasks));
    const auto workers = static_cast<double>((job >> 48) - 1);
    return task_ms * unclaimed > kLeastErrandMilliseconds * workers;
  }

  // The thread limit, the task count and the count of claims share one word, so a claim cannot straddle two jobs.
  bool claim(size_t thread, uint64_t& job) {
    for (job = job_.load(); has_task(job, thread);) {
      if (job_.compare_exchange_weak(job, job + 1)) return true;
    }
    return false;
  }

  // Returns false if none was left.
  bool do_task(size_t thread) {
    uint64_t job = 0;
    if (!claim(thread, job)) return false;
    try {
      if (!failed_.load(std::memory_order_relaxed)) (*body_)(take_task(thread, static_cast<size_t>(job >> 48)), thread);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    if (unfinished_.fetch_sub(1) == 1) sleepers_[0].wake();
    return true;
  }

  // Returns whether any was asleep.
  bool wake_workers(size_t threads) {
    bool woke = false;
    for (size_t thread = 1; thread < threads; ++thread) woke |= sleepers_[thread].wake();
    return woke;
  }

  // Returns whether that took long enough to measure.
  bool await_workers() {
    double deadline = 0;
    uint32_t spins = 1;
    for (; unfinished_.load() != 0; ++spins) {
      if (spins % kSpinsPerReading != 0) continue;
      const double now = now_ms();
      if (deadline == 0) deadline = now + kCallerSpinMilliseconds;
      if (now >= deadline) sleepers_[0].sleep_unless([&] { return unfinished_.load() == 0; });
    }
    return spins >= kSpinsPerReading;
  }

  void await_task(size_t thread) {
    double start = 0;
    for (uint32_t spins = 1; !has_task(job_.load(std::memory_order_relaxed), thread); ++spins) {
      if (spins % kSpinsPerReading != 0) continue;
      const double now = now_ms();
      if (start == 0) start = now;
      if (now - start < kWorkerSpinMilliseconds) continue;
      if (thread == 1 && now - start > kLeastPauseMilliseconds) pause_ms_ += static_cast<uint32_t>(now - start);
      return sleepers_[thread].sleep_unless([&] { return has_task(job_.load(), thread); });
    }
  }

  static void* worker_main(void* self) {
    auto& pool = *static_cast<ThreadPool*>(self);
    const size_t thread = ++pool.running_;
    for (;;) {
      pool.await_task(thread);
      while (pool.do_task(thread)) {
      }
    }
  }

  alignas(64) std::atomic<uint64_t> job_ = 0;
  alignas(64) std::atomic<uint32_t> unfinished_ = 0;
  alignas(64) const Body* body_ = nullptr;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::atomic<uint32_t> pause_ms_ = 0;
  size_t started_ = 0;
  std::atomic<size_t> running_ = 0;
  Share shares_[kMaxThreads];
  Sleeper sleepers_[kMaxThreads];
};

}  // namespace weft
