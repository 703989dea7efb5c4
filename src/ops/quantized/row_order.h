#pragma once

#include <span>
#include <vector>

#include "core/tensor.h"

namespace weft {

// MatMulNBits' `g_idx` lets any row of the weights belong to any group, whereas the kernels want each block of
// consecutive rows to share a scale. This is an order of the rows in which they do. Act-order quantisers fill every
// group, so that it is a permutation. Otherwise each group is padded to whole blocks.
class RowOrder {
 public:
  // `groups` holds each row's group, which must be below `group_count`.
  RowOrder(std::span<const int32_t> groups, size_t group_count, size_t block_size);

  size_t block_count() const { return group_of_block_.size(); }

  // Quantised values of `bits` each, packed as uint8 [columns, bytes], into this order and back again.
  Tensor arrange_weights(const Tensor& weights, size_t bits) const;
  Tensor restore_weights(const Tensor& arranged, size_t bits) const;
  // Scales or zero points: from float32 [columns, groups] to [columns, blocks].
  Tensor arrange_parameters(const Tensor& parameters) const;
  // Float32 [..., K], as a matrix whose columns are in this order. The padding is zero.
  Tensor arrange_activations(const Tensor& a) const;

 private:
  Tensor move_quants(const Tensor& source, size_t bits, bool restores) const;

  size_t block_size_;
  std::vector<uint32_t> places_;  // Of each stored row, including those that pad the weights beyond K.
  std::vector<uint32_t> group_of_block_;
};

}  // namespace weft
