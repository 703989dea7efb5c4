// The products that onnxruntime's optimiser leaves in the models that it saves.
#include "ops/expr/idioms.h"

namespace weft {
namespace {

using namespace expr;

Var activate(const NodeContext& ctx, Var x) {
  const std::string name(ctx.node().attributes.get_string("activation", ""));
  if (name.empty()) return x;
  if (name == "ScaledTanh" || name == "ParametricSoftplus") {
    const Var inner = op(name == "ScaledTanh" ? "Tanh" : "Softplus", x * ctx.float_attr("activation_beta"));
    return inner * ctx.float_attr("activation_alpha");
  }
  if (!is_one_of(name, {"Celu", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu", "Sigmoid", "Softplus", "Softsign",
                        "Tanh", "ThresholdedRelu"})) {
    fail(ErrorCode::kUnsupported, "the activation \"{}\" is not supported", name);
  }
  Attributes settings;
  for (const char* parameter : {"alpha", "beta", "gamma"}) {
    const Attribute* given = ctx.attr(format("activation_{}", parameter).c_str());
    // onnxruntime ignores a parameter that the activation does not have.
    if (given != nullptr && find_word(require_op(name).attributes, parameter) >= 0)
      settings.set(given->renamed(parameter));
  }
  return op_outputs(name.c_str(), {&x, 1}, 1, {}, &settings)[0];
}

void expand_fused_gemm(Expansion& e) {
  const Var inputs[] = {e.input(0), e.input(1), e.input(2)};
  e.set(0, activate(e, e.main_op("Gemm", inputs)[0]));
}

// Einsum can say these permutations without knowing the rank.
Var arranged(Var x, bool transposed, bool batch_inside) {
  if (!transposed && !batch_inside) return x;
  const char* equation = !batch_inside ? "...ji->...ij" : transposed ? "j...i->...ij" : "i...j->...ij";
  return op("Einsum", {x}, {{"equation", equation}});
}

void expand_fused_matmul(Expansion& e) {
  const Var inputs[] = {arranged(e.required_input(0), flag(e, "transA"), flag(e, "transBatchA")),
                        arranged(e.required_input(1), flag(e, "transB"), flag(e, "transBatchB"))};
  const Var product = e.main_op("MatMul", inputs)[0];
  const float alpha = e.float_attr("alpha");
  e.set(0, alpha == 1 ? product : product * alpha);
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.FusedGemm",
     .inputs = {2, 3},
     .attributes = "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
     .expand = expand_fused_gemm},
    {.name = "com.microsoft.FusedMatMul",
     .inputs = {2},
     .attributes = "alpha=1.0 transA transB transBatchA transBatchB",
     .expand = expand_fused_matmul},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
