#include "ops/quantized/quants.h"

#include <algorithm>
#include <cmath>

#include "core/parallel.h"

namespace weft {

kernels::QuantRange quant_range(DType dtype) {
  const int quants = 1 << bits_of(dtype);
  const bool is_signed = is_in(dtype, kSignedTypes | types(DType::kInt4, DType::kInt2));
  return is_signed ? kernels::QuantRange{-quants / 2, quants / 2 - 1} : kernels::QuantRange{0, quants - 1};
}

Tensor spread_bits(const Tensor& bytes, int64_t bits, Dim length) {
  Tensor quants(DType::kUint8, {bytes.shape()[0], length});
  auto* quant = quants.data<uint8_t>();
  const auto width = static_cast<size_t>(bits);
  for (size_t row = 0; row < bytes.size(0) && length > 0; ++row) {
    const uint8_t* source = bytes.data<uint8_t>() + row * bytes.size(1);
    for (uint64_t bit = 0; bit < static_cast<uint64_t>(length * bits); bit += width) {
      *quant++ = static_cast<uint8_t>(source[bit / 8] >> bit % 8 & ((1U << width) - 1));
    }
  }
  return quants;
}

// Each step rounds to float32 in the specification's order, because a last bit here can move a quantised value.
DynamicQuants quantize_dynamically(const Tensor& x) {
  const float* reals = x.data<float>();
  float lows[kMaxThreads] = {};
  float highs[kMaxThreads] = {};
  parallel_for(x.count(), 1, [&](size_t begin, size_t end, size_t thread) {
    kernels::extend_range(reals + begin, end - begin, lows[thread], highs[thread]);
  });
  const float low = *std::min_element(lows, lows + kMaxThreads);
  const float high = *std::max_element(highs, highs + kMaxThreads);
  const float scale = high == low ? 1 : (high - low) / 255;
  const float ideal_zero = -low / scale;
  const float zero = ideal_zero > 0 ? std::nearbyint(std::min(ideal_zero, 255.0F)) : 0;

  DynamicQuants result = {Tensor(DType::kUint8, x.shape()), Tensor::scalar(DType::kFloat32, scale),
                          Tensor::scalar(DType::kUint8, zero)};
  auto* quants = result.quants.data<uint8_t>();
  parallel_for(x.count(), 1, [&](size_t begin, size_t end) {
    kernels::quantize(reals + begin, quants + begin, end - begin, {&scale, &zero}, {0, 255});
  });
  return result;
}

void require_granularity(const InferContext& ctx, const Shape& x, size_t scale) {
  const Shape& scales = ctx.shape(scale);
  const int64_t block = ctx.attr_int("block_size");
  if (block < 0) reject("block_size is {}: expected 0 or more", block);
  if (scales.product() == 1) return ctx.require_scalar(scale + 1);
  if (!scales.is_static()) return;
  ctx.require_shape(scale + 1, scales);
  if (!x.has_rank()) return;
  // The default axis is past the only one that a vector has.
  const size_t axis = x.rank() == 1 ? 0 : resolve_axis(ctx.attr_int("axis"), x.rank());
  Shape expected = {x[axis]};
  if (block > 0) {
    expected = x;
    expected[axis] = is_known(x[axis]) ? ceil_div(x[axis], block) : kUnknownDim;
  }
  ctx.require_shape(scale, expected);
}

QuantMatrices::QuantMatrices(const Tensor& source, size_t count, size_t rows, size_t columns, bool column_major,
                             size_t row_multiple)
    : dtype_(source.dtype()),
      shape_(source.shape()),
      count_(source.count() == 0 ? 0 : count),
      layout_{rows, column_major ? 1 : columns, column_major ? rows : 1, has_sign(dtype_)},
      first_{nullptr, bits_of(dtype_), round_up(rows, row_multiple), columns},
      words_(Buffer::array(checked_mul(int64_t{1} * count_ * kernels::panel_count(columns), first_.column_words()),
                           kernels::kPanelColumns * sizeof(uint32_t))) {
  first_.words = words_.data<uint32_t>();
  for (size_t i = 0; i < count_; ++i) {
    kernels::pack_quants(source.data<uint8_t>() + i * rows * columns, layout_, matrix(i));
  }
}

kernels::PackedQuants QuantMatrices::matrix(size_t index) const {
  kernels::PackedQuants result = first_;
  result.words = first_.panel(index * kernels::panel_count(first_.columns));
  return result;
}

Tensor QuantMatrices::unpack(size_t) const {
  Tensor result(dtype_, shape_);
  for (size_t i = 0; i < count_; ++i) {
    kernels::unpack_quants(matrix(i), layout_, result.data<uint8_t>() + i * layout_.rows * first_.columns);
  }
  return result;
}

}  // namespace weft
