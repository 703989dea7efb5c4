#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// Evaluates decision trees, whose indices are in range and which have no cycles.
namespace weft::kernels {

struct TreeNode {
  // How a feature compares with the threshold.
  enum Outcome : uint8_t { kMissing = 1, kLess = 2, kGreater = 4, kEqual = 8 };

  double threshold = 0;
  uint32_t feature = 0;
  uint32_t next[2] = {};  // If the test fails, and if it passes. A leaf leads to itself.
  uint8_t passes = 0;     // The outcomes that pass.
  bool is_set = false;    // The feature counts as equal if it is among the node's entries, and otherwise as less.
};

// A weight that a leaf gives to a target, or a member of a node's set.
struct TreeEntry {
  double value = 0;
  uint32_t target = 0;
};

enum class Aggregate : uint8_t { kSum, kMin, kMax };

struct Forest {
  const TreeNode* nodes;
  const uint32_t* starts;  // Node i has the entries from starts[i] to starts[i + 1].
  const TreeEntry* entries;
  std::span<const uint32_t> roots;
  size_t targets;
  Aggregate aggregate;
  // Rounds each partial sum to float32. Votes that tie in a float32 model then tie here too.
  bool narrow;
};

// `x` is [rows, features]. `scores` and `reached` are [rows, targets] and start as zeros; the latter marks the targets
// that some leaf gave a weight. Parallel.
void evaluate_forest(const Forest& forest, const double* x, size_t rows, size_t features, double* scores,
                     uint8_t* reached);

}  // namespace weft::kernels
