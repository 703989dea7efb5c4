#pragma once

#include <cstdint>
#include <string>

#include "core/tensor.h"
#include "formats/reader.h"
#include "kernels/ggml/types.h"

namespace weft {

// Where a file of named weights has one of them. Its bytes are known to lie within the file.
struct StoredWeight {
  std::string name;
  Shape shape;  // Outermost first, counting weights.
  DType dtype;  // uint8 for blocks.
  const kernels::GgmlType* ggml_type = nullptr;
  uint64_t offset = 0;

  // The shape of its elements: with blocks, the last axis counts bytes.
  Shape stored_shape() const;
  int64_t bytes() const;
};

// Throws kInvalidModel unless the weights lie in a file of this size, and share no bytes. So a small file cannot claim
// much memory.
void check_extents(std::span<const StoredWeight> weights, uint64_t file_size);

}  // namespace weft
