#include "session/eager.h"

#include "core/parallel.h"
#include "formats/spec.h"
#include "passes/rewrite/calls.h"

namespace weft {

const OpDef& eager_op(std::string_view name) {
  if (name == kCallOp) fail(ErrorCode::kUnsupported, "operator {} is internal to traced functions", name);
  require_portable(name);
  // Outside a trace there is no gradient to stop.
  return require_op(name == kStopGradientOp ? "Identity" : name);
}

EagerOperator::EagerOperator(std::string_view name, Attributes attributes, size_t outputs)
    : op_(eager_op(name)), attributes_(std::move(attributes)), outputs_(outputs) {}

std::vector<Value> EagerOperator::apply(std::span<Value> inputs, EagerState& state) const {
  try {
    size_t count = outputs_;
    if (count == 0) {
      count = op_.outputs.max == 1
                  ? 1
                  : usual_output_count(op_, attributes_, inputs.size() > 1 ? inputs[1].type().shape : Shape());
    }
    check_signature(op_, attributes_, inputs.size(), count);
    std::vector<Value> outputs(count);
    const ThreadLimit limit(state.threads);
    state.invoker.invoke(op_, attributes_, inputs, outputs, nullptr, state.run);
    return outputs;
  } catch (Error& error) {
    if (error.code == ErrorCode::kInvalidModel) error.code = ErrorCode::kInvalidInput;
    error.message = format("{}: {}", op_.name, error.message);
    throw;
  }
}

size_t usual_output_count(const OpDef& op, const Attributes& attributes, const Shape& second) {
  const std::string_view name = op.name;
  for (const Attribute& attribute : attributes) {
    if (attribute.kind() != AttributeKind::kGraph) continue;
    // A Loop's body also returns the condition.
    const size_t count = attribute.as_graph().outputs().size();
    return name == "Loop" && count > 0 ? count - 1 : count;
  }
  if (name == "Split") {
    const Dim count = attributes.get_int("num_outputs", second.dim(0));
    if (count < 1 || count >= kVariadic) {
      fail(ErrorCode::kInvalidInput, "expected num_outputs, or a list of sizes, for 1 to {} parts", kVariadic - 1);
    }
    return static_cast<size_t>(count);
  }
  const bool gives_all = has_trait(op, kGivesAllOutputs) || attributes.get_int("training_mode", 0) != 0;
  return gives_all ? op.outputs.max : op.outputs.min;
}

}  // namespace weft
