// ONNX's node cases under the sanitizers. tests/onnx holds the WebAssembly build to the suite's own tolerances, and
// says why the cases named here are not reproduced.
#include "node_cases.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support.h"

namespace weft::testing {
namespace {

bool is_among(const std::string& name, std::initializer_list<const char*> stems) {
  return std::any_of(stems.begin(), stems.end(),
                     [&](const char* stem) { return name.starts_with(format("test_{}", stem)); });
}

bool is_refused(const std::string& name) {
  return is_among(name, {"image_decoder", "adagrad", "adam", "momentum", "nesterov_momentum"}) ||
         (is_among(name, {"flexattention"}) && !name.contains("_expanded"));
}

bool is_random(const std::string& name) {
  return is_among(name, {"bernoulli", "training_dropout"}) && !name.contains("zero_ratio");
}

// In place of a recorded output that does not align the corners. Empty for any other case.
std::vector<float> corrected_output(const std::string& name) {
  if (name == "test_resize_downsample_scales_linear_align_corners") return {1, 4};
  if (name == "test_resize_downsample_scales_cubic_align_corners") return {1, 2.5, 4, 7, 8.5, 10, 13, 14.5, 16};
  return {};
}

void check_case(const std::string& name) {
  NodeCase given = read_node_case(name);
  if (const std::vector<float> corrected = corrected_output(name); !corrected.empty()) {
    given.expected[0] = Tensor::from_floats(corrected).view(given.expected[0].type().shape);
  }
  const std::vector<Value> outputs = run(load(given.graph), given.feeds);
  ASSERT_EQ(outputs.size(), given.expected.size()) << name;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_random(name)) {
      EXPECT_TRUE(outputs[i].type() == given.expected[i].type()) << name;
    } else {
      EXPECT_EQ(difference(outputs[i], given.expected[i], 1e-3), "") << name;
    }
  }
}

TEST(NodeCases, GiveTheRecordedOutputsAndFreeEveryBuffer) {
  ASSERT_GT(node_case_names().size(), 1700U);
  const uint64_t live = memory_stats().live_bytes;
  for (const std::string& name : node_case_names()) {
    try {
      check_case(name);
      EXPECT_FALSE(is_refused(name)) << name;
    } catch (const Error& error) {
      EXPECT_TRUE(is_refused(name) && error.code == ErrorCode::kUnsupported) << name << ": " << error.message;
    }
  }
  EXPECT_EQ(memory_stats().live_bytes, live);
}

}  // namespace
}  // namespace weft::testing
