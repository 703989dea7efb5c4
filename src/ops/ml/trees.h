#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/ml/forest.h"
#include "ops/context.h"

namespace weft {

// The trees in a node's attributes, checked and laid out for the kernel.
class Trees : public Packed {
 public:
  // Reads TreeEnsemble's attributes, or those of the two operators before it. Rejects lists of the wrong length,
  // indices out of range and cycles.
  Trees(const OpContext& ctx, Dim target_count);

  kernels::Forest forest(kernels::Aggregate aggregate, bool narrow) const;

  size_t targets;
  size_t features = 0;  // That a row must have at least.
  bool has_negative_weight = false;
  uint32_t lowest_target = UINT32_MAX, highest_target = 0;  // Among those that have a weight.

 private:
  void read_indexed(const OpContext& ctx);
  void read_labelled(const OpContext& ctx);
  void set_branch(size_t node, int mode, double threshold, int64_t feature, bool passes_missing);
  void add_entry(size_t node, double value, int64_t target);
  void finish();

  std::vector<kernels::TreeNode> nodes_;
  std::vector<kernels::TreeEntry> entries_;
  std::vector<uint32_t> owners_;  // Of the entries, until they are sorted.
  std::vector<uint32_t> starts_, roots_;
};

}  // namespace weft
