#pragma once

#include "graph/graph.h"

// Passes that pay only on a GPU, where a small operator costs more to dispatch than to compute.
namespace weft::gpu {

// Puts each residual sum into the RMS normalisation after it, and rotary embeddings into their attention.
void fuse_decoder_steps(Graph& graph);

// Products of one input with several weights, such as those for queries, keys and values, become one product and a
// Split. The weights that it joins are then held only as parts of the joined ones.
void join_sibling_products(Graph& graph);

}  // namespace weft::gpu
