#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

// Part of parallel.cpp, in builds with threads.
namespace weft {

struct JobTimes {
  double elapsed_ms = 0;
  // An estimate of what the caller would have taken alone, on a core of its own.
  double alone_ms = 0;
};

// Times the caller's own tasks in one job, and estimates from them what the whole job was worth. WebAssembly has no
// clock of processor time, so a task during which the caller was descheduled is told by how far it stands out.
class JobTimer {
 public:
  JobTimer(size_t tasks, double start_ms) : tasks_(tasks), start_ms_(start_ms), lap_start_ms_(start_ms) {}

  // The time up to now went to the pool's own overhead.
  void skip(double now_ms) { lap_start_ms_ = now_ms; }

  // The time up to now went to an errand, which the caller would have had to run alone too.
  void errand(double now_ms) {
    errands_ms_ += now_ms - lap_start_ms_;
    lap_start_ms_ = now_ms;
  }

  // Counts a task that the caller has finished. Returns whether to call `lap`.
  bool count_task() { return ++untimed_ >= tasks_per_lap_; }
  bool has_untimed_tasks() const { return untimed_ > 0; }

  void lap(double now_ms) {
    const Lap lap = {.ms = now_ms - lap_start_ms_, .tasks = static_cast<double>(untimed_)};
    if (lap_count_ == 0 && lap.ms < kShortTaskMs) tasks_per_lap_ = kShortTasksPerLap;
    laps_[lap_count_++ % laps_.size()] = lap;
    lap_start_ms_ = now_ms;
    untimed_ = 0;
  }

  // After a lap.
  double last_task_ms() const { return laps_[(lap_count_ - 1) % kLaps].task_ms(); }
  double last_reading_ms() const { return lap_start_ms_; }

  JobTimes finish(double now_ms) const {
    const double elapsed_ms = now_ms - start_ms_;
    // One long task has nothing to stand out from, so it is evidence neither for the pool nor against it.
    if (lap_count_ == 1 && laps_[0].ms > kLeastStallMs) return {.elapsed_ms = elapsed_ms, .alone_ms = elapsed_ms};
    const double tasks_ms = task_ms(elapsed_ms > kLeastStallMs) * static_cast<double>(tasks_);
    return {.elapsed_ms = elapsed_ms, .alone_ms = tasks_ms + errands_ms_};
  }

 private:
  // Reading the clock takes 0.4 µs in Chromium, which is too much for every short task.
  static constexpr double kShortTaskMs = 0.03;
  static constexpr size_t kShortTasksPerLap = 8;
  // Schedulers take a core away for longer than this.
  static constexpr double kLeastStallMs = 0.4;
  // The tasks of one job may differ by this much from their median.
  static constexpr double kTaskSpread = 2.5;

  struct Lap {
    double ms;
    double tasks;

    double task_ms() const { return ms / tasks; }
  };

  double median_task_ms(size_t laps) const {
    std::array<double, kLaps> sorted = {};
    for (size_t i = 0; i < laps; ++i) {
      size_t place = i;
      const double ms = laps_[i].task_ms();
      for (; place > 0 && sorted[place - 1] > ms; --place) sorted[place] = sorted[place - 1];
      sorted[place] = ms;
    }
    return sorted[(laps - 1) / 2];
  }

  // The mean of the tasks that were not interrupted. Zero if the workers took them all while the caller was away.
  double task_ms(bool may_have_stalled) const {
    const size_t laps = std::min(lap_count_, laps_.size());
    if (laps == 0) return 0;
    const double median_ms = may_have_stalled ? median_task_ms(laps) : 0;
    Lap total = {.ms = 0, .tasks = 0};
    for (size_t i = 0; i < laps; ++i) {
      if (laps_[i].ms > kLeastStallMs + kTaskSpread * median_ms * laps_[i].tasks) continue;
      total.ms += laps_[i].ms;
      total.tasks += laps_[i].tasks;
    }
    return total.task_ms();
  }

  static constexpr size_t kLaps = 16;

  size_t tasks_;
  double start_ms_;
  double lap_start_ms_;
  double errands_ms_ = 0;
  size_t tasks_per_lap_ = 1;
  size_t untimed_ = 0;
  size_t lap_count_ = 0;
  // The latest ones.
  std::array<Lap, kLaps> laps_ = {};
};

}  // namespace weft
