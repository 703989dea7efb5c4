#pragma once

#include "graph/graph.h"

namespace weft {

// Where the states of a Loop or a Scan are. They come first among the node's outputs.
struct LoopLayout {
  // Throws kInvalidModel if the body does not fit the node.
  explicit LoopLayout(const Node& node);
  // Whether the body takes what the node gives it, and gives what the node needs.
  static bool fits(const Node& node, const Graph& body);

  size_t first_input;   // Of the node and of its body.
  size_t first_output;  // Of the body.
  size_t states;
};

// Entry `index` of one of a Scan's lists of axes or directions. Zero if the node has no such list.
int64_t scan_setting(const Node& node, const char* list, size_t index);

// The type of the slices that a Scan takes of its scanned input `index`. Unknown if it has no such axis.
ValueType slice_type(const Node& scan, size_t index, ValueType type);

}  // namespace weft
