#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ops/quantized/narrowing.h"
#include "passes/narrow/calibration.h"

namespace weft {

struct NarrowedWeight {
  std::string name;
  DType dtype;  // The narrowest that holds its elements.
  size_t bits;
  size_t count;
  bool is_calibrated;
  double max_error;
  double relative_error;  // The norm of the error over that of the weight.
};

// Told of each weight before it is narrowed.
using NarrowingProgress = FunctionRef<void(size_t done, size_t total)>;

// Stores large float weights as float16, int8 or int4, behind a Cast or a DequantizeLinear that gives them their type
// back. The matrices of weftnn.Linear and weftnn.Embedding become float16 or a ggml type. A weight with a value that
// the new form cannot hold stays as it is. With `samples`, each matrix is rounded to suit the inputs that it meets.
std::vector<NarrowedWeight> narrow_weights(Graph& graph, const Narrowing& narrowing, const Samples* samples,
                                           NarrowingProgress progress);

}  // namespace weft
