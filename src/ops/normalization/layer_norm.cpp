#include <cmath>

#include "core/parallel.h"
#include "kernels/elementwise/binary.h"
#include "kernels/reduction/normalize.h"
#include "ops/expr/idioms.h"
#include "ops/invoke.h"
#include "ops/normalization/statistics.h"

// Normalisation over the last axes. Outputs 1 and 2 are the mean and the inverse deviation, where both exist.
namespace weft {
namespace {

using namespace expr;

// Where an operator has each optional input and output. kAbsent is past the end of any node's list.
constexpr size_t kAbsent = 9;

struct Layout {
  bool about_zero = false;
  size_t skip = kAbsent, skip_bias = kAbsent, scale = 1, bias = kAbsent;
  size_t mean = 1, inverse = 2;
};

constexpr size_t kSumOutput = 3;

constexpr Layout kLayer = {.bias = 2};
constexpr Layout kRms = {.about_zero = true, .mean = kAbsent, .inverse = 1};
constexpr Layout kSkipLayer = {.skip = 1, .skip_bias = 4, .scale = 2, .bias = 3};
constexpr Layout kSkipRms = {.about_zero = true, .skip = 1, .skip_bias = 3, .scale = 2};

size_t first_axis(const OpContext& ctx, const Layout& layout, size_t rank) {
  return resolve_axis(layout.skip == kAbsent ? ctx.attr_int("axis") : -1, rank);
}

void infer_outputs(InferContext& ctx, const Layout& layout, DType dtype, DType statistics_type) {
  const Shape& shape = ctx.shape(0);
  Shape reduced = shape;
  if (shape.has_rank()) {
    for (size_t axis = first_axis(ctx, layout, shape.rank()); axis < shape.rank(); ++axis) reduced[axis] = 1;
  }
  ctx.set_output(0, dtype, shape);
  ctx.set_output(layout.mean, statistics_type, reduced);
  ctx.set_output(layout.inverse, statistics_type, reduced);
  ctx.set_output(kSumOutput, dtype, shape);
}

void infer_norm(InferContext& ctx, const Layout& layout) {
  ctx.require_type(0, kFloatTypes);
  const DType scale_type = ctx.require_same_type(1, 3, kFloatTypes);
  ctx.require_broadcasts_to(1, ctx.shape(0));
  ctx.require_broadcasts_to(2, ctx.shape(0));
  // Some converters write 0, ONNX's number for no type, and mean the default.
  const int64_t stash_type = ctx.attr_int("stash_type");
  const DType stash = stash_type == 0 ? DType::kFloat32 : dtype_from_onnx(stash_type);
  if (!is_in(stash, kFloatTypes)) reject("stash_type must be a float type, not {}", stash);
  infer_outputs(ctx, layout, layout.about_zero ? scale_type : ctx.dtype(0), stash);
}

void infer_skip_norm(InferContext& ctx, const Layout& layout) {
  const DType dtype = ctx.require_same_type(0, 5, kFloatTypes);
  ctx.require_broadcasts_to(1, ctx.shape(0));
  for (size_t i = 2; i < ctx.input_count(); ++i) ctx.require_shape(i, {ctx.shape(0).dim(-1)});
  infer_outputs(ctx, layout, dtype, DType::kFloat32);
}

// Whether the input, if given, is float32 and lies like the last axes of input 0, `count` elements in all.
bool matches_tail(const RunContext& ctx, size_t index, size_t count) {
  if (!ctx.has_input(index)) return true;
  const Tensor &x = ctx.input(0), &input = ctx.input(index);
  size_t matched = 1;
  for (int64_t axis = -1; matched < count && input.shape().dim(axis) == x.shape().dim(axis); --axis) {
    matched *= x.size(axis);
  }
  return input.dtype() == DType::kFloat32 && input.count() == count && matched == count;
}

bool fits_kernel(const RunContext& ctx, const Layout& layout, size_t length) {
  if (ctx.input(0).count() == 0) return false;
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    if (ctx.output_type(i).dtype != DType::kFloat32) return false;
  }
  const size_t skip_count = ctx.has_input(layout.skip) ? ctx.input(layout.skip).count() : length;
  return ctx.input(0).dtype() == DType::kFloat32 && matches_tail(ctx, layout.scale, length) &&
         matches_tail(ctx, layout.bias, length) && skip_count >= length && matches_tail(ctx, layout.skip, skip_count);
}

float* optional_output(RunContext& ctx, size_t index) {
  return index < ctx.output_count() ? ctx.output(index).data<float>() : nullptr;
}

void run_kernel(RunContext& ctx, const Layout& layout, size_t length) {
  const float *x = ctx.input(0).data<float>(), *skip = ctx.optional_data<float>(layout.skip),
              *skip_bias = ctx.optional_data<float>(layout.skip_bias), *scale = ctx.optional_data<float>(layout.scale),
              *bias = ctx.optional_data<float>(layout.bias);
  const size_t skip_count = skip != nullptr ? ctx.input(layout.skip).count() : 1;
  float *y = optional_output(ctx, 0), *means = optional_output(ctx, layout.mean),
        *inverses = optional_output(ctx, layout.inverse), *sums = optional_output(ctx, kSumOutput);
  const float epsilon = ctx.attr_float("epsilon");
  parallel_for(ctx.input(0).count() / length, 2 * length + 16, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      const size_t start = row * length;
      const float* source = x + start;
      if (skip != nullptr) {
        float* sum = (sums != nullptr ? sums : y) + start;
        kernels::add(source, skip + start % skip_count, sum, length);
        if (skip_bias != nullptr) kernels::add(sum, skip_bias, sum, length);
        source = sum;
      }
      const auto [mean, variance] =
          (layout.about_zero ? kernels::moments_about_zero : kernels::moments)(source, length);
      const float inverse = 1 / std::sqrt(variance + epsilon);
      kernels::normalize_row(source, y + start, length, mean, inverse, scale, bias);
      if (means != nullptr) means[row] = mean;
      if (inverses != nullptr) inverses[row] = inverse;
    }
  });
}

void set_converted(RunContext& ctx, size_t index, const Tensor& tensor) {
  if (index >= ctx.output_count()) return;
  const ValueType& type = ctx.output_type(index);
  ctx.set_output(index, tensor ? convert_fast(tensor, type.dtype) : Tensor::zeros(type.dtype, type.shape));
}

void run_from_parts(RunContext& ctx, const Layout& layout, size_t first) {
  Tensor x = ctx.input(0);
  for (const size_t addend : {layout.skip, layout.skip_bias}) {
    if (ctx.has_input(addend)) x = ctx.apply("Add", {x, ctx.input(addend)});
  }
  Shape axes;
  for (size_t axis = first; axis < x.rank(); ++axis) axes.push_back(static_cast<Dim>(axis));
  const Statistics statistics = statistics_over(ctx, x, axes.dims(), layout.about_zero);
  const Tensor inverse = inverse_deviation(ctx, statistics.variance);
  const Tensor bias = ctx.has_input(layout.bias) ? ctx.input(layout.bias) : Tensor();
  set_converted(ctx, 0, rescale(ctx, statistics.deviations, inverse, ctx.input(layout.scale), bias));
  set_converted(ctx, layout.mean, statistics.mean);
  set_converted(ctx, layout.inverse, inverse);
  set_converted(ctx, kSumOutput, x);
}

void run_norm(RunContext& ctx, const Layout& layout) {
  const Shape& shape = ctx.input(0).shape();
  const size_t first = first_axis(ctx, layout, shape.rank()), length = shape.count(first);
  if (fits_kernel(ctx, layout, length)) return run_kernel(ctx, layout, length);
  run_from_parts(ctx, layout, first);
}

void expand_skip_norm(Expansion& e) {
  const bool centered = e.is("com.microsoft.SkipLayerNormalization");
  const Layout& layout = centered ? kSkipLayer : kSkipRms;
  const auto input = [&](size_t index) { return widen(e.input(index)); };
  const Var sum = plus_any(input(0) + input(layout.skip), input(layout.skip_bias));
  const Var inputs[] = {sum, input(layout.scale), input(layout.bias)};
  const Vars results = op_outputs(centered ? "LayerNormalization" : "SimplifiedLayerNormalization", inputs,
                                  centered ? 3 : 2, {{"epsilon", e.float_attr("epsilon")}});
  e.set(0, results[0]);
  e.set(layout.mean, centered ? results[1] : zeros_like(results[1]));
  e.set(layout.inverse, results.back());
  e.set(kSumOutput, sum);
}

template <const Layout& L>
constexpr OpDef define_norm(const char* name, Arity inputs, uint16_t outputs) {
  constexpr bool kSkips = L.skip != kAbsent;
  return {.name = name,
          .infer = [](InferContext& ctx) { (kSkips ? infer_skip_norm : infer_norm)(ctx, L); },
          .run = [](RunContext& ctx) { run_norm(ctx, L); },
          .inputs = inputs,
          .outputs = {1, outputs},
          .attributes = kSkips ? "epsilon=1e-12" : "axis=-1 epsilon=1e-5 stash_type=1",
          .widen = kWidenHalves,
          .traits = kExtraOutputs,
          .in_place = kSkips ? 0b11 : 1,
          .channels_last = kSkips || L.about_zero ? ChannelsLast::kNone : ChannelsLast::kGroupNormalization,
          .expand = kSkips ? expand_skip_norm : nullptr};
}

constexpr OpDef kOps[] = {
    define_norm<kLayer>("LayerNormalization", {2, 3}, 3),
    define_norm<kRms>("RMSNormalization", {2}, 1),
    define_norm<kRms>("SimplifiedLayerNormalization", {2}, 2),
    define_norm<kSkipLayer>("com.microsoft.SkipLayerNormalization", {3, 5}, 4),
    define_norm<kSkipRms>("com.microsoft.SkipSimplifiedLayerNormalization", {3, 4}, 4),
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
