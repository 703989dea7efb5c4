// The ai.onnx.ml operators that prepare numeric features.
#include <algorithm>
#include <cmath>

#include "ops/invoke.h"
#include "ops/ml/common.h"

namespace weft {
namespace {

// float32 stays; the other types are all but exact in float64.
Tensor as_reals(const Tensor& x) { return x.dtype() == DType::kFloat32 ? x : convert_fast(x, DType::kFloat64); }

// A list with one element for each feature, or one for all.
void check_per_feature(const InferContext& ctx, const char* name, Dim count) {
  ctx.require_type(0, kFeatureTypes);
  ctx.require_rank(0, 1, kMaxRank);
  if (count > 1) require_length(name, count, ctx.shape(0).dim(-1));
}

void infer_scaler(InferContext& ctx) {
  for (const char* name : {"offset", "scale"}) check_per_feature(ctx, name, ctx.attr_floats(name).size());
  ctx.set_output(0, DType::kFloat32, ctx.shape(0));
}

void run_scaler(RunContext& ctx) {
  Tensor y = as_reals(ctx.input(0));
  const auto apply = [&](const char* op, const char* name) {
    const auto operand = ctx.attr_floats(name);
    if (!operand.empty()) y = ctx.apply(op, {y, convert_fast(Tensor::from_floats(operand), y.dtype())});
  };
  apply("Sub", "offset");
  apply("Mul", "scale");
  ctx.set_output(0, convert_fast(y, DType::kFloat32));
}

enum Norm : uint8_t { kMax, kL1, kL2 };
Norm norm_of(const OpContext& ctx) { return static_cast<Norm>(ctx.attr_choice("norm", "MAX L1 L2")); }

void infer_normalizer(InferContext& ctx) {
  norm_of(ctx);
  ctx.require_type(0, kFeatureTypes);
  infer_rows(ctx);
  ctx.set_output(0, DType::kFloat32, ctx.shape(0));
}

void run_normalizer(RunContext& ctx) {
  const Tensor x = convert_fast(ctx.input(0), DType::kFloat64);
  const Norm norm = norm_of(ctx);
  auto* y = ctx.output(0).data<float>();
  for (size_t first = 0; first < x.count(); first += x.size(-1)) {
    const std::span<const double> row = x.span<double>().subspan(first, x.size(-1));
    double divisor = norm == kMax ? row[0] : 0;
    for (const double value : row) {
      divisor = norm == kMax ? std::max(divisor, value) : divisor + (norm == kL1 ? std::abs(value) : value * value);
    }
    if (norm == kL2) divisor = std::sqrt(divisor);
    for (const double value : row) *y++ = static_cast<float>(divisor != 0 ? value / divisor : value);
  }
}

ListAttribute imputed_values(const OpContext& ctx) { return {ctx, {"imputed_value_floats", "imputed_value_int64s"}}; }

void infer_imputer(InferContext& ctx) {
  const ListAttribute values = imputed_values(ctx).required();
  check_per_feature(ctx, "the list of imputed values", values.count());
  ctx.require_type(0, values.dtype() == DType::kInt64 ? kIntegerTypes : kFloatTypes);
  ctx.set_output(0, ctx.input(0));
}

void run_imputer(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const int64_t integer = ctx.attr_int("replaced_value_int64");
  const float real = ctx.attr_float("replaced_value_float");
  const bool is_integer = x.dtype() == DType::kInt64;
  const Tensor replaced = is_integer ? Tensor::from_ints({&integer, 1}) : Tensor::scalar(x.dtype(), real);
  const Tensor missing = !is_integer && std::isnan(real) ? ctx.apply("IsNaN", {x}) : ctx.apply("Equal", {x, replaced});
  ctx.set_output(0, ctx.apply("Where", {missing, convert_fast(imputed_values(ctx).tensor(), x.dtype()), x}));
}

void infer_binarizer(InferContext& ctx) {
  ctx.require_type(0, kFeatureTypes);
  ctx.set_output(0, ctx.input(0));
}

void run_binarizer(RunContext& ctx) {
  const Tensor x = as_reals(ctx.input(0));
  const Tensor above = ctx.apply("Greater", {x, Tensor::scalar(x.dtype(), ctx.attr_float("threshold"))});
  ctx.set_output(0, convert_fast(above, ctx.input(0).dtype()));
}

void infer_extractor(InferContext& ctx) {
  ctx.require_rank(0, 1, kMaxRank);
  ctx.require_type(1, kIndexTypes);
  Shape shape = ctx.shape(0);
  if (shape.rank() == 1) shape.insert(0, 1);
  if (shape.has_rank()) shape[shape.rank() - 1] = ctx.shape(1).product();
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_extractor(RunContext& ctx) {
  const Tensor& indices = ctx.input(1);
  for (const int64_t index : indices.to_ints()) {
    if (index < 0) reject("index {} is negative", index);
  }
  const Tensor y = ctx.apply("Gather", {ctx.input(0), indices}, Attributes().set_int("axis", -1));
  ctx.set_output(0, y.view(ctx.output_type(0).shape));
}

void infer_vectorizer(InferContext& ctx) {
  const auto widths = ctx.attr_ints("inputdimensions");
  require_length("inputdimensions", widths.size(), ctx.input_count());
  Dim rows = kUnknownDim, columns = 0;
  for (size_t i = 0; i < widths.size(); ++i) {
    ctx.require_type(i, kFeatureTypes);
    ctx.require_rank(i, 1, kMaxRank);
    const Dim own_rows = ctx.shape(i).rank() == 1 ? 1 : ctx.shape(i).dim(0);
    if (dims_conflict(rows, own_rows)) reject("input {} has {} rows: expected {}", i, own_rows, rows);
    if (widths[i] < 0) reject("inputdimensions is {}: expected no negative size", widths);
    rows = merge_dims(rows, own_rows);
    columns = checked_add(columns, widths[i]);
  }
  ctx.set_output(0, DType::kFloat32, {rows, columns});
}

// Each input is cut, or padded with zeros, to its declared width.
void run_vectorizer(RunContext& ctx) {
  Tensor y = Tensor::zeros(DType::kFloat32, ctx.output_type(0).shape);
  auto* column = y.data<float>();
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    const Tensor x = convert_fast(ctx.input(i), DType::kFloat32);
    const auto width = static_cast<size_t>(ctx.attr_ints("inputdimensions")[i]);
    const size_t given = x.count() / y.size(0);
    for (size_t row = 0; row < y.size(0); ++row) {
      std::copy_n(x.data<float>() + row * given, std::min(width, given), column + row * y.size(1));
    }
    column += width;
  }
  ctx.set_output(0, std::move(y));
}

constexpr OpDef kOps[] = {
    {.name = "ai.onnx.ml.Scaler", .infer = infer_scaler, .run = run_scaler, .attributes = "offset scale"},
    {.name = "ai.onnx.ml.Normalizer", .infer = infer_normalizer, .run = run_normalizer, .attributes = "norm=MAX"},
    {.name = "ai.onnx.ml.Imputer",
     .infer = infer_imputer,
     .run = run_imputer,
     .attributes = "imputed_value_floats imputed_value_int64s replaced_value_float=0.0 replaced_value_int64=0",
     .widen = kWidenIntegers},
    {.name = "ai.onnx.ml.Binarizer", .infer = infer_binarizer, .run = run_binarizer, .attributes = "threshold=0.0"},
    {.name = "ai.onnx.ml.ArrayFeatureExtractor",
     .infer = infer_extractor,
     .run = run_extractor,
     .inputs = {2},
     .input_types = {.int64 = {1}}},
    {.name = "ai.onnx.ml.FeatureVectorizer",
     .infer = infer_vectorizer,
     .run = run_vectorizer,
     .inputs = {1, kVariadic},
     .attributes = "inputdimensions"},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
