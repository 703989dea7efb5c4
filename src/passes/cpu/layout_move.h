#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "ops/op.h"

// How one node moves to the channels-last layout. A value's twin holds the same in that layout.
namespace weft {

// The permutations into that layout and out of it.
Shape to_last(size_t rank);
Shape to_first(size_t rank);

// The rewriting of one node. A rule edits `node` and returns true, or returns false to leave the graph's node alone.
class Move {
 public:
  Move(Graph& graph, const std::vector<ValueId>& twins, const Node& original, size_t rank)
      : graph(graph), node(original), rank(rank), twins_(twins) {}

  Graph& graph;
  Node node;
  size_t rank;
  size_t moving_outputs = SIZE_MAX;  // How many of the first outputs become channels-last.

  // Replaces an input by its twin. One of a lower rank is taken as it would be broadcast.
  bool move_input(size_t index);
  bool move_all_inputs();
  // Without a rank if one is out of range.
  Shape moved_axes(std::span<const int64_t> axes) const;
  bool move_axis_attribute();
  // An omitted list stands for the first `count` axes.
  Shape move_axes_input(size_t index, Dim count);

 private:
  const std::vector<ValueId>& twins_;
};

struct LayoutRule {
  enum class Follows : uint8_t {
    kFirstInput,  // It moves if that has a twin.
    kAnyInput,
    kNothing,  // It always moves.
  };
  bool (*move)(Move&);
  Follows follows = Follows::kFirstInput;
};

std::optional<LayoutRule> find_layout_rule(const OpDef& op);

}  // namespace weft
