#include "core/parallel.h"

#include <gtest/gtest.h>

#include <algorithm>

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

INSTANTIATE_TEST_SUITE_P(Counts, Threads, ::testing::Values(0, 1, 2, 3, 7));

}  // namespace
}  // namespace weft::testing
