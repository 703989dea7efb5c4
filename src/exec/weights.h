#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "ops/op.h"

namespace weft {

struct PackedWeights {
  std::shared_ptr<const Packed> packed;
  uint32_t replaced = 0;  // Bit i: the operator does not read the elements of input i.
};

// Packs the constants of one graph and its subgraphs, node by node. Nodes that would pack the same thing share it, and
// a constant is released as soon as its last reader has replaced it, so a load holds one weight twice at most.
class WeightPacker {
 public:
  explicit WeightPacker(const Graph& root);

  PackedWeights pack(const Graph& graph, const Node& node, const OpDef& op);
  // Counts a node whose weights something else has packed.
  void adopt(const Graph& graph, const Node& node, const PackedWeights& weights);

 private:
  struct Earlier {
    const Node* node;
    const OpDef* op;
    std::vector<const Constant*> constants;
    uint32_t present;
    PackedWeights weights;
  };
  struct Usage {
    size_t plain_readers = 0;
    std::vector<Earlier> packs;  // Of the nodes whose largest constant this is.
  };

  PackedWeights find_or_pack(const Graph& graph, const Node& node, const OpDef& op);

  std::unordered_map<const Constant*, Usage> usage_;
};

}  // namespace weft
