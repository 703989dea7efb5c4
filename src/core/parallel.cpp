#include "core/parallel.h"

#include <algorithm>

#include "core/checked.h"
#include "core/errands.h"
#include "core/error.h"
#include "core/limits.h"

#ifdef WEFT_THREADS
#include "core/clock.h"
#include "core/thread_governor.h"
#include "core/thread_pool.h"
#endif

namespace weft {
namespace {

// Work below this many simple operations is not worth a hand-over to another thread.
constexpr uint64_t kLeastTaskCost = 16384;
// Work above this is split even on one thread, so that an abort is heard, and so that V8, which only swaps in
// optimised code between calls, gets the chance.
constexpr uint64_t kMostTaskCost = uint64_t{1} << 23;
constexpr size_t kTasksPerThread = 8;

// Written only by the engine's thread, and never while a job is under way. It is 1 during one.
size_t thread_limit = 1;
std::atomic<int32_t> abort_requested = 0;
const Errands* errands = nullptr;

#ifdef WEFT_THREADS
// Never destroyed: its workers outlive main.
[[clang::no_destroy]] ThreadPool pool;
ThreadGovernor governor;

void run_job(size_t tasks, size_t wanted_threads, ThreadPool::Body body) {
  const size_t threads = governor.threads(wanted_threads);
  if (threads > 1) {
    const JobTimes times = pool.run(tasks, threads, body, errands);
    governor.charge(pool.take_pause_ms());
    governor.record(threads, times);
    return;
  }
  const double start_ms = now_ms();
  for (size_t task = 0; task < tasks; ++task) body(task, 0);
  governor.record(1, {.elapsed_ms = now_ms() - start_ms});
}
#endif

}  // namespace

size_t thread_count() { return thread_limit; }

ThreadLimit::ThreadLimit([[maybe_unused]] size_t threads) : previous_(thread_limit) {
#ifdef WEFT_THREADS
  thread_limit = std::clamp<size_t>(threads, 1, pool.started());
#endif
}

ThreadLimit::~ThreadLimit() { thread_limit = previous_; }

Errands::Errands(FunctionRef<bool()> errand) : errand_(errand), previous_(errands) { errands = this; }

Errands::~Errands() { errands = previous_; }

#ifdef WEFT_THREADS
void start_threads(size_t threads) { pool.grow(std::min(threads, kMaxThreads)); }
size_t threads_running() { return pool.running(); }
#else
void start_threads(size_t) {}
size_t threads_running() { return 1; }
#endif

void parallel_tasks(size_t tasks, FunctionRef<void(size_t, size_t)> body) {
#ifdef WEFT_THREADS
  if (const size_t threads = thread_limit; threads > 1 && tasks > 1) {
    const ThreadLimit nested(1);
    for (size_t first = 0; first < tasks;) {
      const size_t count = std::min(tasks - first, ThreadPool::kMostTasks);
      run_job(count, threads, [&](size_t task, size_t thread) {
        check_abort();
        body(first + task, thread);
      });
      first += count;
    }
    return;
  }
#endif
  for (size_t task = 0; task < tasks; ++task) {
    check_abort();
    body(task, 0);
  }
}

void parallel_for(size_t count, size_t cost, FunctionRef<void(size_t, size_t, size_t)> body) {
  if (count == 0) return;
  const uint64_t total = uint64_t{count} * std::max<size_t>(cost, 1);
  uint64_t tasks = thread_limit == 1 ? 1 : std::min<uint64_t>(total / kLeastTaskCost, thread_limit * kTasksPerThread);
  tasks = std::min<uint64_t>(std::max(tasks, total / kMostTaskCost), count);
  if (tasks <= 1) return body(0, count, 0);
  parallel_tasks(static_cast<size_t>(tasks), [&](size_t task, size_t thread) {
    body(static_cast<size_t>(uint64_t{count} * task / tasks), static_cast<size_t>(uint64_t{count} * (task + 1) / tasks),
         thread);
  });
}

void parallel_for(size_t count, size_t cost, FunctionRef<void(size_t, size_t)> body) {
  parallel_for(count, cost, [&](size_t begin, size_t end, size_t) { body(begin, end); });
}

Scratch::Scratch(int64_t count, size_t element_bytes)
    : stride_(to_size(round_up<int64_t>(checked_mul(count, static_cast<int64_t>(element_bytes)), kBufferAlignment))),
      buffer_(Buffer::array(static_cast<int64_t>(thread_count()), stride_)) {}

std::atomic<int32_t>& abort_flag() { return abort_requested; }

void check_abort() {
  if (abort_requested.load(std::memory_order_relaxed) != 0) fail(ErrorCode::kAborted, "the run was aborted");
}

}  // namespace weft
