// Operators that make a tensor from a few parameters.
#include <algorithm>
#include <cmath>

#include "kernels/movement/copy.h"
#include "ops/context.h"
#include "ops/movement/constant_value.h"
#include "ops/movement/int_list.h"

namespace weft {

Tensor constant_value(const Attributes& attributes) {
  if (attributes.end() - attributes.begin() != 1) fail(ErrorCode::kInvalidModel, "expected exactly one attribute");
  const Attribute& value = *attributes.begin();
  const std::string& name = value.name();
  if (name == "value" || name == "sparse_value") return value.as_tensor();
  if (name == "value_ints") return Tensor::from_ints(value.as_ints());
  if (name == "value_floats") return Tensor::from_floats(value.as_floats());
  if (name == "value_float") return Tensor::scalar(DType::kFloat32, value.as_float());
  if (name == "value_int") {
    const int64_t number = value.as_int();
    return Tensor::from_data(DType::kInt64, {}, &number);
  }
  if (name == "value_string") {
    const std::string text(value.as_string());
    return Tensor::from_strings({}, {&text, 1});
  }
  if (name != "value_strings") fail(ErrorCode::kUnsupported, "unknown attribute \"{}\"", name);
  return Tensor::from_strings({static_cast<Dim>(value.as_strings().size())}, value.as_strings());
}

namespace {

void infer_constant(InferContext& ctx) {
  const Tensor value = constant_value(ctx.attributes());
  ctx.set_output(0, value.dtype(), value.shape());
}

void run_constant(RunContext& ctx) { ctx.set_output(0, constant_value(ctx.attributes())); }

void infer_constant_of_shape(InferContext& ctx) {
  const Shape shape = IntList(ctx, 0).to_shape();
  require_sizes(shape, "the shape");
  DType dtype = DType::kFloat32;
  if (ctx.has_attr("value")) {
    const Tensor& value = ctx.attr("value").as_tensor();
    if (value.count() != 1) reject("expected the value to have one element, but its shape is {}", value.shape());
    dtype = value.dtype();
  }
  ctx.set_output(0, dtype, shape);
}

void run_constant_of_shape(RunContext& ctx) {
  Tensor& y = ctx.output(0);
  const float zero = 0;
  const void* value = ctx.has_attr("value") ? ctx.attr("value").as_tensor().data<void>() : &zero;
  kernels::fill(y.data(), value, y.count(), width_of(y.dtype()));
}

Dim range_length(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  if (delta.real_at(0) == 0) reject("delta must not be 0");
  if (is_in(start.dtype(), kFloatTypes)) {
    const double length = std::ceil((limit.real_at(0) - start.real_at(0)) / delta.real_at(0));
    if (std::isnan(length)) {
      reject("cannot count from {} to {} by {}", start.real_at(0), limit.real_at(0), delta.real_at(0));
    }
    return static_cast<Dim>(std::clamp(length, 0.0, static_cast<double>(IntList::kBound)));
  }
  const bool rises = delta.int_at(0) > 0;
  const int64_t low = (rises ? start : limit).int_at(0);
  const int64_t high = (rises ? limit : start).int_at(0);
  if (high <= low) return 0;
  // The distance between two int64 values needs all 64 bits.
  const auto step = static_cast<uint64_t>(delta.int_at(0));
  const uint64_t length = ceil_div(static_cast<uint64_t>(high) - static_cast<uint64_t>(low), rises ? step : 0 - step);
  return static_cast<Dim>(std::min<uint64_t>(length, IntList::kBound));
}

void infer_range(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, 3, kFloatTypes | kSignedTypes);
  for (size_t i = 0; i < 3; ++i) ctx.require_scalar(i);
  Dim length = kUnknownDim;
  if (ctx.constant(0) != nullptr && ctx.constant(1) != nullptr && ctx.constant(2) != nullptr) {
    length = range_length(*ctx.constant(0), *ctx.constant(1), *ctx.constant(2));
  } else if (is_in(dtype, kIndexTypes) && ctx.shape(1).rank() <= 1 && ctx.constant_int(0) == 0 &&
             ctx.constant_int(2) == 1) {
    const Dim limit = IntList(ctx, 1)[0];
    length = is_known(limit) ? std::max<Dim>(limit, 0) : limit;
  }
  ctx.set_output(0, dtype, {length});
}

// Floats are counted in float64, which is at least as exact as any stash_type asks.
void run_range(RunContext& ctx) {
  Tensor& y = ctx.output(0);
  if (y.dtype() == DType::kInt64) {
    auto value = static_cast<uint64_t>(ctx.input(0).int_at(0));
    const auto delta = static_cast<uint64_t>(ctx.input(2).int_at(0));
    for (uint64_t& element : y.span<uint64_t>()) element = std::exchange(value, value + delta);
    return;
  }
  const double start = ctx.input(0).real_at(0);
  const double delta = ctx.input(2).real_at(0);
  for (size_t i = 0; i < y.count(); ++i) y.data<double>()[i] = start + static_cast<double>(i) * delta;
}

void infer_eye_like(InferContext& ctx) {
  ctx.require_rank(0, 2);
  const DType dtype = ctx.has_attr("dtype") ? dtype_from_onnx(ctx.attr_int("dtype")) : ctx.dtype(0);
  if (dtype == DType::kString || (ctx.has_attr("dtype") && dtype == DType::kUnknown)) {
    reject("cannot make an identity matrix of {}", dtype);
  }
  ctx.set_output(0, dtype, {ctx.shape(0).dim(0), ctx.shape(0).dim(1)});
}

void run_eye_like(RunContext& ctx) {
  Tensor& y = ctx.output(0);
  const size_t width = width_of(y.dtype());
  kernels::fill(y.data(), Tensor::scalar(y.dtype(), 0).data(), y.count(), width);
  const Dim rows = y.shape()[0];
  const Dim columns = y.shape()[1];
  const Dim k = std::clamp(ctx.attr_int("k"), -rows, columns);
  const Dim row = std::max<Dim>(-k, 0);
  const Dim length = std::min(rows - row, columns - row - k);
  if (length <= 0) return;
  kernels::copy_rows(Tensor::scalar(y.dtype(), 1).data(), 0,
                     y.data() + static_cast<size_t>(row * columns + row + k) * width, (y.size(1) + 1) * width,
                     static_cast<size_t>(length), width);
}

constexpr OpDef kOps[] = {
    {.name = "Constant",
     .infer = infer_constant,
     .run = run_constant,
     .inputs = {0},
     .attributes = "value sparse_value value_int value_ints value_float value_floats value_string value_strings"},
    {.name = "ConstantOfShape",
     .infer = infer_constant_of_shape,
     .run = run_constant_of_shape,
     .attributes = "value",
     .input_types = {.int64_list = {0}},
     .infer_reads = {0}},
    {.name = "Range",
     .infer = infer_range,
     .run = run_range,
     .inputs = {3},
     .attributes = "stash_type=1",
     .widen = kWidenFloats | kWidenIntegers,
     .traits = kStepwise,
     .infer_reads = {0, 1, 2},
     .setting_inputs = InputSet::from(0)},
    {.name = "EyeLike", .infer = infer_eye_like, .run = run_eye_like, .attributes = "dtype k=0"},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
