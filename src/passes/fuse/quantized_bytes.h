#pragma once

#include "graph/graph.h"

// Keeps a statically quantised model in bytes between its products. Neither pass changes a bit of any result.
namespace weft {

// Moves DequantizeLinear down, and QuantizeLinear up, past the operators that only select or move elements. They then
// meet each other, or a product that can absorb them.
void shrink_float_regions(Graph& graph);

// Replaces what still lies between the two, if it is an Add, a Mul or a function of one element.
void fuse_byte_operators(Graph& graph);

}  // namespace weft
