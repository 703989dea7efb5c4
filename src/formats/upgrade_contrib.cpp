#include "formats/upgrade_builder.h"
#include "ops/op.h"

namespace weft {
namespace {

// Einsum can say these permutations without knowing the rank.
ValueId arranged(Upgrade& u, size_t index, const char* transposed, const char* batch_inside) {
  static constexpr const char* kEquations[] = {nullptr, "...ji->...ij", "i...j->...ij", "j...i->...ij"};
  const size_t form = (u.take_int(transposed, 0) != 0 ? 1 : 0) + (u.take_int(batch_inside, 0) != 0 ? 2 : 0);
  if (form == 0) return u.input(index);
  return u.graph.emit("Einsum", {u.input(index)}, Attributes().set_string("equation", kEquations[form]));
}

// The weights are [directions, inputs, 4 * hidden], with a scale and a zero point for each direction or column.
ValueId gate_weights(Upgrade& u, size_t weights, size_t scale) {
  const auto real = [&](ValueId value) { return u.emit("Cast", {value}, "to", static_cast<int64_t>(DType::kFloat32)); };
  const auto by_column = [&](ValueId value) { return u.emit("Reshape", {value, u.ints({0, 1, -1})}); };
  const ValueId quants = u.emit("Sub", {real(u.input(weights)), by_column(real(u.input(scale + 1)))});
  const ValueId values = u.emit("Mul", {quants, by_column(u.input(scale))});
  return u.graph.emit("Transpose", {values}, Attributes().set_ints("perm", {0, 2, 1}));
}

[[noreturn]] void refuse_activation(std::string_view name) {
  fail(ErrorCode::kUnsupported, "the activation \"{}\" is not supported", name);
}

void follow_with_conv_activation(Upgrade& u) {
  const std::string name = u.take_string("activation");
  const Attribute given =
      u.attributes.has("activation_params") ? u.take("activation_params") : Attribute::of_floats("", {});
  const auto parameters = [&](size_t count) {
    const std::span<const float> values = given.as_floats();
    if (values.size() != count) {
      fail(ErrorCode::kInvalidModel, "activation_params has {} values: expected {} for {}", values.size(), count, name);
    }
    return values;
  };
  if (name == "Clip") {
    const std::span<const float> bounds = parameters(2);
    u.follow(0, name, {u.number(bounds[0]), u.number(bounds[1])});
  } else if (name == "HardSigmoid") {
    const std::span<const float> line = parameters(2);
    u.follow(0, name, {}, Attributes().set_float("alpha", line[0]).set_float("beta", line[1]));
  } else if (name == "LeakyRelu") {
    u.follow(0, name, {}, Attributes().set_float("alpha", parameters(1)[0]));
  } else if (find_word("Relu Sigmoid Tanh HardSwish", name) >= 0) {
    u.follow(0, name, {});
  } else if (!name.empty()) {
    refuse_activation(name);
  }
}

void follow_with_gemm_activation(Upgrade& u) {
  constexpr const char* kPlainActivations =
      "Celu Elu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu";
  const std::string name = u.take_string("activation");
  if (name == "ScaledTanh" || name == "ParametricSoftplus") {
    // alpha * f(beta * x)
    u.follow(0, "Mul", {u.number(u.take("activation_alpha").as_float())});
    u.follow(0, name == "ScaledTanh" ? "Tanh" : "Softplus", {});
    u.follow(0, "Mul", {u.number(u.take("activation_beta").as_float())});
  } else if (find_word(kPlainActivations, name) >= 0) {
    Attributes settings;
    for (const char* parameter : {"alpha", "beta", "gamma"}) {
      const std::string given = format("activation_{}", parameter);
      if (!u.attributes.has(given)) continue;
      const Attribute value = u.take(given.c_str());
      // onnxruntime ignores a parameter that the activation does not have.
      if (find_word(require_op(name).attributes, parameter) >= 0) settings.set(value.renamed(parameter));
    }
    u.follow(0, name, {}, std::move(settings));
  } else if (!name.empty()) {
    refuse_activation(name);
  }
}

}  // namespace

// activation(Conv(X, W, B) + Z)
void expand_fused_conv(Upgrade& u) {
  constexpr size_t kAddend = 3;
  follow_with_conv_activation(u);
  if (u.node.input(kAddend) != kNoId) {
    u.follow(0, "Add", {u.input(kAddend)});
    u.set_input(kAddend, kNoId);
  }
  u.node.op = "Conv";
}

void expand_fused_gemm(Upgrade& u) {
  follow_with_gemm_activation(u);
  u.node.op = "Gemm";
}

void expand_fused_matmul(Upgrade& u) {
  const float alpha = u.take_float("alpha", 1);
  if (alpha != 1) u.follow(0, "Mul", {u.number(alpha)});
  u.become("MatMul", {arranged(u, 0, "transA", "transBatchA"), arranged(u, 1, "transB", "transBatchB")});
}

// An integer product makes the queries, keys and values. The rest is MultiHeadAttention, but that the past and the
// present each hold keys and values in one tensor.
void expand_quantized_attention(Upgrade& u) {
  enum Input : uint8_t { kInput, kWeight, kBias, kInputScale, kWeightScale, kMask, kInputZero, kWeightZero, kPast };
  Node& node = u.node;
  if (node.inputs.size() > kPast + 1 || node.outputs.size() > 2) {
    fail(ErrorCode::kInvalidModel, "expected at most {} inputs and 2 outputs", kPast + 1);
  }
  for (const char* name : {"do_rotary", "past_present_share_buffer"}) {
    if (u.take_int(name, 0) != 0) fail(ErrorCode::kUnsupported, "{} is not supported", name);
  }
  const ValueId projected = u.emit("com.microsoft.MatMulIntegerToFloat",
                                   {u.input(kInput), u.input(kWeight), u.input(kInputScale), u.input(kWeightScale),
                                    node.input(kInputZero), node.input(kWeightZero), u.input(kBias)});
  const ValueId q = u.graph.add_value(), k = u.graph.add_value(), v = u.graph.add_value();
  u.graph.add_node(
      {"Split", {}, {projected}, {q, k, v}, {}, Attributes().set_int("axis", 2).set_int("num_outputs", 3)});
  const auto past = [&](double half) {
    return node.input(kPast) == kNoId ? kNoId : u.emit("Gather", {u.input(kPast), u.scalar(DType::kInt64, half)});
  };
  u.become("com.microsoft.MultiHeadAttention", {q, k, v, kNoId, node.input(kMask), kNoId, past(0), past(1)});
  if (node.output(1) == kNoId) return;
  node.outputs.push_back(u.graph.add_value());
  u.follow(1, "Concat", {u.emit("Unsqueeze", {node.outputs[2], u.ints({0})})}, Attributes().set_int("axis", 0));
  u.follow(1, "Unsqueeze", {u.ints({0})});
}

// The activations stay in float32, where onnxruntime rounds them to 8 bits.
void expand_quantized_lstm(Upgrade& u) {
  u.set_input(1, gate_weights(u, 1, 8));
  u.set_input(2, gate_weights(u, 2, 10));
  u.node.op = "LSTM";
  u.node.inputs.resize(8);
}

}  // namespace weft
