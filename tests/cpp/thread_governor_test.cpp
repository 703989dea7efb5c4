// Runs the governor and the job timer against simulated machines, so nothing here depends on a real clock.
#include "core/thread_governor.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "core/job_timer.h"

namespace weft::testing {
namespace {

// Times a job of which the caller does the tasks that take `own_ms`, and then waits for `wait_ms`.
JobTimes time_job(size_t tasks, const std::vector<double>& own_ms, double wait_ms = 0) {
  double now = 100;
  JobTimer timer(tasks, now);
  for (const double ms : own_ms) {
    now += ms;
    if (timer.count_task()) timer.lap(now);
  }
  if (timer.has_untimed_tasks()) timer.lap(now);
  return timer.finish(now + wait_ms);
}

TEST(JobTimer, EstimatesTheTimeAloneWithoutStalls) {
  struct Case {
    const char* name;
    size_t tasks;
    std::vector<double> own_ms;
    double wait_ms;
    double alone_ms;
  };
  const Case cases[] = {
      {"an even split", 8, {1, 1, 1, 1}, 0, 8},
      {"tasks of growing size", 8, {1, 2, 3, 4}, 0, 20},
      {"short tasks", 40, std::vector(20, 0.005), 0, 0.2},
      {"more tasks than are remembered", 100, std::vector(50, 1.0), 0, 100},
      {"a descheduled worker", 4, {1, 1, 1}, 4, 4},
      {"a stall in the first task", 8, {5, 0.1, 0.1}, 0, 0.8},
      {"two stalls", 10, {0.1, 3, 0.1, 50, 0.1}, 0, 1},
      {"a stall among short tasks", 16, {0.005, 0.005, 4, 0.005}, 0, 0.08},
      {"a caller that got no task", 16, {}, 2, 0},
      {"one long task, which may have been a stall", 2, {7}, 1, 8},
  };
  for (const Case& c : cases) EXPECT_NEAR(time_job(c.tasks, c.own_ms, c.wait_ms).alone_ms, c.alone_ms, 1e-9) << c.name;
}

TEST(JobTimer, CountsErrandsButNotWakingAsWork) {
  JobTimer timer(4, 0);
  timer.skip(0.05);
  ASSERT_TRUE(timer.count_task());
  timer.lap(0.15);
  timer.errand(0.35);
  const JobTimes times = timer.finish(0.35);
  EXPECT_NEAR(times.elapsed_ms, 0.35, 1e-9);
  EXPECT_NEAR(times.alone_ms, 0.6, 1e-9);
}

// How long the threads are held up in a job that starts at `now_ms`, and would otherwise take `ms`.
using Machine = std::function<double(size_t threads, double now_ms, double ms)>;

bool crosses(double period_ms, double now_ms, double ms) {
  return std::floor((now_ms + ms) / period_ms) > std::floor(now_ms / period_ms);
}

const Machine kIdle = [](size_t, double, double) { return 0.0; };

// With more threads than free cores, one of them is descheduled most of the time.
Machine with_free_cores(size_t cores) {
  return [=](size_t threads, double now_ms, double ms) { return threads > cores && crosses(2, now_ms, ms) ? 4.0 : 0; };
}

// All threads stop once they have used their share of each 100 ms.
Machine with_quota(double cores) {
  return [=, period = 0.0, used_ms = 0.0](size_t threads, double now_ms, double ms) mutable {
    if (std::floor(now_ms / 100) != period) used_ms = 0;
    period = std::floor(now_ms / 100);
    used_ms += static_cast<double>(threads) * ms;
    return used_ms > cores * 100 ? std::max((period + 1) * 100 - (now_ms + ms), 0.0) : 0;
  };
}

double speed_of(size_t threads) { return 1 + 0.6 * static_cast<double>(threads - 1); }

// The time for `work_ms` of work in jobs of 0.2 ms. Without a governor, every job gets `wanted` threads.
double simulate(ThreadGovernor* governor, size_t wanted, const Machine& given, double work_ms) {
  constexpr double kJobMs = 0.2;
  const Machine machine = given;
  double now_ms = 0;
  for (int job = 0; job < work_ms / kJobMs; ++job) {
    const size_t threads = governor != nullptr ? governor->threads(wanted) : wanted;
    const double ms = kJobMs / speed_of(threads);
    const double elapsed_ms = ms + machine(threads, now_ms, ms);
    if (governor != nullptr) governor->record(threads, {.elapsed_ms = elapsed_ms, .alone_ms = kJobMs});
    now_ms += elapsed_ms;
  }
  return now_ms;
}

TEST(ThreadGovernor, ComesCloseToTheBestFixedCount) {
  struct Case {
    const char* name;
    size_t wanted;
    Machine machine;
    size_t best;
  };
  const Case cases[] = {
      {"one of two cores is busy", 2, with_free_cores(1), 1},
      {"seven of eight are busy", 8, with_free_cores(1), 1},
      {"two of eight are busy", 8, with_free_cores(6), 6},
      {"a quota of half a core", 2, with_quota(0.5), 1},
      {"a quota of one core", 2, with_quota(1), 1},
      {"a quota of one core in eight", 8, with_quota(1), 1},
      {"a quota of two cores in eight", 8, with_quota(2), 2},
      {"a quota that two threads barely reach", 2, with_quota(1.8), 2},
  };
  for (const Case& c : cases) {
    ThreadGovernor governor;
    const double best_ms = simulate(nullptr, c.best, c.machine, 10'000);
    EXPECT_LT(simulate(&governor, c.wanted, c.machine, 10'000), 1.1 * best_ms) << c.name;
  }
}

TEST(ThreadGovernor, KeepsEveryThreadThroughOccasionalStalls) {
  const Machine collecting = [](size_t, double now_ms, double ms) { return crosses(500, now_ms, ms) ? 50.0 : 0; };
  for (const size_t wanted : {2, 3, 8}) {
    for (const Machine& machine : {kIdle, collecting}) {
      ThreadGovernor governor;
      EXPECT_EQ(simulate(&governor, wanted, machine, 5000), simulate(nullptr, wanted, machine, 5000));
    }
  }
}

TEST(ThreadGovernor, TakesItsThreadsBackWhenTheMachineIsFree) {
  for (const size_t wanted : {2, 8}) {
    ThreadGovernor governor;
    simulate(&governor, wanted, with_free_cores(1), 5000);
    simulate(&governor, wanted, kIdle, 4000);
    EXPECT_EQ(governor.threads(wanted), wanted);
  }
}

TEST(ThreadGovernor, StepsDownAfterAPauseBetweenJobs) {
  ThreadGovernor governor;
  simulate(&governor, 2, kIdle, 1000);
  governor.charge(150);
  simulate(&governor, 2, kIdle, 1);
  EXPECT_EQ(governor.threads(2), 1U);
}

}  // namespace
}  // namespace weft::testing
