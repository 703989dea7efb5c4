#include "kernels/quantized/integer_output.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "kernels/quantized/integer_tiles.h"

namespace weft::kernels {
namespace {

using namespace simd;

// What turns the sums of one chunk into reals.
struct Scaling {
  uint32_t integer_bias[kChunkColumns];
  float scale[kChunkColumns];
  float bias[kChunkColumns];
  float factor[kChunkColumns];
  float shift[kChunkColumns];
  float low, high;
};

// The same for four columns, in registers.
struct Scaler {
  WEFT_INLINE Scaler(const Scaling& scaling, size_t i)
      : integer_bias(load(scaling.integer_bias + i)), scale(load(scaling.scale + i)), bias(load(scaling.bias + i)) {}
  WEFT_INLINE f32x4 operator()(const uint32_t* sums) const {
    return to_float(as<i32x4>(load(sums) + integer_bias)) * scale + bias;
  }

  u32x4 integer_bias;
  f32x4 scale, bias;
};

template <bool kExtended>
[[gnu::noinline]] void write_reals(const uint32_t* sums, const Scaling& scaling, size_t rows, size_t columns,
                                   const float* residual, float* target, size_t stride) {
  const f32x4 low = splat(scaling.low);
  const f32x4 high = splat(scaling.high);
  for (size_t row = 0; row < rows; ++row, sums += kChunkColumns, target += stride) {
    const auto reals = [&](size_t i, auto read) {
      f32x4 value = Scaler(scaling, i)(sums + i);
      if (kExtended) value = value * load(scaling.factor + i) + load(scaling.shift + i);
      if (kExtended && residual != nullptr) value += read(residual + row * stride + i);
      return clamp(value, low, high);
    };
    size_t i = 0;
    for (; i + 4 <= columns; i += 4) store(target + i, reals(i, [](const float* p) { return load(p); }));
    const size_t rest = columns - i;
    if (rest > 0) store_partial(target + i, reals(i, [&](const float* p) { return load_partial(p, rest); }), rest);
  }
}

// Writes one panel. The reals are already in units of quantised values, and their bounds keep them in range.
[[gnu::noinline]] void write_panel_quants(const uint32_t* sums, const Scaling& scaling, size_t column, size_t rows,
                                          int zero, uint8_t* target, size_t stride) {
  const f32x4 low = load_splat(&scaling.low);
  const f32x4 high = load_splat(&scaling.high);
  const f32x4 bias = opaque_splat(kRoundingBias);
  // Unsigned quantised values are narrowed as signed ones, 128 lower, and then flipped.
  const int shift = scaling.high + static_cast<float>(zero) > 127 ? 128 : 0;
  const u8x16 flip = splat(static_cast<uint8_t>(shift));
  const i32x4 offset = as<i32x4>(bias) + (shift - zero);
  const Scaler left(scaling, column);
  const Scaler right(scaling, column + 4);
  const auto quants = [&](f32x4 reals) { return as<i32x4>(min(max(low, reals), high) + bias) - offset; };
  sums += column;
  for (const uint32_t* end = sums + rows * kChunkColumns; sums != end; sums += kChunkColumns, target += stride) {
    pin(sums);
    const i16x8 halves = narrow(quants(left(sums)), quants(right(sums + 4)));
    const int64_t bytes = as<i64x2>(as<u8x16>(narrow(halves, halves)) ^ flip)[0];
    std::memcpy(target, &bytes, sizeof bytes);
  }
}

void write_quants(const uint32_t* sums, const Scaling& scaling, size_t rows, size_t columns, int zero, uint8_t* target,
                  size_t stride) {
  const size_t whole = columns / kPanelColumns * kPanelColumns;
  for (size_t i = 0; i < whole; i += kPanelColumns)
    write_panel_quants(sums, scaling, i, rows, zero, target + i, stride);
  for (size_t row = 0; whole < columns && row < rows; ++row) {
    uint8_t bytes[kPanelColumns];
    write_panel_quants(sums + row * kChunkColumns, scaling, whole, 1, zero, bytes, 0);
    for (size_t i = whole; i < columns; ++i) target[row * stride + i] = bytes[i - whole];
  }
}

}  // namespace

void write_sums(const uint32_t* sums, size_t row, size_t rows, size_t column, size_t columns,
                const IntegerOutput& output) {
  using Kind = IntegerOutput::Kind;
  size_t offset = row * output.stride + column;
  if (output.kind == Kind::kInt32) {
    for (; rows > 0; --rows, sums += kChunkColumns, offset += output.stride) {
      std::memcpy(static_cast<int32_t*>(output.data) + offset, sums, columns * sizeof(int32_t));
    }
    return;
  }

  // A clamp costs nothing, and lets the scale of the quantised values join the others.
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Activation& activation = output.activation;
  const bool clamps = activation.kind == Activation::Kind::kClamp;
  const bool is_linear = clamps || activation.kind == Activation::Kind::kNone;
  const bool extended = output.factor.data != nullptr || output.shift.data != nullptr || output.residual != nullptr;
  const auto write = extended ? write_reals<true> : write_reals<false>;
  const bool in_quants = is_linear && !extended && output.kind == Kind::kQuants && output.quant_scale > 0;
  const float unit = in_quants ? output.quant_scale : 1;
  Scaling scaling;
  scaling.low = clamps ? activation.alpha / unit : -kInfinity;
  scaling.high = clamps ? activation.beta / unit : kInfinity;
  const float divisor = output.divisor * unit;
  for (size_t i = 0; i < panel_count(columns) * kPanelColumns; ++i) {
    const size_t at = column + std::min(i, columns - 1);
    scaling.integer_bias[i] = static_cast<uint32_t>(output.integer_bias.at(at));
    scaling.scale[i] = output.scale * output.column_scale.at(at, 1) / divisor;
    scaling.bias[i] = output.bias.at(at, -0.0F) / unit;
    if (!extended) continue;
    scaling.factor[i] = output.factor.at(at, 1);
    scaling.shift[i] = output.shift.at(at, -0.0F);
  }

  if (in_quants) {
    const float least = static_cast<float>(output.range.low) - output.quant_zero;
    const float most = static_cast<float>(output.range.high) - output.quant_zero;
    scaling.low = std::min(std::max(least, scaling.low), most);
    scaling.high = std::max(std::min(most, scaling.high), least);
    write_quants(sums, scaling, rows, columns, static_cast<int>(output.quant_zero),
                 static_cast<uint8_t*>(output.data) + offset, output.stride);
  } else if (output.kind == Kind::kFloat) {
    float* target = static_cast<float*>(output.data) + offset;
    write(sums, scaling, rows, columns, output.residual != nullptr ? output.residual + offset : nullptr, target,
          output.stride);
    for (; !is_linear && rows > 0; --rows, target += output.stride) activate(activation, target, target, columns);
  } else {
    float reals[kChunkColumns];
    for (; rows > 0; --rows, sums += kChunkColumns, offset += output.stride) {
      write(sums, scaling, 1, columns, nullptr, reals, 0);
      activate(activation, reals, reals, columns);
      quantize(reals, static_cast<uint8_t*>(output.data) + offset, columns, {&output.quant_scale, &output.quant_zero},
               output.range);
    }
  }
}

}  // namespace weft::kernels
