#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "ops/context.h"

namespace weft {
namespace {

enum Input : uint8_t { kBoxes, kScores, kLimit, kIouThreshold, kScoreThreshold };

void infer_suppression(InferContext& ctx) {
  for (size_t i = kBoxes; i <= kScoreThreshold; ++i) {
    ctx.require_type(i, i == kLimit ? kIndexTypes : kHalfTypes | types(DType::kFloat32));
    if (i >= kLimit) ctx.require_scalar(i);
  }
  ctx.require_rank(kScores, 3);
  ctx.require_shape(kBoxes, {ctx.shape(kScores).dim(0), ctx.shape(kScores).dim(2), 4});
  ctx.set_output(0, DType::kInt64, {kUnknownDim, 3});
}

struct Box {
  float low[2], high[2];

  // Either two opposite corners in any order, or a centre and a size.
  Box(const float* numbers, bool centred) {
    for (size_t axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis], b = numbers[axis + 2];
      low[axis] = centred ? a - b / 2 : std::min(a, b);
      high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  bool overlaps(const Box& other, float threshold) const {
    float shared = 1;
    for (size_t axis = 0; axis < 2; ++axis) {
      const float extent = std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]);
      if (!(extent > 0)) return false;
      shared *= extent;
    }
    return shared / (area() + other.area() - shared) > threshold;
  }
};

void run_suppression(RunContext& ctx) {
  const Tensor& all_scores = ctx.input(kScores);
  const size_t classes = all_scores.size(1), count = all_scores.size(2);
  const int64_t limit = ctx.has_input(kLimit) ? ctx.input(kLimit).int_at(0) : 0;
  const float* score_threshold = ctx.optional_data<float>(kScoreThreshold);
  const float iou_threshold = ctx.has_input(kIouThreshold) ? *ctx.input(kIouThreshold).data<float>() : 0;
  if (!(iou_threshold >= 0 && iou_threshold <= 1)) reject("expected iou_threshold in [0, 1], got {}", iou_threshold);
  const bool centred = ctx.attr_flag("center_point_box");

  std::vector<int64_t> selected, candidates;
  std::vector<Box> kept;
  for (size_t group = 0; group * count < all_scores.count(); ++group) {
    const float* scores = all_scores.data<float>() + group * count;
    const float* boxes = ctx.input(kBoxes).data<float>() + group / classes * count * 4;
    candidates.clear();
    for (size_t i = 0; i < count; ++i) {
      if (score_threshold == nullptr ? !std::isnan(scores[i]) : scores[i] > *score_threshold) {
        candidates.push_back(static_cast<int64_t>(i));
      }
    }
    // A heap, because the limit is mostly reached long before all candidates are in order.
    const auto is_worse = [&](int64_t a, int64_t b) {
      return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
    };
    std::make_heap(candidates.begin(), candidates.end(), is_worse);
    for (kept.clear(); !candidates.empty() && static_cast<int64_t>(kept.size()) < limit; candidates.pop_back()) {
      check_abort();
      std::pop_heap(candidates.begin(), candidates.end(), is_worse);
      const Box box(boxes + 4 * candidates.back(), centred);
      if (std::any_of(kept.begin(), kept.end(), [&](const Box& other) { return box.overlaps(other, iou_threshold); }))
        continue;
      kept.push_back(box);
      for (const size_t index : {group / classes, group % classes}) selected.push_back(static_cast<int64_t>(index));
      selected.push_back(candidates.back());
    }
  }
  ctx.set_output(0, Tensor::from_ints(selected).view({static_cast<Dim>(selected.size() / 3), 3}));
}

constexpr OpDef kOps[] = {
    {.name = "NonMaxSuppression",
     .infer = infer_suppression,
     .run = run_suppression,
     .inputs = {2, 5},
     .attributes = "center_point_box=0",
     .widen = kWidenHalves,
     .input_types = {.int64 = {2}, .float32 = {3, 4}},
     .setting_inputs = InputSet::from(0),
     .work = Work::kDense},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
