#include "passes/empty_loops.h"
#include "passes/fuse_attention.h"
#include "passes/fuse_elementwise.h"
#include "passes/fuse_epilogues.h"
#include "passes/fuse_gradients.h"
#include "passes/fuse_linear_layers.h"
#include "passes/fuse_quantized.h"
#include "passes/graph_passes.h"
#include "passes/layout.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace weft {
namespace {

using Pass = void (*)(Graph&);

constexpr Pass kSimplifyPasses[] = {
    remove_no_ops,
    merge_common_subexpressions,
    fold_into_convolutions,
    remove_dead_code,
};

// These see a float16 model as it was written. The rest see it in float32.
constexpr Pass kPreparePasses[] = {
    fuse_linear_layers,
    fuse_decompositions,
    fuse_quantized_half_weights,
};

// Larger patterns come before the smaller ones that would break them up.
constexpr Pass kSpecializePasses[] = {
    // Attention.
    fuse_attention,

    // Quantised operators.
    fuse_quantized,

    fuse_gradients,

    // Epilogues of MatMul and Conv, and layout.
    fuse_epilogues,
    choose_layouts,

    // Chains of elementwise operators.
    fuse_elementwise,

    remove_dead_code,
};

// Subgraphs come first, so that their node can drop the captures that they no longer read.
void run_passes(Graph& graph, std::span<const Pass> passes) {
  for (const NodeId id : graph.node_ids()) {
    edit_subgraphs(graph, id, [&](Graph& subgraph) { run_passes(subgraph, passes); });
  }
  for (const Pass pass : passes) pass(graph);
}

}  // namespace

void simplify(Graph& graph) {
  settle_empty_loops(graph);
  fold_constants(graph);
  run_passes(graph, kSimplifyPasses);
}

void specialize(Graph& graph) {
  fold_tied_weights(graph);
  run_passes(graph, kPreparePasses);
  widen_half_regions(graph);
  run_passes(graph, kSpecializePasses);
}

}  // namespace weft
