#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace weft {

struct NarrowedWeight {
  std::string name;
  DType dtype;  // As it is now stored.
  size_t count;
  double max_error;
  double relative_error;  // The norm of the error over that of the weight.
};

// Stores large float weights as float16, int8 or int4, behind a Cast or a DequantizeLinear that gives them their type
// back. The integer types apply only to the weights of products, convolutions and embeddings, and what is not a matrix
// gets int8 for int4. The matrices of weftnn.Linear and weftnn.Embedding become float16, Q8_0 or Q4_0.
// A weight with a value that the new form cannot hold stays as it is.
std::vector<NarrowedWeight> narrow_weights(Graph& graph, DType to);

}  // namespace weft
