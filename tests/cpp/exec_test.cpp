// Plans, the lifetimes of values, pauses, and packed weights.
#include <gtest/gtest.h>

#include "core/convert.h"
#include "core/parallel.h"
#include "support.h"

namespace weft::testing {
namespace {

TEST(Plans, RunOnlyWhatLiesBetweenTheInputsAndTheOutputs) {
  Graph graph;
  const ValueId x = add_input(graph, "x");
  const ValueId other = add_input(graph, "other");
  const ValueId a = graph.emit("Neg", {x});
  const ValueId b = graph.emit("Abs", {a});
  const ValueId c = graph.emit("Add", {b, other});
  const auto plan = [&](const std::vector<ValueId>& inputs, const std::vector<ValueId>& outputs) {
    return make_plan(graph, inputs, outputs);
  };
  EXPECT_EQ(plan({x}, {b}).steps.size(), 2U);
  EXPECT_EQ(plan({x}, {b}).slot_count, 1U);
  EXPECT_EQ(plan({x, b, other}, {c}).steps.size(), 1U);
  EXPECT_EQ(plan({x}, {c}).missing, std::vector{other});
  EXPECT_EQ(reachable_frontier(graph, {&x, 1}, {&c, 1}), std::vector{b});
}

TEST(Execution, ReleasesEachValueAtItsLastUseAndAllocatesNothingOnceWarm) {
  Graph graph;
  ValueId value = add_input(graph, "x");
  for (int i = 0; i < 20; ++i) value = graph.emit("Transpose", {value});
  add_output(graph, value, "y");
  const auto session = load(graph, {.optimize = false});
  const Tensor x = Dice(1).floats({64, 32});
  const uint64_t live = memory_stats().live_bytes;
  reset_peak_bytes();
  EXPECT_TRUE(run(session, {x})[0].tensor().identical(x));
  EXPECT_EQ(memory_stats().peak_bytes - live, 2 * x.bytes());
  EXPECT_EQ(memory_stats().live_bytes, live);
  const uint64_t allocations = memory_stats().allocations;
  run(session, {x});
  EXPECT_LE(memory_stats().allocations, allocations + 1);  // The result left the pool with the caller.
}

// Small whole numbers keep every sum exact, so a scalar model of the graph is the oracle.
TEST(Execution, WorksInPlaceOnlyOnWhatNobodyElseHolds) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    const auto filled = [](float value) { return Tensor::from_floats(std::vector<float>(9, value)); };
    const Tensor feed = filled(3);
    const Tensor constant = filled(-5);
    Graph graph;
    std::vector<ValueId> values = {add_input(graph, "x"), graph.add_constant(constant)};
    std::vector<float> expected = {3, -5};
    const ValueId flat = graph.add_constant(Tensor::from_ints(Shape{-1}.dims()));
    while (values.size() < 12) {
      const size_t a = dice.below(values.size());
      const size_t b = dice.below(values.size());
      const size_t kind = dice.below(4);
      const std::vector<ValueId> inputs[] = {
          {values[a]}, {values[a], flat}, {values[a], values[b]}, {values[a], values[b], values[a]}};
      values.push_back(graph.emit((const char*[]){"Neg", "Reshape", "Sub", "Sum"}[kind], inputs[kind]));
      expected.push_back(
          (float[]){-expected[a], expected[a], expected[a] - expected[b], 2 * expected[a] + expected[b]}[kind]);
    }
    const size_t wanted[] = {11, dice.below(12), dice.below(12)};
    for (size_t i = 0; i < 3; ++i) add_output(graph, values[wanted[i]], format("y{}", i));
    const auto session = load(graph, {.optimize = seed % 2 == 0});
    // The second feed is the run's alone, so it may be overwritten.
    for (const bool shared : {true, false}) {
      std::vector<Value> feeds;
      feeds.emplace_back(shared ? feed : feed.clone());
      const std::vector<Value> outputs = run(session, std::move(feeds));
      for (size_t i = 0; i < 3; ++i) EXPECT_EQ(difference(outputs[i], filled(expected[wanted[i]]), 0), "") << seed;
    }
    EXPECT_TRUE(feed.identical(filled(3)) && constant.identical(filled(-5))) << seed;
  }
}

// y = x + trips * step, with `step` captured by the Loop's body.
Graph counting_loop(double trips) {
  auto body = std::make_shared<Graph>();
  add_input(*body, "iteration");
  add_output(*body, add_input(*body, "go"), "again");
  body->set_captures({body->add_value()});
  add_output(*body, body->emit("Add", {add_input(*body, "sum"), body->captures()[0]}), "next");
  Graph graph;
  const ValueId x = add_input(graph, "x");
  const ValueId step = add_input(graph, "step");
  const ValueId y = graph.add_value();
  graph.add_node({.op = "Loop",
                  .inputs = {graph.add_constant(Tensor::scalar(DType::kInt64, trips)), kNoId, x},
                  .outputs = {y},
                  .captures = {step},
                  .attributes = Attributes().set(Attribute::of_graph("body", body))});
  add_output(graph, y, "y");
  return graph;
}

TEST(Inference, ProvesTheSizesThatALoopKeepsAndNoOthers) {
  const auto result_for = [](const Shape& state, const Shape& step) {
    Graph graph = counting_loop(10);
    std::vector<Port> inputs = graph.inputs();
    inputs[0].declared = ValueType::tensor(DType::kFloat32, state);
    inputs[1].declared = ValueType::tensor(DType::kFloat32, step);
    graph.set_inputs(std::move(inputs));
    return load(graph)->graph().outputs()[0].declared.shape;
  };
  EXPECT_EQ(result_for({2, 3}, {3}), (Shape{2, 3}));
  // The first iteration broadcasts the state.
  EXPECT_EQ(result_for({2, 1}, {3}), (Shape{2, kUnknownDim}));
  EXPECT_FALSE(result_for({3}, {2, 3}).has_rank());
}

Tensor number(double value) { return Tensor::scalar(DType::kFloat32, value); }

TEST(Execution, PausesInsideALoopAndTakesTurnsWithAnotherRun) {
  const auto request = request_for(load(counting_loop(10)), 2);
  weft::Run runs[] = {{request, {number(1), number(2)}}, {request, {number(100), number(-3)}}};
  constexpr double kNoTime = 1e-12;
  size_t pauses = 0;
  while (!runs[0].advance(kNoTime)) {
    ASSERT_FALSE(runs[1].advance(kNoTime));
    ++pauses;
  }
  EXPECT_GE(pauses, 10U);
  EXPECT_TRUE(runs[1].advance());
  EXPECT_EQ(runs[0].outputs()[0].tensor().real_at(0), 21);
  EXPECT_EQ(runs[1].outputs()[0].tensor().real_at(0), 70);
}

TEST(Execution, HoldsNothingOnceARunHasFailedOrBeenDropped) {
  const auto session = load(counting_loop(10));
  const uint64_t live = memory_stats().live_bytes;
  EXPECT_EQ(failure_of([&] { run(session, {Dice().floats({2}), Dice().floats({3})}); }), ErrorCode::kOperatorFailed);
  for (const bool abort : {false, true}) {
    weft::Run paused(request_for(session, 2), {number(1), number(2)});
    for (int i = 0; i < 4; ++i) ASSERT_FALSE(paused.advance(1e-12));
    if (!abort) continue;
    abort_flag() = 1;
    EXPECT_EQ(failure_of([&] { paused.advance(); }), ErrorCode::kAborted);
    abort_flag() = 0;
  }
  EXPECT_EQ(memory_stats().live_bytes, live);
  EXPECT_EQ(run(session, {number(0), number(1)})[0].tensor().real_at(0), 10);
}

TEST(Weights, ArePackedOnceForAllReadersAndRestoredBitForBit) {
  const struct {
    const char* op;
    Shape shape;
    Attributes attributes;
  } cases[] = {
      {"MatMul", {2, 13, 21}},
      {"Gemm", {13, 21}, Attributes().set_int("transB", 1)},
      {"Conv", {6, 5, 3, 2}, Attributes().set_int("group", 2)},
      {"Conv", {9, 1, 3, 3}, Attributes().set_int("group", 9)},
      {"ConvTranspose", {4, 3, 5, 3}, Attributes().set_ints("strides", {2, 4}).set_ints("dilations", {1, 2})},
  };
  for (const auto& [op, shape, attributes] : cases) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
      const Tensor weights = convert(Dice(3).floats(shape), dtype);
      Graph graph;
      const ValueId w = graph.add_constant(weights);
      for (const char* name : {"a", "b"}) graph.emit(op, {add_input(graph, name), w}, attributes);
      const Program program(graph);
      EXPECT_NE(program.operation(0).weights.packed, nullptr) << op;
      EXPECT_EQ(program.operation(0).weights.packed, program.operation(1).weights.packed) << op;
      EXPECT_EQ(graph.value(w).constant->resident(), nullptr) << op;
      EXPECT_TRUE(graph.value(w).constant->tensor().identical(weights)) << op;
    }
  }
}

TEST(Weights, StayAtHandForAReaderThatDoesNotPack) {
  Graph graph;
  const ValueId w = graph.add_constant(Dice(4).floats({16, 16}));
  graph.emit("Add", {graph.emit("MatMul", {add_input(graph, "x"), w}), w});
  const Program program(graph);
  EXPECT_NE(graph.value(w).constant->resident(), nullptr);
}

}  // namespace
}  // namespace weft::testing
