#include "ops/invoke.h"

#include <algorithm>

#include "graph/graph.h"
#include "ops/expr/run_expansion.h"

namespace weft {
namespace {

void check_operands(const OpDef& op, std::span<const Operand> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Operand& input = inputs[i];
    if (has_trait(op, kAnyValues)) return;
    if (!input.present) {
      if (i < op.inputs.min) reject("input {} is missing", i);
    } else if (input.type.kind != ValueKind::kTensor && input.type.kind != ValueKind::kNone) {
      reject("input {} is a {}: expected a tensor", i, input.type);
    }
  }
}

bool is_empty_tensor(const ValueType& type) {
  return type.kind == ValueKind::kTensor && !type.optional && type.shape.product() == 0 && type.shape.is_static();
}

bool stays_kv_cache(const OpDef& op, size_t index, const Value& input) {
  if (!input.is_kv_cache() || !takes_kv_cache(op, index)) return false;
  return keeps_type(op, index) || widened(op, input.storage().dtype()) == input.storage().dtype();
}

void widen_input(const OpDef& op, Value& input) {
  if (input.kind() != ValueKind::kTensor || input.is_kv_cache()) return;
  const Tensor& tensor = input.tensor();
  const DType wide = widened(op, tensor.dtype());
  if (wide == tensor.dtype()) return;
  input = tensor.buffer() ? convert_fast(tensor, wide) : Tensor::placeholder(wide, tensor.shape());
}

// A string output may point into the inputs, which are about to go.
void detach_strings(Value& output) {
  if (output.kind() == ValueKind::kTensor && !output.is_kv_cache()) output.tensor().own_strings();
}

std::string describe_inputs(std::span<const Operand> inputs) {
  constexpr size_t kMostShown = 16;
  std::string text;
  for (size_t i = 0; i < inputs.size() && i < kMostShown; ++i) {
    text += i == 0 ? "; inputs: " : ", ";
    text += inputs[i].present ? format("{}", inputs[i].type) : "none";
  }
  return text;
}

}  // namespace

DType widened(const OpDef& op, DType dtype) {
  if ((op.widen & kWidenFloats) != 0 && is_in(dtype, kFloatTypes)) return DType::kFloat64;
  if ((op.widen & kWidenHalves) != 0 && is_in(dtype, kHalfTypes)) return DType::kFloat32;
  if ((op.widen & kWidenIntegers) != 0 && is_in(dtype, kIntegerTypes) && dtype != DType::kUint64) return DType::kInt64;
  return dtype;
}

void infer_op(const OpDef& op, const Attributes& attributes, std::span<const Operand> inputs,
              std::span<ValueType> outputs) {
  try {
    check_operands(op, inputs);
    std::fill(outputs.begin(), outputs.end(), ValueType());
    InferContext ctx(op, attributes, inputs, outputs);
    op.infer(ctx);
  } catch (Error& error) {
    error.message += describe_inputs(inputs);
    throw;
  }
}

void Invoker::invoke(const OpDef& op, const Attributes& attributes, std::span<Value> inputs, std::span<Value> outputs,
                     const Packed* packed, RunState& state) {
  if (op.run == nullptr && op.expand == nullptr)
    fail(ErrorCode::kUnsupported, "{} can only run as part of a graph", op.name);
  if (operands_.size() < inputs.size()) operands_.resize(inputs.size());
  if (types_.size() < outputs.size()) types_.resize(outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool stays = stays_kv_cache(op, i, inputs[i]);
    const bool has_elements = !stays && inputs[i].kind() == ValueKind::kTensor && inputs[i].tensor().buffer();
    operands_[i].present = static_cast<bool>(inputs[i]);
    operands_[i].type = inputs[i].type();
    operands_[i].tensor = has_elements ? &inputs[i].tensor() : nullptr;
  }
  const std::span<const Operand> operands(operands_.data(), inputs.size());
  infer_op(op, attributes, operands, {types_.data(), outputs.size()});
  try {
    run(op, attributes, inputs, outputs, packed, state);
  } catch (Error& error) {
    error.message += describe_inputs(operands);
    throw;
  }
}

void Invoker::run(const OpDef& op, const Attributes& attributes, std::span<Value> inputs, std::span<Value> outputs,
                  const Packed* packed, RunState& state) {
  const std::span<ValueType> types(types_.data(), outputs.size());
  for (Value& output : outputs) output.reset();
  if (std::all_of(types.begin(), types.end(), is_empty_tensor)) {
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = Tensor(types[i].dtype, types[i].shape);
    return;
  }

  narrow_types_.clear();
  for (ValueType& type : types) {
    narrow_types_.push_back(type.dtype);
    if (type.kind == ValueKind::kTensor) type.dtype = widened(op, type.dtype);
  }
  for (size_t i = 0; op.widen != 0 && i < inputs.size(); ++i) {
    if (!keeps_type(op, i)) widen_input(op, inputs[i]);
  }

  RunContext ctx(op, attributes, inputs, outputs, types, packed, state);
  if (op.run != nullptr) {
    op.run(ctx);
  } else {
    expr::run_expansion(ctx, state);
  }

  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i] && !has_trait(op, kAnyValues)) {
      if (!is_empty_tensor(types[i])) fail(ErrorCode::kEngineFailed, "the operator did not make output {}", i);
      ctx.output(i);
    }
    if (narrow_types_[i] != types[i].dtype && !outputs[i].is_kv_cache()) {
      outputs[i] = convert_fast(outputs[i].tensor(), narrow_types_[i]);
    }
    detach_strings(outputs[i]);
  }
}

void blame_node(Error& error, const Graph& graph, const Node& node) {
  error.message = format("{}: {}", describe_node(graph, node), error.message);
  if (error.node.empty()) error.node = node_label(graph, node);
}

}  // namespace weft
