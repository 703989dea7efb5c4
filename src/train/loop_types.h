#pragma once

#include "graph/graph.h"
#include "passes/analysis/contents.h"

// Inference that also proves which sizes a loop keeps. A session proves only ranks, but a gradient must know what was
// broadcast, and whether the values of all iterations can be stacked.
namespace weft::train {

// Where the states of a Loop or a Scan are. They come first among the node's outputs.
struct LoopLayout {
  // Throws kInvalidModel if the body does not fit the node.
  explicit LoopLayout(const Node& node);

  size_t first_input;   // Of the node and of its body.
  size_t first_output;  // Of the body.
  size_t states;
};

// Entry `index` of one of a Scan's lists of axes or directions. Zero if the node has no such list.
int64_t scan_setting(const Node& node, const char* list, size_t index);

// The type of the slices that a Scan takes of its scanned input `index`.
ValueType slice_type(const Node& scan, size_t index, ValueType type);

// As infer_outputs, but it infers the node's subgraphs too.
void infer_through_loops(Graph& graph, NodeId id, Contents& contents, bool must_run);
// The same for every node, from the types that the graph's inputs and captures have.
void infer_through_loops(Graph& graph, Contents& contents);

}  // namespace weft::train
