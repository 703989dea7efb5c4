#include "graph/algorithms.h"
#include "passes/graph_passes.h"
#include "passes/passes.h"

namespace weft {
namespace {

using Pass = void (*)(Graph&);

constexpr Pass kSimplifyPasses[] = {
    remove_dead_code,
};

// Larger patterns come before the smaller ones that would break them up.
constexpr Pass kSpecializePasses[] = {
    // Operators that exporters spell out.

    // Attention.

    // Quantised operators.

    // Epilogues of MatMul and Conv, and layout.

    // Chains of elementwise operators.

    remove_dead_code,
};

void run_passes(Graph& root, std::span<const Pass> passes) {
  edit_each_graph(root, [&](Graph& graph) {
    for (const Pass pass : passes) pass(graph);
  });
}

}  // namespace

void simplify(Graph& graph) { run_passes(graph, kSimplifyPasses); }

void specialize(Graph& graph) { run_passes(graph, kSpecializePasses); }

}  // namespace weft
