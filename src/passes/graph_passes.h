#pragma once

#include "graph/graph.h"

// The passes that passes.cpp lists. Each works on one graph, without entering its subgraphs. It finds the types of
// values inferred, and leaves them valid.
namespace weft {

// Portable.

// Infers types again, and on the way folds constants and shape arithmetic and inlines an If whose condition is known.
// Unlike the others it covers subgraphs, whose types depend on what it finds outside them.
void fold_constants(Graph& graph);
void remove_no_ops(Graph& graph);
void merge_common_subexpressions(Graph& graph);
// BatchNormalization, arithmetic with one constant per channel, and zero padding.
void fold_into_convolutions(Graph& graph);
void remove_dead_code(Graph& graph);

// For this engine only.

// Transposes and casts of weights that have other uses. The portable graph leaves them, so as to hold each weight once.
// It covers subgraphs, which share one budget.
void fold_tied_weights(Graph& graph);
// The DequantizeLinear nodes of constants that no fusion took: small ones, such as biases, and the weights of float
// convolutions. It covers subgraphs too.
void fold_dequantized_constants(Graph& graph);
// Runs connected float16 operators in float32. It covers subgraphs, since they share weights.
void widen_half_regions(Graph& graph);
// Gelu, LayerNormalization, RMSNormalization, Swish, HardSwish, HardSigmoid and Softmax.
void fuse_decompositions(Graph& graph);

}  // namespace weft
