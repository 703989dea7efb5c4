#pragma once

#include <cstddef>
#include <cstdint>

#include "core/tensor.h"
#include "ops/op.h"

namespace weft {

// Finds where strings or numbers stand in a list of keys. NaN equals NaN, and of equal keys the last counts.
class KeyIndex : public Packed {
 public:
  explicit KeyIndex(const Tensor& keys);

  // For each query its position, or the number of keys if it is not among them, as int64. The queries must be of the
  // keys' kind: strings, floats or integers.
  Tensor find(const Tensor& queries) const;

 private:
  // The slot that holds this element of a canonical tensor, or else the empty one where it belongs.
  uint32_t& slot_for(const Tensor& tensor, size_t index) const;

  Tensor keys_;
  size_t mask_;
  Buffer slots_;  // Positions in the keys, with linear probing.
};

}  // namespace weft
