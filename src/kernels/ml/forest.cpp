#include "kernels/ml/forest.h"

#include <algorithm>

#include "core/parallel.h"

namespace weft::kernels {
namespace {

// Rows that go through one tree before the next, while it is in cache.
constexpr size_t kBlock = 64;

[[gnu::noinline]] unsigned test_membership(const Forest& forest, uint32_t node, double value) {
  for (uint32_t i = forest.starts[node]; i < forest.starts[node + 1]; ++i) {
    if (forest.entries[i].value == value) return 3;
  }
  return value == value ? 1 : 0;
}

// Rows descend together, a level at a time and without branching on the data, so that their loads overlap.
[[gnu::noinline]] void descend(const Forest& forest, uint32_t root, const double* x, size_t rows, size_t features,
                               uint32_t* at) {
  const TreeNode* const nodes = forest.nodes;
  uint8_t moving[kBlock];
  for (size_t row = 0; row < rows; ++row) {
    at[row] = root;
    moving[row] = static_cast<uint8_t>(row);
  }
  for (size_t count = nodes[root].next[0] == root ? 0 : rows; count != 0;) {
    size_t kept = 0;
    for (size_t i = 0; i < count; ++i) {
      const uint8_t row = moving[i];
      const TreeNode& node = nodes[at[row]];
      const double value = x[row * features + node.feature];
      // The position of the outcome's bit.
      unsigned outcome = (value <= node.threshold ? 1 : 0) + (value >= node.threshold ? 2 : 0);
      if (node.is_set) [[unlikely]] {
        outcome = test_membership(forest, at[row], value);
      }
      const uint32_t next = at[row] = node.next[node.passes >> outcome & 1];
      moving[kept] = row;
      kept += nodes[next].next[0] != next ? 1 : 0;
    }
    count = kept;
  }
}

[[gnu::noinline]] void collect(const Forest& forest, const uint32_t* leaves, size_t rows, double* scores,
                               uint8_t* reached) {
  const Forest f = forest;  // A copy, which the stores below cannot alias.
  for (size_t row = 0; row < rows; ++row, scores += f.targets, reached += f.targets) {
    for (uint32_t i = f.starts[leaves[row]], end = f.starts[leaves[row] + 1]; i < end; ++i) {
      const auto [weight, target] = f.entries[i];
      double& score = scores[target];
      if (f.aggregate == Aggregate::kSum) {
        score = f.narrow ? static_cast<float>(score + weight) : score + weight;
      } else if (reached[target] == 0 || (f.aggregate == Aggregate::kMin ? weight < score : weight > score)) {
        score = weight;
      }
      reached[target] = 1;
    }
  }
}

}  // namespace

void evaluate_forest(const Forest& forest, const double* x, size_t rows, size_t features, double* scores,
                     uint8_t* reached) {
  parallel_for(rows, std::min<size_t>(forest.roots.size(), 1 << 16) * 64, [&](size_t begin, size_t end) {
    uint32_t leaves[kBlock];
    for (size_t row = begin; row < end; row += kBlock) {
      const size_t count = std::min(kBlock, end - row);
      for (const uint32_t root : forest.roots) {
        descend(forest, root, x + row * features, count, features, leaves);
        collect(forest, leaves, count, scores + row * forest.targets, reached + row * forest.targets);
      }
    }
  });
}

}  // namespace weft::kernels
