// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear, and the table that stands for a pair of the first two.
#include <algorithm>
#include <cmath>

#include "core/convert.h"
#include "core/parallel.h"
#include "ops/invoke.h"
#include "ops/quantized/quants.h"

namespace weft {
namespace {

using kernels::Affine;

constexpr TypeSet kScaleTypes = kRealTypes | types(DType::kFloat8E8M0);
// Held one to a byte, which is what the kernels take.
constexpr TypeSet kKernelTypes = kByteQuantTypes | kTinyIntegerTypes;
constexpr TypeSet kIntegerQuantTypes = kKernelTypes | types(DType::kInt16, DType::kUint16);
constexpr TypeSet kQuantTypes = kIntegerQuantTypes | (kTinyFloatTypes & ~kScaleTypes);

// kUnknown if the attribute is zero.
DType type_attribute(const OpContext& ctx, const char* name, TypeSet allowed) {
  const DType dtype = dtype_from_onnx(ctx.attr_int(name));
  if (dtype != DType::kUnknown && !is_in(dtype, allowed)) reject("attribute \"{}\" cannot be {}", name, dtype);
  return dtype;
}

Tensor as_floats(const Tensor& tensor, DType precision = DType::kFloat32) {
  return convert_fast(convert_fast(tensor, precision), DType::kFloat32);
}

// Covers input 0 with runs of elements that have one scale, or consecutive ones. Parallel.
void for_each_run(const RunContext& ctx, const Tensor& scale,
                  FunctionRef<void(size_t first, size_t count, const Affine&)> body) {
  const Tensor& x = ctx.input(0);
  const Tensor zero = ctx.has_input(2) ? as_floats(ctx.input(2)) : Tensor::zeros(DType::kFloat32, scale.shape());
  const bool per_tensor = scale.count() == 1;
  const AxisSplit split =
      per_tensor ? AxisSplit{1, 1, x.count()}
                 : split_at_axis(x.shape(), x.rank() == 1 ? 0 : resolve_axis(ctx.attr_int("axis"), x.rank()));
  const size_t block =
      per_tensor ? 0 : static_cast<size_t>(std::min<int64_t>(ctx.attr_int("block_size"), split.length));
  const bool per_element = split.inner == 1 ? block <= 1 : block > 0;
  parallel_for(x.count(), 1, [&](size_t begin, size_t end) {
    while (begin < end) {
      const size_t inner = begin % split.inner;
      const size_t position = begin / split.inner % split.length;
      size_t parameter = position;
      if (block > 0) {
        const size_t outer = begin / split.inner / split.length;
        parameter = (outer * ceil_div(split.length, block) + position / block) * split.inner + inner;
      }
      size_t count = split.inner > 1 ? split.inner - inner : split.length - position;
      if (split.inner == 1 && !per_element) count = std::min(count, block - position % block);
      count = std::min(count, end - begin);
      body(begin, count, {scale.data<float>() + parameter, zero.data<float>() + parameter, per_element});
      begin += count;
    }
  });
}

// For the types that have no kernel.
Tensor map_elements(const RunContext& ctx, const Tensor& reals, const Tensor& scale,
                    FunctionRef<float(float x, float scale, float zero)> map) {
  Tensor result(DType::kFloat32, reals.shape());
  for_each_run(ctx, scale, [&](size_t first, size_t count, const Affine& affine) {
    for (size_t i = 0; i < count; ++i) {
      const size_t at = affine.per_element ? i : 0;
      result.data<float>()[first + i] = map(reals.data<float>()[first + i], affine.scale[at], affine.zero[at]);
    }
  });
  return result;
}

void infer_quantize(InferContext& ctx) {
  ctx.require_type(0, kRealTypes | types(DType::kInt32));
  ctx.require_type(1, kScaleTypes | types(DType::kInt32));
  type_attribute(ctx, "precision", kRealTypes | types(DType::kFloat64));
  DType dtype = type_attribute(ctx, "output_dtype", kQuantTypes);
  ctx.require_type(2, dtype == DType::kUnknown ? kQuantTypes : types(dtype));
  if (dtype == DType::kUnknown) dtype = ctx.has_input(2) ? ctx.dtype(2) : DType::kUint8;
  require_granularity(ctx, ctx.shape(0), 1);
  ctx.set_output(0, dtype, ctx.shape(0));
}

// Like onnxruntime, this divides in float32 unless `precision` asks for another type.
void run_quantize(RunContext& ctx) {
  const DType dtype = ctx.output_type(0).dtype;
  DType precision = dtype_from_onnx(ctx.attr_int("precision"));
  if (precision == DType::kUnknown) precision = DType::kFloat32;
  const Tensor x = as_floats(ctx.input(0), precision);
  const Tensor scale = as_floats(ctx.input(1), precision);
  const bool is_integer = is_in(dtype, kIntegerQuantTypes);
  const kernels::QuantRange range = quant_range(dtype);
  if (is_in(dtype, kKernelTypes) && precision == DType::kFloat32) {
    auto* y = ctx.output(0).data<uint8_t>();
    for_each_run(ctx, scale, [&](size_t first, size_t count, const Affine& affine) {
      kernels::quantize(x.data<float>() + first, y + first, count, affine, range);
    });
    return;
  }
  const Tensor quants = map_elements(ctx, x, scale, [&](float real, float divisor, float zero) {
    double quant = precision == DType::kFloat64 ? double{real} / divisor : real / divisor;
    if (is_in(precision, kHalfTypes)) {
      uint16_t half = 0;
      convert(DType::kFloat64, &quant, precision, &half, 1);
      convert(precision, &half, DType::kFloat64, &quant, 1);
    }
    if (!is_integer) return static_cast<float>(quant + zero);
    quant = std::nearbyint(quant) + zero;
    return static_cast<float>(quant > range.low ? std::min<double>(quant, range.high) : range.low);
  });
  ctx.set_output(0, convert(quants, dtype, {.saturate = ctx.attr_flag("saturate")}));
}

void infer_dequantize(InferContext& ctx) {
  ctx.require_type(0, kQuantTypes | types(DType::kInt32));
  if (ctx.dtype(0) != DType::kUnknown) ctx.require_type(2, types(ctx.dtype(0)));
  const DType dtype = type_attribute(ctx, "output_dtype", kRealTypes);
  ctx.require_type(1, dtype == DType::kUnknown ? kRealTypes : kScaleTypes);
  require_granularity(ctx, ctx.shape(0), 1);
  ctx.set_output(0, dtype == DType::kUnknown ? ctx.dtype(1) : dtype, ctx.shape(0));
}

void run_dequantize(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const Tensor scale = as_floats(ctx.input(1));
  if (!is_in(x.dtype(), kKernelTypes)) {
    const auto real = [](float quant, float factor, float zero) { return (quant - zero) * factor; };
    return ctx.set_output(0, map_elements(ctx, as_floats(x), scale, real));
  }
  auto* y = ctx.output(0).data<float>();
  const bool is_signed = has_sign(x.dtype());
  for_each_run(ctx, scale, [&](size_t first, size_t count, const Affine& affine) {
    kernels::dequantize(x.data<uint8_t>() + first, is_signed, y + first, count, affine);
  });
}

void infer_dynamic_quantize(InferContext& ctx) {
  ctx.require_type(0, types(DType::kFloat32));
  ctx.set_output(0, DType::kUint8, ctx.shape(0));
  ctx.set_output(1, DType::kFloat32, {});
  ctx.set_output(2, DType::kUint8, {});
}

void run_dynamic_quantize(RunContext& ctx) {
  const DynamicQuants result = quantize_dynamically(ctx.input(0));
  ctx.set_output(0, result.quants);
  ctx.set_output(1, result.scale);
  ctx.set_output(2, result.zero);
}

void infer_map_bytes(InferContext& ctx) {
  ctx.require_type(0, kByteQuantTypes);
  ctx.require_type(1, kByteQuantTypes);
  ctx.require_shape(1, {256});
  ctx.set_output(0, ctx.dtype(1), ctx.shape(0));
}

void run_map_bytes(RunContext& ctx) {
  const auto* x = ctx.input(0).data<uint8_t>();
  const auto* table = ctx.input(1).data<uint8_t>();
  auto* y = ctx.output(0).data<uint8_t>();
  parallel_for(ctx.input(0).count(), 2,
               [&](size_t begin, size_t end) { kernels::map_bytes(x + begin, table, y + begin, end - begin); });
}

constexpr OpDef kOps[] = {
    {.name = "QuantizeLinear",
     .infer = infer_quantize,
     .run = run_quantize,
     .inputs = {2, 3},
     .attributes = "axis=1 block_size=0 output_dtype=0 precision=0 saturate=1",
     .input_types = {.uint8 = {2}},
     .setting_inputs = InputSet::from(1),
     .channels_last = ChannelsLast::kQuantization},
    {.name = "DequantizeLinear",
     .infer = infer_dequantize,
     .run = run_dequantize,
     .inputs = {2, 3},
     .attributes = "axis=1 block_size=0 output_dtype=0",
     .widen = kWidenHalves,
     .traits = kChangesForm | kDequantizes,
     .input_types = {.float32 = {1}},
     .setting_inputs = InputSet::from(1),
     .channels_last = ChannelsLast::kQuantization},
    // onnxruntime's quantiser emits these for 4- and 16-bit quantised values at opsets that lack them.
    {.name = "com.microsoft.QuantizeLinear",
     .infer = infer_quantize,
     .run = run_quantize,
     .inputs = {2, 3},
     .attributes = "axis=1 block_size=0 output_dtype=0 precision=0 saturate=1"},
    {.name = "com.microsoft.DequantizeLinear",
     .infer = infer_dequantize,
     .run = run_dequantize,
     .inputs = {2, 3},
     .attributes = "axis=1 block_size=0 output_dtype=0",
     .widen = kWidenHalves,
     .traits = kDequantizes},
    {.name = "DynamicQuantizeLinear",
     .infer = infer_dynamic_quantize,
     .run = run_dynamic_quantize,
     .outputs = {1, 3},
     .traits = kChangesForm | kGivesAllOutputs,
     .channels_last = ChannelsLast::kDynamicQuantization},
    // Input 1 has the result for each of the 256 patterns of bits.
    {.name = "weft.MapBytes",
     .infer = infer_map_bytes,
     .run = run_map_bytes,
     .inputs = {2},
     .in_place = 1,
     .channels_last = ChannelsLast::kFirstInput},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
