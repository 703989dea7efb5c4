#pragma once

#include <cstdint>
#include <string_view>

#include "graph/graph.h"
#include "kernels/ggml/panels.h"
#include "ops/op.h"

// weftnn.Linear and weftnn.Embedding read a matrix as a checkpoint or a GGUF file stores it: one row for each output
// or token, in floats of any width or in blocks of the type that the attribute `ggml_type` names.
namespace weft {

inline constexpr const char* kLinearOp = "weftnn.Linear";
inline constexpr const char* kEmbeddingOp = "weftnn.Embedding";
// Multiplies by the matrix itself, where weftnn.Linear takes its transpose. Each is the gradient of the other.
inline constexpr const char* kTransposedLinearOp = "weftnn.TransposedLinear";
inline constexpr size_t kLayerWeights = 1;  // The input of each that is the matrix.

inline bool is_layer(const Node& node) { return is_one_of(node.op, {kLinearOp, kEmbeddingOp, kTransposedLinearOp}); }

// Null for floats. Throws kUnsupported for a name that is no type.
const kernels::GgmlType* ggml_type_of(const Attributes& attributes);

// The stored rows, uint8 [rows, bytes], in the form that the kernels read.
class GgmlWeights final : public Packed {
 public:
  GgmlWeights(const Tensor& rows, const kernels::GgmlType& type);
  // The rows of all of these, which have one type and one length, and end with whole panels.
  explicit GgmlWeights(std::span<const GgmlWeights* const> parts);

  // The form in which the constant is held, if it is this one.
  static const GgmlWeights* of(const Constant& constant);

  const kernels::GgmlMatrix& matrix() const { return matrix_; }
  Tensor unpack(size_t input) const override;
  bool serves(const OpDef& op, const Attributes& attributes) const override;

 private:
  Shape shape_;
  kernels::GgmlMatrix matrix_;
  Buffer words_;
};

// The rows of a matrix of floats as blocks, into `target`. Returns false if a value is too large or is not finite.
bool quantize_rows(const Tensor& rows, const kernels::GgmlType& type, uint8_t* target);

// How many more weights the graph's layers hold than their constants have elements.
int64_t weights_in_blocks(const Graph& graph);

}  // namespace weft
