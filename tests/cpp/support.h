#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/function_ref.h"
#include "core/random.h"
#include "session/run.h"

// What the C++ tests share.
namespace weft::testing {

class Dice : public Random {
 public:
  using Random::Random;

  size_t below(size_t limit) { return static_cast<size_t>(next() % limit); }
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(below(static_cast<size_t>(most - least + 1)));
  }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class List>
  auto pick(const List& list) {
    return *(std::begin(list) + below(static_cast<size_t>(std::end(list) - std::begin(list))));
  }
  template <class T>
  T pick(std::initializer_list<T> list) {
    return list.begin()[below(list.size())];
  }
  // float32 in [-1, 1).
  Tensor floats(const Shape& shape);
};

// The code of the Error that `action` throws, if it throws one.
inline std::optional<ErrorCode> failure_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code;
  }
  return std::nullopt;
}

// Empty if the two agree in kind, dtype and shape, and no float is further off than `tolerance` times its own expected
// size. Narrow floats get a few units in their last place instead, if that is more. Otherwise, what differs.
// `nearby` are results for inputs that differ only by rounding: an element that moves there may be off by as much more.
std::string difference(const Value& actual, const Value& expected, double tolerance,
                       std::span<const Value> nearby = {});

// Adds a port to the graph. An input is also a new value.
ValueId add_input(Graph& graph, const std::string& name, const ValueType& declared = {});
void add_output(Graph& graph, ValueId value, const std::string& name);

// The graph keeps its own constants, so it can be loaded again.
std::shared_ptr<Session> load(const Graph& graph, const LoadOptions& options = {});
// From the first `feeds` inputs to all outputs.
std::shared_ptr<Request> request_for(const std::shared_ptr<Session>& session, size_t feeds);
std::vector<Value> run(const std::shared_ptr<Session>& session, std::vector<Value> feeds, RunOptions options = {});

// While one lives, buffers above `most_bytes` cannot be had, and the rest start out filled with `filler`.
class ScarceMemory {
 public:
  ScarceMemory(size_t most_bytes, uint8_t filler);
  ~ScarceMemory();
  ScarceMemory(const ScarceMemory&) = delete;
  ScarceMemory& operator=(const ScarceMemory&) = delete;
};

// While one lives, `count` allocations fail, after `first` have succeeded. For one thread only.
class FailingAllocations {
 public:
  FailingAllocations(size_t first, size_t count);
  ~FailingAllocations();
  FailingAllocations(const FailingAllocations&) = delete;
  FailingAllocations& operator=(const FailingAllocations&) = delete;

  bool reached() const { return made_ > first_; }
  // Counts one allocation.
  static bool fails_now();

 private:
  size_t first_;
  size_t count_;
  size_t made_ = 0;
};

}  // namespace weft::testing
