// Also built alone, under ThreadSanitizer, so it may use only src/core and the GEMM.
#include "core/parallel.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/thread_pool.h"
#include "kernels/gemm/gemm.h"
#include "support.h"

namespace weft::testing {
namespace {

class Threads : public ::testing::TestWithParam<size_t> {
 protected:
  void SetUp() override { start_threads(GetParam()); }
};

TEST_P(Threads, CoverEachItemOnceAndNeverShareAThreadIndex) {
  const ThreadLimit limit(GetParam());
  const size_t threads = thread_count();
  ASSERT_EQ(threads, std::max<size_t>(GetParam(), 1));
  for (const size_t count : {0, 1, 2, 7, 1009}) {
    for (const size_t cost : {0, 100, 1 << 30}) {
      std::vector<int> visits(count);
      std::vector<std::atomic<int>> busy(threads);
      parallel_for(count, cost, [&](size_t begin, size_t end, size_t thread) {
        EXPECT_EQ(busy.at(thread)++, 0);
        parallel_tasks(end - begin, [&](size_t i, size_t) { ++visits.at(begin + i); });
        --busy[thread];
      });
      EXPECT_EQ(visits, std::vector<int>(count, 1));
    }
  }
}

TEST_P(Threads, PassOnAnExceptionAndWorkOnAfterwards) {
  const ThreadLimit limit(GetParam());
  const size_t threads = thread_count();
  for (size_t round = 0; round < 20; ++round) {
    const auto throwing = [&](size_t task, size_t) {
      if (task % 20 == round) fail(ErrorCode::kIo, "task {}", task);
    };
    EXPECT_EQ(failure_of([&] { parallel_tasks(60, throwing); }), ErrorCode::kIo);
    std::atomic<size_t> sum = 0;
    parallel_tasks(60, [&](size_t task, size_t) { sum += task; });
    EXPECT_EQ(sum, 60U * 59 / 2);
    EXPECT_EQ(thread_count(), threads);
  }
}

TEST_P(Threads, StopSoonAfterAnAbort) {
  const ThreadLimit limit(GetParam());
  std::atomic<size_t> begun = 0;
  const auto aborting = [&](size_t, size_t) {
    ++begun;
    abort_flag() = 1;
  };
  EXPECT_EQ(failure_of([&] { parallel_tasks(1000, aborting); }), ErrorCode::kAborted);
  abort_flag() = 0;
  EXPECT_LE(begun, thread_count());
}

// Without a governor, so that a test may count on its workers however busy the machine is.
ThreadPool& bare_pool(size_t threads) {
  [[clang::no_destroy]] static ThreadPool pool;
  pool.grow(threads);
  return pool;
}

// Each task waits for a second thread, so that the caller cannot do a whole job alone on a busy machine.
TEST_P(Threads, SeeEachOthersWritesThroughSleepsAndChangingLimits) {
  const size_t most = std::max<size_t>(GetParam(), 1);
  Dice dice(GetParam());
  std::vector<size_t> before(64);
  std::vector<size_t> after(before.size());
  for (size_t round = 0; round < 40; ++round) {
    if (dice.one_in(4)) std::this_thread::sleep_for(std::chrono::milliseconds(3));
    const bool caller_sleeps = dice.one_in(4);
    const size_t threads = dice.below(most) + 1;
    const size_t company = std::min<size_t>(threads, 2);
    std::vector<size_t> scratch(threads);
    std::atomic<size_t> begun = 0;
    bare_pool(most).run(before.size(), threads, [&](size_t task, size_t thread) {
      // Relaxed, or it would order the accesses in the pool's place.
      begun.fetch_add(1, std::memory_order_relaxed);
      while (begun.load(std::memory_order_relaxed) < company) std::this_thread::yield();
      if (caller_sleeps && thread != 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      scratch.at(thread) = before[(task + round) % before.size()] + 1;
      after[task] = scratch[thread];
    });
    before.swap(after);
    ASSERT_EQ(before, std::vector<size_t>(before.size(), round + 1));
  }
}

TEST(ThreadPool, GivesErrandsToTheCallerWhileTasksAreLeft) {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> errands_left = 3;
  const auto errand = [&] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return errands_left > 0 && errands_left-- > 0;
  };
  const Errands errands(errand);
  std::vector<int> visits(8);
  const auto body = [&](size_t task, size_t thread) {
    // The job must look long to the caller, and the worker must not finish it meanwhile.
    if (thread == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    while (thread != 0 && errands_left > 0) std::this_thread::yield();
    ++visits.at(task);
  };
  bare_pool(2).run(visits.size(), 2, body, &errands);
  EXPECT_EQ(errands_left, 0);
  EXPECT_EQ(visits, std::vector<int>(8, 1));
}

TEST_P(Threads, HearAnAbortFromAnotherThread) {
  const ThreadLimit limit(GetParam());
  std::thread host([] { abort_flag() = 1; });
  const auto endless = [] {
    for (;;) parallel_tasks(16, [](size_t, size_t) { std::this_thread::yield(); });
  };
  EXPECT_EQ(failure_of(endless), ErrorCode::kAborted);
  host.join();
  abort_flag() = 0;
}

TEST_P(Threads, PackAndMultiplyToTheSameBitsAsOne) {
  constexpr size_t kDepth = 203;
  constexpr size_t kColumns = 301;
  Dice dice(1);
  std::vector<float> numbers(kDepth * kColumns);
  for (float& number : numbers) number = static_cast<float>(dice.uniform());
  const auto product = [&](size_t rows, size_t threads) {
    const ThreadLimit limit(threads);
    const Buffer packed = Buffer::of<float>(static_cast<int64_t>(kernels::packed_b_size(kDepth, kColumns)));
    std::vector<float> c(rows * kColumns);
    kernels::pack_b(numbers.data(), kColumns, 1, kDepth, kColumns, packed.data<float>());
    kernels::gemm({rows, kColumns, kDepth, numbers.data(), kDepth, packed.data<float>(), c.data(), kColumns});
    return c;
  };
  for (const size_t rows : {1, 53}) EXPECT_EQ(product(rows, GetParam()), product(rows, 1));
}

INSTANTIATE_TEST_SUITE_P(Counts, Threads, ::testing::Values(0, 1, 2, 3, 7));

}  // namespace
}  // namespace weft::testing
