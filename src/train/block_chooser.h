#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace weft::train {

// Cuts a forward pass into consecutive blocks to recompute. While a block is differentiated, memory holds the outputs
// of the blocks before it, its own activations, and the gradients of the parameters after it. Early blocks come out
// longer than late ones, and n equal layers need about the square root of 2n activations.
class BlockChooser {
 public:
  // The graph is as separate_passes leaves it. Negative and forced `marks` are respected, and the others replaced.
  BlockChooser(const Graph& graph, NodeId first_backward, std::span<const ValueId> parameters,
               std::vector<int32_t> marks);

  // The estimated peak in bytes: the least that any blocks give, and with none.
  double least() const;
  double most() const { return peak(0, cuts_.size() - 1) + fixed_.back(); }

  // Marks that recompute as little as they can for an estimate of at most `limit`. None if there are no such marks.
  std::vector<int32_t> marks(double limit) const;

 private:
  double peak(size_t from, size_t to) const;

  std::vector<int32_t> marks_;
  std::vector<NodeId> cuts_;  // Where a block may start. The last is the end of the forward pass.
  // Bytes before each cut: activations that the backward pass reads, those of them that are never recomputed, and the
  // gradients of parameters whose last use is there.
  std::vector<double> saved_, fixed_, gradients_;
  // At [to * cuts + from], the bytes made between cuts `from` and `from` + 1 that are read after cut `to`.
  std::vector<double> crossing_;
};

}  // namespace weft::train
