#pragma once

#include <string_view>

#include "ops/quantized/narrowing.h"

namespace weft::decoders {

// The weights in one of each of these matrices.
struct MatrixSizes {
  int64_t output = 0, value = 0, down = 0;
  int64_t hidden_size = 0, layers = 0;
};

// The ggml type for each matrix of a decoder. For int4 most get Q4_0. The output matrix gets Q5_0, and what that saves
// over llama.cpp's Q4_0 file gives Q5_0 to the most sensitive others: those of values, and then those that end the
// feed-forward blocks.
class Recipe {
 public:
  Recipe(const Narrowing& narrowing, const MatrixSizes& sizes);

  // For a weight of a checkpoint or a GGUF file. `is_output` is also true of an embedding that gives the logits.
  const kernels::GgmlType& type_for(std::string_view name, bool is_output) const;

  static bool is_value(std::string_view name);
  static bool is_down(std::string_view name);

 private:
  DType type_;
  bool is_for_onnx_;
  int64_t wide_values_ = 0, wide_downs_ = 0;  // In so many of the first layers.
};

// Q8_0 for int8, and Q4_0 for int4.
const kernels::GgmlType& plain_type(DType type);

}  // namespace weft::decoders
