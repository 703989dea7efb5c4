#pragma once

#include "graph/graph.h"

// The pipelines that a session runs. Each covers subgraphs, and preserves outputs, kept values and captures.
namespace weft {

// Sets the type of every value from the graph's inputs and constants. Each dimension that stays unknown gets a symbol
// of its own, so that later values can be proven to share it. Throws kInvalidModel, naming the node, if an operator
// that must run is certain to fail.
void infer_types(Graph& graph);

// Makes each constant that a subgraph captures a constant of that subgraph, sharing its memory, so that it can be
// folded and packed there.
void sink_constants(Graph& graph);

// Folds and cleans. The result is portable: it stays in ONNX's vocabulary, and is what gets saved.
void simplify(Graph& graph);

// Fuses and chooses layouts, with operators of the `weft` domain. The result is only ever run. It shares its weights
// with the portable graph, so these passes make no transformed copies of large constants: that is for `pack`.
void specialize(Graph& graph);

// Those of its passes that suit any processor. They leave out the operators that work on bytes, and gradients. `expand`
// is called ahead of the larger fusions, once the graph computes in float32.
void specialize_for_device(Graph& graph, void (*expand)(Graph&));

}  // namespace weft
