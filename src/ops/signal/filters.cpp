// The tapers and the mel filter bank that go with a Fourier transform.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/invoke.h"

namespace weft {
namespace {

DType output_dtype(const OpContext& ctx) {
  const DType dtype = dtype_from_onnx(ctx.attr_int("output_datatype"));
  if (!is_in(dtype, kNumberTypes)) reject("expected a numeric output_datatype, got {}", dtype);
  return dtype;
}

// kUnknownDim if the input is not constant.
Dim size_input(const InferContext& ctx, size_t index) {
  ctx.require_type(index, kIndexTypes);
  ctx.require_scalar(index);
  const std::optional<int64_t> size = ctx.constant_int(index);
  if (size && *size < 0) reject("input {} must not be negative, got {}", index, *size);
  return size.value_or(kUnknownDim);
}

void infer_taper(InferContext& ctx) { ctx.set_output(0, output_dtype(ctx), {size_input(ctx, 0)}); }

// a0 - a1 cos(t) + a2 cos(2t), over one turn of t.
void run_cosine_sum(RunContext& ctx, double a0, double a1, double a2) {
  Tensor y(DType::kFloat64, ctx.output_type(0).shape);
  const auto period = static_cast<double>(y.count() - (ctx.attr_flag("periodic") ? 0 : 1));
  for (size_t i = 0; i < y.count(); ++i) {
    // A symmetric window of one sample is its own peak.
    const double angle = std::numbers::pi * (period == 0 ? 1 : 2 * static_cast<double>(i) / period);
    y.data<double>()[i] = a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle);
  }
  ctx.set_output(0, convert_fast(y, output_dtype(ctx)));
}

void run_hann(RunContext& ctx) { run_cosine_sum(ctx, 0.5, 0.5, 0); }
void run_hamming(RunContext& ctx) { run_cosine_sum(ctx, 25.0 / 46, 21.0 / 46, 0); }
void run_blackman(RunContext& ctx) { run_cosine_sum(ctx, 0.42, 0.5, 0.08); }

void infer_mel(InferContext& ctx) {
  const Dim bands = size_input(ctx, 0), length = size_input(ctx, 1);
  if (size_input(ctx, 2) == 0) reject("the sample rate is zero");
  for (const size_t edge : {3U, 4U}) {
    ctx.require_type(edge, kFloatTypes);
    ctx.require_scalar(edge);
  }
  ctx.set_output(0, output_dtype(ctx), {is_known(length) ? length / 2 + 1 : kUnknownDim, bands});
}

// ONNX's triangles have their corners on whole bins, and divide the range into bands + 2 steps, the last unused.
void run_mel(RunContext& ctx) {
  Tensor y = Tensor::zeros(DType::kFloat64, ctx.output_type(0).shape);
  const size_t bands = y.size(1);
  const double length = ctx.input(1).real_at(0), rate = ctx.input(2).real_at(0);
  const double low = ctx.input(3).real_at(0), high = ctx.input(4).real_at(0);
  const auto bin_of = [&](double hertz) { return std::floor((length + 1) * hertz / rate); };
  if (!(low >= 0 && low <= high && bin_of(high) < static_cast<double>(y.size(0) + 1))) {
    reject("expected edges in order between 0 and half the sample rate of {}, got {} and {}", rate, low, high);
  }
  // Even steps in mel are even ratios of 700 + hertz.
  const auto corner = [&](size_t index) {
    const double ratio =
        std::pow((700 + high) / (700 + low), static_cast<double>(index) / static_cast<double>(bands + 2));
    return std::min(static_cast<size_t>(bin_of(low + (700 + low) * (ratio - 1))), y.size(0) - 1);
  };
  for (size_t band = 0; band < bands; ++band) {
    const size_t left = corner(band), peak = corner(band + 1), right = corner(band + 2);
    double* column = y.data<double>() + band;
    for (size_t i = left; i < peak; ++i)
      column[i * bands] = static_cast<double>(i - left) / static_cast<double>(peak - left);
    for (size_t i = peak; i < right; ++i)
      column[i * bands] = static_cast<double>(right - i) / static_cast<double>(right - peak);
    column[peak * bands] = 1;
  }
  ctx.set_output(0, convert_fast(y, output_dtype(ctx)));
}

constexpr const char* kTaperAttributes = "output_datatype=1 periodic=1";

constexpr OpDef kOps[] = {
    {.name = "HannWindow",
     .infer = infer_taper,
     .run = run_hann,
     .attributes = kTaperAttributes,
     .input_types = {.int64 = {0}},
     .infer_reads = {0}},
    {.name = "HammingWindow",
     .infer = infer_taper,
     .run = run_hamming,
     .attributes = kTaperAttributes,
     .input_types = {.int64 = {0}},
     .infer_reads = {0}},
    {.name = "BlackmanWindow",
     .infer = infer_taper,
     .run = run_blackman,
     .attributes = kTaperAttributes,
     .input_types = {.int64 = {0}},
     .infer_reads = {0}},
    {.name = "MelWeightMatrix",
     .infer = infer_mel,
     .run = run_mel,
     .inputs = {5},
     .attributes = "output_datatype=1",
     .input_types = {.int64 = {0, 1, 2}, .float32 = {3, 4}},
     .infer_reads = {0, 1, 2}},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
