#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "core/tensor.h"

// Conversion between the numeric types, as ONNX's Cast defines it. These loops are general and compact; the pairs
// that are hot in real models have kernels as well.
namespace weft {

// How a value between two powers of two becomes a float8e8m0.
enum class PowerRounding : uint8_t { kUp, kDown, kNearest };

struct ConvertOptions {
  bool saturate = true;  // Out of range gives an 8-bit float's largest value, not infinity or NaN.
  PowerRounding rounding = PowerRounding::kUp;
};

// Floats round to nearest even. Float to integer truncates, and is defined for every input, NaN too. Integer to
// integer wraps. Strings are refused.
void convert(DType from, const void* source, DType to, void* target, size_t count, ConvertOptions options = {});

// Shares memory with `tensor` if it already has the type.
Tensor convert(const Tensor& tensor, DType to, ConvertOptions options = {});

// Files and JavaScript hold 4- and 2-bit elements several to a byte, lowest bits first. For other types these copy.
int64_t packed_bytes(DType dtype, int64_t count);
void pack_elements(const Tensor& tensor, std::byte* target);
// Spreads packed elements, which were written at the start of the tensor's own memory, and makes each bool 0 or 1.
void unpack_elements_in_place(Tensor& tensor);

}  // namespace weft
