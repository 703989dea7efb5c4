// Traced functions and training steps as runs that pause.
#include <gtest/gtest.h>

#include "session/tracer.h"
#include "session/trainer.h"
#include "support.h"

namespace weft::testing {
namespace {

const Shape kShape = {4, 8};

// Advances by one operator at a time. Returns the number of pauses.
size_t advance_in_slices(weft::Run& run, FunctionRef<void()> at_each_pause) {
  constexpr double kNoTime = 1e-12;
  size_t pauses = 0;
  for (; !run.advance(kNoTime); ++pauses) at_each_pause();
  return pauses;
}

ValueId add(Tracer& tracer, const char* op, std::vector<ValueId> inputs) {
  return tracer.add_node({.op = op, .inputs = std::move(inputs)}, 1, false).output();
}

// From (x, w) to the loss sum(error^2) / 2 and its gradient by w, where error = w - x + noise.
Function noisy_regression() {
  Tracer tracer("step");
  const ValueId x = tracer.add_input(ValueType::tensor(DType::kFloat32, kShape));
  const ValueId w = tracer.add_input(ValueType::tensor(DType::kFloat32, kShape));
  const ValueId error = add(tracer, "Add", {add(tracer, "Sub", {w, x}), add(tracer, "RandomUniformLike", {x})});
  const ValueId half = tracer.add_constant(Tensor::scalar(DType::kFloat32, 0.5));
  const ValueId loss = add(tracer, "Mul", {add(tracer, "ReduceSumSquare", {error}), half});
  return Function(tracer.finish(std::vector{loss, error}));
}

std::shared_ptr<Trainer> make_trainer() {
  const Trainer::Variable variables[] = {{.name = "w", .role = Trainer::Role::kParameter}};
  const Value values[] = {Dice(1).floats(kShape)};
  return std::make_shared<Trainer>(Optimizer{.beta1 = 0.9}, variables, values, 7);
}

weft::Run start_step(const std::shared_ptr<Trainer>& trainer, Function& graph, const Tensor& batch) {
  return std::make_shared<Trainer::Step>(trainer, 0.1, 1)->add(graph, {batch}, 1);
}

Tensor weights_of(const Trainer& trainer) { return trainer.values(0, 1)[0].tensor().clone(); }

TEST(Runs, OfAFunctionPauseBetweenOperatorsAndGiveTheSameResult) {
  const std::vector<Value> inputs = {Dice(2).floats(kShape), Dice(3).floats(kShape)};
  RunState whole_state, sliced_state;
  Function function = noisy_regression();
  // The function of this run is gone before the run starts.
  weft::Run whole = noisy_regression().call(inputs, {.threads = 1, .state = &whole_state});
  ASSERT_TRUE(whole.advance());

  weft::Run sliced = function.call(inputs, {.threads = 1, .state = &sliced_state});
  const auto call_again = [&] { EXPECT_TRUE(function.call({inputs[1], inputs[0]}, {.threads = 1}).advance()); };
  EXPECT_GE(advance_in_slices(sliced, call_again), 3U);
  ASSERT_EQ(sliced.outputs().size(), 2U);
  for (size_t i = 0; i < 2; ++i) EXPECT_EQ(difference(sliced.outputs()[i], whole.outputs()[i], 0), "");
}

TEST(Runs, OfATrainingStepPauseBetweenOperatorsAndUpdateOnlyAtTheEnd) {
  Function graph = noisy_regression();
  const std::shared_ptr<Trainer> whole = make_trainer(), sliced = make_trainer();
  for (int64_t step = 0; step < 3; ++step) {
    const Tensor batch = Dice(static_cast<uint64_t>(step)).floats(kShape);
    weft::Run expected = start_step(whole, graph, batch);
    ASSERT_TRUE(expected.advance());

    const Tensor before = weights_of(*sliced);
    const auto expect_no_change = [&] {
      EXPECT_TRUE(weights_of(*sliced).identical(before));
      EXPECT_EQ(sliced->steps(), step);
    };
    weft::Run run = start_step(sliced, graph, batch);
    EXPECT_GE(advance_in_slices(run, expect_no_change), 3U);
    EXPECT_EQ(difference(run.outputs()[0], expected.outputs()[0], 0), "");
    EXPECT_FALSE(weights_of(*sliced).identical(before));
    EXPECT_TRUE(weights_of(*sliced).identical(weights_of(*whole)));
  }
}

TEST(Runs, OfATrainingStepLeaveNoTraceIfDropped) {
  Function graph = noisy_regression();
  const Tensor batch = Dice(2).floats(kShape);
  const std::shared_ptr<Trainer> whole = make_trainer(), interrupted = make_trainer();
  ASSERT_TRUE(start_step(whole, graph, batch).advance());
  const uint64_t live = memory_stats().live_bytes;
  {
    weft::Run dropped = start_step(interrupted, graph, batch);
    for (int i = 0; i < 3; ++i) ASSERT_FALSE(dropped.advance(1e-12));
  }
  EXPECT_EQ(memory_stats().live_bytes, live);
  // The same weights need the same random numbers and the same momentum.
  ASSERT_TRUE(start_step(interrupted, graph, batch).advance());
  EXPECT_EQ(interrupted->steps(), 1);
  EXPECT_TRUE(weights_of(*interrupted).identical(weights_of(*whole)));
}

}  // namespace
}  // namespace weft::testing
