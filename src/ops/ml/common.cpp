#include "ops/ml/common.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/invoke.h"

namespace weft {
namespace {

// Winitzki's approximation of the inverse error function, which is what ONNX's reference and onnxruntime both use.
double probit(double p) {
  constexpr double kA = 0.147;
  const double log = std::log(4 * p * (1 - p)), middle = 2 / (std::numbers::pi * kA) + log / 2;
  return std::copysign(std::sqrt(2 * (std::sqrt(middle * middle - log / kA) - middle)), p - 0.5);
}

void softmax(std::span<double> scores, bool keeps_zeros) {
  const double top = *std::max_element(scores.begin(), scores.end());
  double sum = 0;
  for (double& score : scores) sum += score = keeps_zeros && std::abs(score) <= 1e-7 ? 0 : std::exp(score - top);
  for (double& score : scores) score /= sum;
}

}  // namespace

ListAttribute::ListAttribute(const OpContext& ctx, std::initializer_list<const char*> names)
    : first_name_(*names.begin()) {
  for (const char* name : names) {
    const Attribute* attribute = ctx.attributes().find(name);
    if (attribute == nullptr) continue;
    DType dtype = DType::kString;
    size_t count = 0;
    if (attribute->kind() == AttributeKind::kTensor) {
      dtype = attribute->as_tensor().dtype();
      count = attribute->as_tensor().count();
    } else if (attribute->kind() == AttributeKind::kStrings) {
      count = attribute->as_strings().size();
    } else {
      // Whole numbers may stand for floats, so the name has the last word.
      const bool is_int = attribute->kind() == AttributeKind::kInts && !attribute->name().ends_with("floats");
      dtype = is_int ? DType::kInt64 : DType::kFloat32;
      count = is_int ? attribute->as_ints().size() : attribute->as_floats().size();
    }
    if (count_ != 0 && count != 0) reject("expected {} or {}, not both", attribute_->name(), name);
    if (count_ != 0) continue;
    attribute_ = attribute;
    dtype_ = dtype;
    count_ = static_cast<Dim>(count);
  }
}

Tensor ListAttribute::tensor() const {
  if (attribute_ == nullptr) return {DType::kFloat32, {0}};
  if (attribute_->kind() == AttributeKind::kTensor) return attribute_->as_tensor().view({count_});
  if (dtype_ == DType::kString) return Tensor::from_strings({count_}, attribute_->as_strings());
  return dtype_ == DType::kInt64 ? Tensor::from_ints(attribute_->as_ints())
                                 : Tensor::from_floats(attribute_->as_floats());
}

const ListAttribute& ListAttribute::required() const {
  if (count_ == 0) reject("expected the attribute {}, or its like for another type", first_name_);
  return *this;
}

void require_length(const char* name, Dim length, Dim expected) {
  if (dims_conflict(length, expected)) reject("{} has {} elements: expected {}", name, length, expected);
}

Dim infer_rows(const InferContext& ctx, Dim features) {
  ctx.require_rank(0, 1, 2);
  const Shape& x = ctx.shape(0);
  if (dims_conflict(x.dim(-1), features)) reject("input 0 has {} features: expected {}", x.dim(-1), features);
  return x.rank() == 1 ? 1 : x.dim(0);
}

PostTransform post_transform(const OpContext& ctx) {
  return static_cast<PostTransform>(ctx.attr_choice("post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT"));
}

void transform_scores(PostTransform transform, std::span<double> scores) {
  if (transform == PostTransform::kNone || (scores.size() < 2 && transform != PostTransform::kProbit)) return;
  if (transform == PostTransform::kSoftmax || transform == PostTransform::kSoftmaxZero) {
    return softmax(scores, transform == PostTransform::kSoftmaxZero);
  }
  for (double& score : scores) score = transform == PostTransform::kProbit ? probit(score) : 1 / (1 + std::exp(-score));
}

void transform_binary(PostTransform transform, bool is_probability, double* scores) {
  const bool is_logistic = transform == PostTransform::kLogistic;
  scores[1] = scores[0];
  scores[0] = is_probability && !is_logistic ? 1 - scores[1] : -scores[1];
  if (is_logistic || transform == PostTransform::kProbit) transform_scores(transform, {scores, 2});
}

ListAttribute class_labels(const OpContext& ctx) {
  return ListAttribute(ctx, {"classlabels_strings", "classlabels_ints", "classlabels_int64s"}).required();
}

void set_classes(RunContext& ctx, const Tensor& classes, const Tensor& scores) {
  ctx.set_output(0, ctx.apply("Gather", {class_labels(ctx).tensor(), classes}));
  ctx.set_output(1, convert_fast(scores, DType::kFloat32));
}

}  // namespace weft
