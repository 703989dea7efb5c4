#pragma once

#include <span>
#include <vector>

#include "ops/context.h"

namespace weft {

// The type in which the operator's `run` and `pack` see `dtype`.
DType widened(const OpDef& op, DType dtype);
// Converts with the fastest loop there is for the pair.
Tensor convert_fast(const Tensor& tensor, DType to);

// Checks what every operator would, then calls `infer`. Outputs that it does not set are unknown.
void infer_op(const OpDef& op, const Attributes& attributes, std::span<const Operand> inputs,
              std::span<ValueType> outputs);

// Runs one operator: the executor, constant folding and eager calls all come through here. It keeps its working
// lists between calls, so a warm call allocates nothing but tensors.
class Invoker {
 public:
  // The operator may use up `inputs`, and overwrite a tensor among them whose buffer is unique. An error's message
  // ends with the input types.
  void invoke(const OpDef& op, const Attributes& attributes, std::span<Value> inputs, std::span<Value> outputs,
              const Packed* packed, RunState& state);

 private:
  void run(const OpDef& op, const Attributes& attributes, std::span<Value> inputs, std::span<Value> outputs,
           const Packed* packed, RunState& state);

  std::vector<Operand> operands_;
  std::vector<ValueType> types_;
  std::vector<DType> narrow_types_;
};

// Puts the node at the start of the message, and in Error::node unless an inner node is there already.
void blame_node(Error& error, const Graph& graph, const struct Node& node);

}  // namespace weft
