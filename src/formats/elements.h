#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/tensor.h"

// Shapes and elements as every format stores them.
namespace weft {

// The shape of a stored tensor. Throws unless the type is known and the dimensions are sizes.
Shape stored_shape(DType dtype, std::span<const int64_t> dims);

// A dimension of an input or an output. Exporters write "any size" as a negative number, or as no name or "?".
Dim declared_dim(int64_t size, std::string_view symbol);

// The elements of a numeric tensor as bytes, with the narrowest types packed. Shares memory if it can.
Tensor stored_bytes(const Tensor& tensor);

// Text as a sink takes it.
inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

}  // namespace weft
