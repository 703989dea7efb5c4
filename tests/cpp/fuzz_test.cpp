// A quick, seeded part of what `npm run fuzz` does, without its guidance.
#include <gtest/gtest.h>

#include <algorithm>

#include "../fuzz/model_difference.h"
#include "../fuzz/targets.h"

namespace weft::testing {
namespace {

std::vector<NodeCase> draw_small_cases(size_t count) {
  Dice dice(1);
  std::vector<NodeCase> cases;
  while (cases.size() < count) {
    NodeCase drawn = read_node_case(dice.pick(node_case_names()));
    const auto is_large = [](const Value& feed) { return feed.type().shape.product() > 200; };
    if (drawn.graph.node_limit() <= 10 && std::ranges::none_of(drawn.feeds, is_large))
      cases.push_back(std::move(drawn));
  }
  return cases;
}

TEST(FuzzTargets, FindNoFaultInSeededMutants) {
  constexpr uint64_t kCount = 300;
  const std::vector<NodeCase> cases = draw_small_cases(60);
  for (const Target& target : fuzz_targets()) {
    std::vector<std::string> seeds(cases.size());
    std::ranges::transform(cases, seeds.begin(), target.seed);
    uint64_t accepted = 0;
    for (uint64_t seed = 0; seed < kCount; ++seed) {
      Dice dice(seed);
      const std::string other = dice.pick(seeds);
      const Verdict verdict = target.check(blind_mutant(target, dice.pick(seeds), other, dice));
      EXPECT_EQ(verdict.fault, "") << target.name << ", seed " << seed;
      accepted += verdict.outcome.starts_with("ok") ? 1 : 0;
    }
    // Mutants that were all refused at the door would test little.
    EXPECT_GT(accepted, kCount / 20) << target.name;
  }
}

TEST(FuzzTargets, RunEverySeedOfADecoder) {
  for (const char* name : {"gguf", "checkpoint"}) {
    const Target& target = find_target(name);
    for (size_t i = 0; i < 30; ++i) {
      NodeCase from;
      from.graph.name = format("{}", i);
      const std::string seed = target.seed(from);
      EXPECT_LE(seed.size(), kMostSeedBytes) << name << ", seed " << i;
      EXPECT_EQ(target.check(seed).outcome, "ok float32 [1, 2, 3]") << name << ", seed " << i;
    }
  }
}

TEST(FuzzTargets, SeeAnErrorBesideAHugeElement) {
  const auto list = [](std::initializer_list<float> values) { return Value(Tensor::from_floats(values)); };
  EXPECT_EQ(difference(list({-1.0001e9F, 1.0001F}), list({-1e9F, 1}), 1e-3), "");
  EXPECT_EQ(difference(list({-1e9F, 2}), list({-1e9F, 1}), 1e-3), "element 1 is 2, not 1");
  // What rounding does to one element excuses no other.
  const Value nearby[] = {list({1000, 1})};
  EXPECT_EQ(difference(list({900, 2}), list({0, 1}), 1e-3, nearby), "element 1 is 2, not 1");
}

TEST(FuzzTargets, SeeWhatAWriterChanges) {
  const Model original = {read_node_case("test_gemm_all_attributes").graph};
  const auto difference_after = [&](FunctionRef<void(Graph&)> change) {
    Model changed = original;
    change(changed.graph);
    return model_difference(changed, original);
  };
  EXPECT_EQ(difference_after([](Graph&) {}), "");
  EXPECT_NE(difference_after([](Graph& graph) { graph.edit_attributes(0).erase("beta"); }), "");
  EXPECT_NE(difference_after([](Graph& graph) { graph.set_input(0, 1, graph.node(0).input(0)); }), "");
  EXPECT_NE(difference_after([](Graph& graph) { graph.set_outputs({}); }), "");
}

TEST(FuzzTargets, FindNoFaultInOddMapsAndOpsets) {
  // Protobuf's encoding of a field of under 128 bytes.
  const auto field = [](int number, const std::string& bytes) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
  };
  const std::string opset_13 = field(8, "\x10\x0d"), int64_key = "\x08\x07";
  const std::string float_scalars = field(2, field(1, "\x08\x01" + field(2, "")));
  const auto with_map = [&](const std::string& fields) {
    return field(7, field(11, field(1, "x") + field(2, field(5, fields)))) + opset_13;
  };
  const std::string largest_opset = field(8, "\x10\xff\xff\xff\xff\xff\xff\xff\xff\x7f");
  const std::string removed_operator = field(7, field(1, field(2, "y") + field(4, "DynamicSlice")));
  for (const std::string& file :
       {with_map(float_scalars + int64_key), with_map(float_scalars), removed_operator + largest_opset}) {
    EXPECT_NO_THROW(read_model(file));
    EXPECT_EQ(find_target("onnx").check(file).fault, "");
  }
}

TEST(FuzzTargets, FindNoFaultInProfileIdsThatStartAsMarksDo) {
  for (const char* start : {"\xff\xfe", "\xfe\xff", "\xef\xbb\xbf"}) {
    const Verdict verdict = find_target("profile").check(format(
        "\n {}a -- x -- forward_compute_time=1, backward_compute_time=1, activation_size=1, parameter_size=1", start));
    EXPECT_EQ(verdict.outcome, "ok 1 0");
    EXPECT_EQ(verdict.fault, "");
  }
}

}  // namespace
}  // namespace weft::testing
