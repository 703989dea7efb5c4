#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace weft {

// A product of input 0 with a weight: what PyTorch has as a linear layer.
struct LinearModule {
  std::string name;  // In PyTorch, as far as the graph shows it.
  Dim inputs = 0, outputs = 0;
  bool has_row_per_output = true;  // As input 1 of the node has it.
  // A GGUF file may have the two halves of each of so many heads interleaved, unlike PyTorch.
  Dim interleaved_heads = 0;
  // The outputs of other modules that the same product gives.
  Dim outputs_before = 0, outputs_after = 0;

  bool is_part() const { return outputs_before + outputs_after > 0; }
};

// None, one, or those that an exporter has packed into one product. The graph's types must have been inferred.
std::vector<LinearModule> linear_modules_at(const Graph& graph, const Node& node);

// Spells the products of a dynamically quantised model with float activations, which have gradients. The weights stay
// quantised.
void stop_quantizing_activations(Graph& graph);

}  // namespace weft
