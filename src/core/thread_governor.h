#pragma once

#include <algorithm>
#include <cstddef>

#include "core/job_timer.h"
#include "core/limits.h"

// Part of parallel.cpp, in builds with threads.
namespace weft {

// Decides how many threads get a job. Threads that compete for cores, or use up a CPU quota, are slower than fewer
// would be. So each job's gain or loss against the next smaller count goes into a balance. When that runs out, the
// count steps down for a rest, and then steps up again on trial. Every duration is time spent in jobs, so a program
// that runs a model only now and then does not pay for a trial each time.
class ThreadGovernor {
 public:
  size_t threads(size_t wanted) {
    if (ceiling_ < wanted && rest_left_ms_ <= 0 && trial_left_ms_ <= 0) {
      ceiling_ += std::max<size_t>(ceiling_ / 2, 1);
      balance_ms_ = kOpeningBalanceMs;
      trial_left_ms_ = kTrialMs;
    }
    return std::min(wanted, ceiling_);
  }

  void record(size_t threads, JobTimes job) {
    rest_left_ms_ -= job.elapsed_ms;
    if (threads == 1) return;
    const size_t fewer = threads * 3 / 4;
    const double gain_ms = time_on(fewer, threads, job) - job.elapsed_ms;
    balance_ms_ = std::min(balance_ms_ + (gain_ms > 0 ? kShareOfGain * gain_ms : gain_ms), kMostBalanceMs);
    if (balance_ms_ < 0) {
      ceiling_ = fewer;
      balance_ms_ = kOpeningBalanceMs;
      trial_left_ms_ = 0;
      rest_left_ms_ = next_rest_ms_;
      next_rest_ms_ = std::min(next_rest_ms_ * kRestGrowth, kLongestRestMs);
    } else if (trial_left_ms_ > 0) {
      trial_left_ms_ -= job.elapsed_ms;
      if (trial_left_ms_ <= 0) next_rest_ms_ = kShortestRestMs;
    }
  }

  // Time that was lost between jobs.
  void charge(double ms) { balance_ms_ -= ms; }

 private:
  // Tasks take longer beside another thread's than they would alone, so a job's gain is less than it seems.
  static constexpr double kShareOfGain = 0.5;
  // What a failed trial costs, besides the stall that ends it.
  static constexpr double kOpeningBalanceMs = 10;
  // Enough to ride out a long garbage collection. It is also the most that is lost when a machine turns busy.
  static constexpr double kMostBalanceMs = 100;
  // Longer than two periods of a quota, each of which starts out well.
  static constexpr double kTrialMs = 250;
  static constexpr double kShortestRestMs = 100;
  static constexpr double kLongestRestMs = 1200;
  static constexpr double kRestGrowth = 3;

  // Supposes that every worker added as much to the speed as any other.
  static double time_on(size_t fewer, size_t threads, JobTimes job) {
    if (job.alone_ms <= job.elapsed_ms || job.elapsed_ms <= 0) return job.alone_ms;
    const double per_worker = (job.alone_ms / job.elapsed_ms - 1) / static_cast<double>(threads - 1);
    return job.alone_ms / (1 + per_worker * static_cast<double>(fewer - 1));
  }

  size_t ceiling_ = kMaxThreads;
  double balance_ms_ = kOpeningBalanceMs;
  double rest_left_ms_ = 0;
  double trial_left_ms_ = 0;
  double next_rest_ms_ = kShortestRestMs;
};

}  // namespace weft
