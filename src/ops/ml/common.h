#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "ops/context.h"

// What the ai.onnx.ml operators share: lists held in attributes, rows of features, and the last step of a prediction.
namespace weft {

inline constexpr TypeSet kFeatureTypes = types(DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64);

// A list that may be given as integers, floats, strings or a tensor, each under a name of its own.
class ListAttribute {
 public:
  // Rejects more than one that is not empty.
  ListAttribute(const OpContext& ctx, std::initializer_list<const char*> names);

  DType dtype() const { return dtype_; }  // kUnknown if none is given.
  Dim count() const { return count_; }
  // Of rank 1. An empty float32 tensor if none is given.
  Tensor tensor() const;
  // Rejects an empty list.
  const ListAttribute& required() const;

 private:
  const char* first_name_;
  const Attribute* attribute_ = nullptr;
  DType dtype_ = DType::kUnknown;
  Dim count_ = 0;
};

// Rejects an attribute of the wrong length.
void require_length(const char* name, Dim length, Dim expected);

// Input 0 is [rows, features], or one row of rank 1. Returns the number of rows.
Dim infer_rows(const InferContext& ctx, Dim features = kUnknownDim);

// In the order of TreeEnsemble's numbers for them.
enum class PostTransform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };
PostTransform post_transform(const OpContext& ctx);

// Transforms one row of scores. As in onnxruntime, only the probit applies to a lone score.
void transform_scores(PostTransform transform, std::span<double> scores);
// Makes both scores of a binary classifier from the one in scores[0], a probability or else a margin.
void transform_binary(PostTransform transform, bool is_probability, double* scores);

// The labels of a classifier, which it must have.
ListAttribute class_labels(const OpContext& ctx);
// Sets a classifier's outputs from each row's class, an int64 index, and its float64 scores.
void set_classes(RunContext& ctx, const Tensor& classes, const Tensor& scores);

}  // namespace weft
