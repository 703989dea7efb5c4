#pragma once

#include "kernels/quantized/packed_quants.h"
#include "kernels/quantized/quantize.h"
#include "ops/context.h"

// What the quantised operators share. A quantised value is the integer that stands for a real number.
namespace weft {

inline constexpr TypeSet kRealTypes = kHalfTypes | types(DType::kFloat32);
inline constexpr TypeSet kByteQuantTypes = types(DType::kInt8, DType::kUint8);

// The quantised values of an integer type of up to 16 bits.
kernels::QuantRange quant_range(DType dtype);
inline bool has_sign(DType dtype) { return quant_range(dtype).low < 0; }

// The first `length` quantised values of each row of a uint8 matrix whose bytes hold several, lowest bits first.
Tensor spread_bits(const Tensor& bytes, int64_t bits, Dim length);

// DynamicQuantizeLinear: the quantised values of a float32 tensor, and their scale and zero point as scalars.
struct DynamicQuants {
  Tensor quants, scale, zero;
};
DynamicQuants quantize_dynamically(const Tensor& x);

// Checks the scale and zero point of `x`, as QuantizeLinear and DequantizeLinear define them, with the attributes
// `axis` and `block_size`. They are input `scale` and the one after it.
void require_granularity(const InferContext& ctx, const Shape& x, size_t scale);

// Matrices of one size, in the form that the integer kernels read.
class QuantMatrices : public Packed {
 public:
  // `source` is `count` matrices, one after another. Their rows are padded to a multiple of `row_multiple`.
  QuantMatrices(const Tensor& source, size_t count, size_t rows, size_t columns, bool column_major,
                size_t row_multiple = 8);

  kernels::PackedQuants matrix(size_t index) const;
  Tensor unpack(size_t input) const override;

 private:
  DType dtype_;
  Shape shape_;
  size_t count_;
  kernels::QuantLayout layout_;
  kernels::PackedQuants first_;
  Buffer words_;
};

}  // namespace weft
