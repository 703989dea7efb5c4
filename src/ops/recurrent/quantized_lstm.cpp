// DynamicQuantizeLSTM, from onnxruntime's quantiser. The activations stay in float32, where onnxruntime rounds them to
// 8 bits.
#include "ops/expr/idioms.h"

namespace weft {
namespace {

using namespace expr;

// The inputs of an LSTM come first. Each scale is followed by its zero point.
enum Input : uint8_t { kW = 1, kR = 2, kLstmInputs = 8, kWScale = 8, kRScale = 10 };

// The weights are [directions, inputs, 4 * hidden], with a scale and a zero point for each direction or column.
Var gate_weights(const NodeContext& ctx, Input weights, Input scale) {
  const auto real = [&](size_t input) { return cast(ctx.required_input(input), DType::kFloat32); };
  const auto by_column = [](Var list) { return op("Reshape", list, ints({0, 1, -1})); };
  const Var quants = real(weights) - by_column(real(scale + 1));
  constexpr int64_t kGatesFirst[] = {0, 2, 1};
  return transpose(quants * by_column(ctx.required_input(scale)), kGatesFirst);
}

void expand_quantized_lstm(Expansion& e) {
  Vars inputs;
  for (size_t i = 0; i < kLstmInputs; ++i) inputs.push_back(e.input(i));
  inputs[kW] = gate_weights(e, kW, kWScale);
  inputs[kR] = gate_weights(e, kR, kRScale);
  const Vars results = e.main_op("LSTM", inputs, e.output_count());
  for (size_t i = 0; i < results.size(); ++i) e.set(i, results[i]);
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.DynamicQuantizeLSTM",
     .inputs = {12},
     .outputs = {1, 3},
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
     .expand = expand_quantized_lstm},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
