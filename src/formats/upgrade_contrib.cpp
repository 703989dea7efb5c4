#include "formats/upgrade_builder.h"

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
  const ValueId levels = u.emit("Sub", {real(u.input(weights)), by_column(real(u.input(scale + 1)))});
  const ValueId values = u.emit("Mul", {levels, by_column(u.input(scale))});
  return u.graph.emit("Transpose", {values}, Attributes().set_ints("perm", {0, 2, 1}));
}

}  // namespace

void expand_fused_matmul(Upgrade& u) {
  const float alpha = u.take_float("alpha", 1);
  if (alpha != 1) u.follow(0, "Mul", u.number(alpha));
  u.become("MatMul", {arranged(u, 0, "transA", "transBatchA"), arranged(u, 1, "transB", "transBatchB")});
}

// The activations stay in float32, where onnxruntime rounds them to 8 bits.
void expand_quantized_lstm(Upgrade& u) {
  u.set_input(1, gate_weights(u, 1, 8));
  u.set_input(2, gate_weights(u, 2, 10));
  u.node.op = "LSTM";
  u.node.inputs.resize(8);
}

}  // namespace weft
