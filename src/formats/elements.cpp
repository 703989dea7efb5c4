#include "formats/elements.h"

#include "core/convert.h"
#include "core/error.h"

namespace weft {

Shape stored_shape(DType dtype, std::span<const int64_t> dims) {
  if (dtype == DType::kUnknown) fail(ErrorCode::kInvalidModel, "a tensor has no element type");
  for (const int64_t dim : dims) {
    if (dim < 0) fail(ErrorCode::kInvalidModel, "a tensor cannot have the dimension {}", dim);
  }
  return Shape(dims);
}

Dim declared_dim(int64_t size, std::string_view symbol) {
  if (!symbol.empty() && symbol != "?") return named_symbol(symbol);
  return size >= 0 ? size : kUnknownDim;
}

Tensor stored_bytes(const Tensor& tensor) {
  if (bits_of(tensor.dtype()) >= 8) return tensor;
  Tensor packed(DType::kUint8, {packed_bytes(tensor.dtype(), static_cast<int64_t>(tensor.count()))});
  pack_elements(tensor, packed.data());
  return packed;
}

}  // namespace weft
