// Fails each allocation in turn, of any kind. The outcome must be the right result or an error that says so, with
// nothing left behind.
#include <gtest/gtest.h>
#include <sanitizer/allocator_interface.h>

#include <cstdlib>
#include <new>

#include "formats/reader.h"
#include "formats/writer.h"
#include "node_cases.h"
#include "ops/traits.h"
#include "support.h"

// The tests are linked with --wrap=_Znwm, which is operator new.
extern "C" void* __real__Znwm(size_t bytes);
extern "C" void* __wrap__Znwm(size_t bytes) {
  if (weft::testing::FailingAllocations::fails_now()) throw std::bad_alloc();
  return __real__Znwm(bytes);
}

namespace weft::testing {
namespace {

// Something for the upgrades, folding, convolution folding, packing, fusion, layout, inlining and a loop.
constexpr std::string_view kModel = R"({
  "opset": 11,
  "inputs": [{"name": "x", "dtype": "float32", "shape": ["batch", 1, 2, 2]}],
  "outputs": ["y"],
  "constants": {
    "w": [[[[2]]], [[[-1]]]], "half": 0.5, "m": [[1, 2], [3, 4]],
    "yes": {"dtype": "bool", "data": true}, "count": {"dtype": "int64", "data": 2}
  },
  "nodes": [
    {"op": "Conv", "inputs": ["x", "w"], "outputs": ["conv"]},
    {"op": "Sqrt", "inputs": ["half"], "outputs": ["root"]},
    {"op": "Mul", "inputs": ["conv", "root"], "outputs": ["scaled"]},
    {"op": "Shape", "inputs": ["scaled"], "outputs": ["shape"]},
    {"op": "Reshape", "inputs": ["scaled", "shape"], "outputs": ["same"]},
    {"op": "If", "inputs": ["yes"], "outputs": ["chosen"], "attributes": {
      "then_branch": {"outputs": ["a"], "nodes": [{"op": "Relu", "inputs": ["same"], "outputs": ["a"]}]},
      "else_branch": {"outputs": ["same"]}}},
    {"op": "Loop", "inputs": ["count", "", "chosen"], "outputs": ["last", "y"], "attributes": {"body": {
      "inputs": ["i", "go", "v"], "outputs": ["go", "next", "v"],
      "nodes": [{"op": "MatMul", "inputs": ["v", "m"], "outputs": ["next"]}]}}}
  ]
})";

class StringSink final : public ByteSink {
 public:
  void write(std::span<const std::byte> bytes) override {
    text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  std::string text;
};

Model read(std::string_view bytes) {
  MemorySource source(std::as_bytes(std::span(bytes)));
  return open_model(source)->finish();
}

std::string written(const Model& model, Format format) {
  StringSink sink;
  write_model(model, format, sink);
  return std::move(sink.text);
}

size_t heap_in_use() {
  // An operator's defaults are kept from their first use, which may come only when a failure changes what runs.
  for (const OpDef* op : all_ops()) find_attribute(*op, {}, "");
  drain_pool();
  return __sanitizer_get_current_allocated_bytes();
}

// Calls `action` until none of its allocations is left to fail, and `check` whenever it returns. Returns about how many
// of them it cannot do without. Some failures last, as when the heap is full, which shows a destructor that allocates.
// The time is quadratic, so only every `step`th fails unless WEFTNN_FULL is set.
size_t fail_each(size_t step, FunctionRef<void()> action, FunctionRef<void()> check) {
  if (std::getenv("WEFTNN_FULL") != nullptr) step = 1;
  size_t failures = 0;
  for (size_t index = 0;; index += step) {
    drain_pool();
    bool failed = true;
    bool reached = false;
    std::string other;
    {
      // Two, because a Buffer tries again.
      const FailingAllocations failing(index, index % 4 == 3 ? SIZE_MAX : 2);
      try {
        action();
        failed = false;
      } catch (const std::bad_alloc&) {
        reached = true;
      } catch (Error& error) {
        if (error.code != ErrorCode::kOutOfMemory) other = std::move(error.message);
      }
      reached |= failing.reached();
    }
    EXPECT_EQ(other, "") << "allocation " << index;
    if (!failed) check();
    if (!reached || ::testing::Test::HasFailure()) return failures;
    failures += failed ? step : 0;
  }
}

class Allocations : public ::testing::Test {
 protected:
  std::vector<Value> results_of(const std::shared_ptr<Session>& session) const { return run(session, {x_}); }
  void expect_right(const std::shared_ptr<Session>& session) const {
    EXPECT_EQ(difference(results_of(session)[0], expected_[0], 1e-6), "");
  }

  const Model model_ = read(kModel);
  const Tensor x_ = Dice(1).floats({3, 1, 2, 2});
  const std::vector<Value> expected_ = results_of(load(model_.graph, {.optimize = false}));
};

TEST_F(Allocations, FailCleanlyWhileReadingAndWriting) {
  for (const Format format : {Format::kOnnx, Format::kWeft, Format::kJson}) {
    const std::string bytes = written(model_, format);
    const std::string expected = written(read(bytes), format);
    std::string again;
    const size_t before = heap_in_use();
    const size_t failures =
        fail_each(5, [&] { again = written(read(bytes), format); }, [&] { EXPECT_EQ(again, expected); });
    std::string().swap(again);
    EXPECT_EQ(heap_in_use(), before);
    EXPECT_GT(failures, 100U);
  }
}

TEST_F(Allocations, FailCleanlyWhileLoading) {
  expect_right(load(model_.graph));
  const size_t before = heap_in_use();
  std::shared_ptr<Session> session;
  const size_t failures =
      fail_each(17, [&] { session = load(model_.graph); }, [&] { expect_right(std::exchange(session, nullptr)); });
  EXPECT_EQ(heap_in_use(), before);
  EXPECT_GT(failures, 500U);
}

// One session for all attempts, so each also shows that the one before did it no harm.
TEST_F(Allocations, FailCleanlyWhileRunningEachKindOfOperator) {
  size_t failures = 0;
  std::string family;
  for (const std::string& name : node_case_names()) {
    const std::string previous = std::exchange(family, name.substr(0, name.find('_', 5)));
    if (family == previous) continue;
    SCOPED_TRACE(name);
    const uint64_t live = memory_stats().live_bytes;
    const std::optional<ErrorCode> refusal = failure_of([&] {
      const NodeCase given = read_node_case(name);
      const std::shared_ptr<Session> session = load(given.graph);
      std::vector<Value> outputs;
      failures += fail_each(
          1, [&] { outputs = run(session, given.feeds); },
          [&] {
            if (given.graph.has_node(0) && is_random(given.graph.node(0))) return;
            for (size_t i = 0; i < outputs.size(); ++i) {
              EXPECT_EQ(difference(outputs[i], given.expected[i], 1e-3), "");
            }
          });
    });
    EXPECT_TRUE(!refusal || refusal == ErrorCode::kUnsupported);
    ASSERT_EQ(memory_stats().live_bytes, live);
  }
  EXPECT_GT(failures, 2000U);
}

}  // namespace
}  // namespace weft::testing
