// onnxruntime's optimiser leaves FusedConv in the models that it saves: activation(Conv(X, W, B) + Z).
#include "ops/expr/idioms.h"
#include "ops/window.h"

namespace weft {
namespace {

using namespace expr;

enum Input : uint8_t { kX, kWeights, kBias, kAddend };

Var activate(const OpContext& ctx, Var x) {
  const std::string name(ctx.attributes().get_string("activation", ""));
  const auto parameters = [&](size_t count) {
    const std::span<const float> values = ctx.attr_floats("activation_params");
    if (values.size() != count) {
      fail(ErrorCode::kInvalidModel, "activation_params has {} values: expected {} for {}", values.size(), count, name);
    }
    return values;
  };
  if (name.empty()) return x;
  if (name == "LeakyRelu") return op("LeakyRelu", {x}, {{"alpha", parameters(1)[0]}});
  if (name == "HardSigmoid") return op("HardSigmoid", {x}, {{"alpha", parameters(2)[0]}, {"beta", parameters(2)[1]}});
  if (name == "Clip") return op("Clip", x, scalar(x, parameters(2)[0]), scalar(x, parameters(2)[1]));
  if (!is_one_of(name, {"Relu", "Sigmoid", "Tanh", "HardSwish"})) {
    fail(ErrorCode::kUnsupported, "the activation \"{}\" is not supported", name);
  }
  return op(name.c_str(), x);
}

void expand_fused_conv(Expansion& e) {
  const Var inputs[] = {e.input(kX), e.input(kWeights), e.input(kBias)};
  const Var y = e.main_op("Conv", inputs)[0];
  e.set(0, activate(e.op_context(), plus_any(y, e.input(kAddend))));
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.FusedConv",
     .inputs = {2, 4},
     .attributes = "activation activation_params group " WEFT_WINDOW_ATTRIBUTES,
     .expand = expand_fused_conv},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
