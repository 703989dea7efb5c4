// What the data-moving operators conclude from shapes that are only partly known.
#include <gtest/gtest.h>

#include <vector>

#include "ops/invoke.h"

namespace weft {
namespace {

constexpr Dim kAny = kUnknownDim;

struct Case {
  const char* op;
  Shape data;
  std::vector<Shape> lists;  // The contents of the int64 inputs after the first.
  Shape expected;
};

Shape inferred(const Case& given) {
  std::vector<Operand> inputs = {{.present = true, .type = ValueType::tensor(DType::kFloat32, given.data)}};
  for (const Shape& list : given.lists) {
    const Dim length = list.has_rank() ? static_cast<Dim>(list.rank()) : kAny;
    inputs.push_back({true, ValueType::tensor(DType::kInt64, {length}), nullptr, list.has_rank() ? &list : nullptr});
  }
  ValueType output;
  infer_op(require_op(given.op), {}, inputs, {&output, 1});
  return output.shape;
}

TEST(MovementInference, KeepsWhatFollowsAndGuessesNothing) {
  const Dim b = named_symbol("b");
  const Dim s = named_symbol("s");
  const Shape unranked = Shape::unknown_rank();
  const Case cases[] = {
      {"Reshape", {b, s, 768}, {{b, s, -1, 64}}, {b, s, 12, 64}},
      {"Reshape", {kAny, kAny, 12, 64}, {{0, 0, -1}}, {kAny, kAny, 768}},
      {"Reshape", {b, s, 768}, {{b, -1, 12, 64}}, {b, s, 12, 64}},
      {"Reshape", {b, s, 768}, {{-1, 768}}, {kAny, 768}},
      {"Reshape", {b, 6}, {{-1, 4}}, {kAny, 4}},
      {"Reshape", {b, 6}, {{s, -1}}, {kAny, kAny}},  // [b, 6] if s is 0.
      {"Reshape", {s, 4}, {{-1, s}}, {kAny, kAny}},  // [0, 4] if s is 0.
      {"Reshape", {2, 3}, {{s, 3}}, {kAny, 3}},
      {"Reshape", {kAny, 6}, {{kAny, -1}}, {kAny, kAny}},
      {"Reshape", unranked, {{0, 5, -1}}, {kAny, 5, kAny}},
      {"Reshape", {2, 3}, {unranked}, unranked},
      {"Flatten", {b, 3, 5}, {}, {b, 15}},
      {"Squeeze", {b, 1}, {}, unranked},
      {"Squeeze", {b, s, 3}, {{1}}, {b, 3}},
      {"Squeeze", {b, 1, 1}, {{kAny}}, {kAny, kAny}},
      {"Unsqueeze", {b, s}, {{1, -1}}, {b, 1, s, 1}},
      {"Expand", {1, s, 3}, {{b, 1, kAny}}, {b, s, 3}},
      {"Tile", {1, s, 3}, {{b, 1, 2}}, {b, s, 6}},
      {"Slice", {b, s, 8}, {{0, 0, 2}, {INT64_MAX, s, -1}}, {b, s, 5}},
      {"Slice", {b, 512}, {{0}, {s}, {1}}, {b, kAny}},
      {"Slice", {b, s}, {{-1}, {INT64_MIN}, {1}, {-1}}, {b, s}},
      {"Slice", {b, s}, {{0}, {1}, {1}}, {b, kAny}},
      {"Slice", {2, 3}, {{0}, {1}, {kAny}}, {kAny, kAny}},
      {"Pad", {b, s, 3}, {{0, 1, 1, 0, 0, 2}}, {b, kAny, 6}},
      {"TopK", {b, s}, {{5}}, {b, 5}},
  };
  for (const Case& given : cases) {
    EXPECT_EQ(format("{}", inferred(given)), format("{}", given.expected)) << format("{} of {}", given.op, given.data);
  }
}

}  // namespace
}  // namespace weft
