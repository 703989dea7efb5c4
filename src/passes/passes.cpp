#include "passes/passes.h"
#include "passes/cpu/layout.h"
#include "passes/fuse/attention.h"
#include "passes/fuse/elementwise.h"
#include "passes/fuse/epilogues.h"
#include "passes/fuse/gradients.h"
#include "passes/fuse/linear_layers.h"
#include "passes/fuse/quantized.h"
#include "passes/fuse/quantized_bytes.h"
#include "passes/graph_passes.h"
#include "passes/rewrite/rewrite.h"
#include "passes/simplify/empty_loops.h"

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
constexpr Pass kProductPasses[] = {
    // Attention.
    fuse_attention,

    // Quantised operators.
    shrink_float_regions,
    fuse_quantized,
    fuse_byte_operators,
};

constexpr Pass kSpecializePasses[] = {
    fuse_gradients,

    // Epilogues of MatMul and Conv, and layout.
    fuse_epilogues,
    choose_layouts,

    // Chains of elementwise operators.
    fuse_elementwise,

    remove_dead_code,
};

constexpr Pass kDeviceProductPasses[] = {fuse_attention, fuse_quantized};
constexpr Pass kDevicePasses[] = {fuse_epilogues, choose_layouts, fuse_elementwise, remove_dead_code};

// Subgraphs come first, so that their node can drop the captures that they no longer read.
void run_passes(Graph& graph, std::span<const Pass> passes) {
  for (const NodeId id : graph.node_ids()) {
    edit_subgraphs(graph, id, [&](Graph& subgraph) { run_passes(subgraph, passes); });
  }
  for (const Pass pass : passes) pass(graph);
}

void prepare_for_fusion(Graph& graph) {
  fold_tied_weights(graph);
  run_passes(graph, kPreparePasses);
  widen_half_regions(graph);
}

}  // namespace

void simplify(Graph& graph) {
  settle_empty_loops(graph);
  fold_constants(graph);
  run_passes(graph, kSimplifyPasses);
}

void specialize(Graph& graph) {
  prepare_for_fusion(graph);
  run_passes(graph, kProductPasses);
  fold_dequantized_constants(graph);
  run_passes(graph, kSpecializePasses);
}

void specialize_for_device(Graph& graph, void (*expand)(Graph&)) {
  prepare_for_fusion(graph);
  expand(graph);
  run_passes(graph, kDeviceProductPasses);
  fold_dequantized_constants(graph);
  run_passes(graph, kDevicePasses);
}

}  // namespace weft
