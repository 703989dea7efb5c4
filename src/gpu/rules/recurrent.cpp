// LSTM and GRU, as PyTorch and Keras make them. One product applies W to every step, and then a workgroup takes each
// sequence through its steps.
#include <algorithm>

#include "gpu/rules/formulas.h"
#include "gpu/rules/product.h"
#include "ops/movement/int_list.h"
#include "ops/nodes.h"

namespace weft::gpu {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

// Workgroup memory holds the two states and the gates.
constexpr Dim kMostHidden = 640;
// A dispatch has few workgroups, so it must be cut far sooner than a product.
constexpr Dim kMostWorkInDispatch = 1 << 25;

void dispatch_recurrent(Step& step) {
  const View x = step.view(kX), r = step.dense(step.view(kR).permuted({0, 2, 1}));
  const Dim steps = x.shape[0], batch = x.shape[1], directions = r.shape[0], hidden = r.shape[1], width = r.shape[2];
  const auto is_whole = [&](int64_t length) { return length == steps; };
  if (hidden > kMostHidden ||
      (step.has_input(kLengths) && !std::ranges::all_of(step.input(kLengths).to_ints(), is_whole)))
    Step::decline();

  const View weights = step.reshape(step.view(kW), {directions * width, x.shape[2]});
  const View projected = multiply(step, x, {weights}, {}, {steps, batch, directions, width});
  const View bias = step.dense(step.view(kBias)), y = step.result();
  View hidden_state = step.dense(step.view(kInitialHidden)), cell_state = step.dense(step.view(kInitialCell));
  const Dim chunk = std::max<Dim>(kMostWorkInDispatch / (hidden * width), 1);
  for (Dim first = 0; first < steps; first += chunk) {
    const View next_hidden = step.allocate({directions, batch, hidden}), next_cell = step.allocate(next_hidden.shape);
    const Dim count = std::min(chunk, steps - first);
    step.kernel("math recurrent")
        .constant("HIDDEN_SIZE", hidden)
        .constant("GATE_COUNT", width / hidden)
        .count("steps", steps)
        .count("batch", batch)
        .count("directions", directions)
        .count("first_reversed", step.attr_string("direction") == "reverse" ? 0 : 1)
        .count("begin", first)
        .count("end", first + count)
        .input("projected", projected)
        .input("r", r, Access::kQuads)
        .input("bias", bias)
        .input("first_hidden", hidden_state)
        .input("first_cell", cell_state)
        .output("y", y)
        .output("last_hidden", next_hidden)
        .output("last_cell", next_cell)
        .dispatch(directions * batch, static_cast<double>(count * hidden * width) * kGroupSize);
    hidden_state = next_hidden;
    cell_state = next_cell;
  }
  step.give(1, hidden_state);
  step.give(2, cell_state);
}

const char* refuse_recurrent(const Graph& graph, const Node& node) {
  const Attributes& given = node.attributes;
  const bool is_lstm = node.op == "LSTM";
  bool is_usual = node.input(kPeepholes) == kNoId && !given.has("clip") && given.get_int("layout", 0) == 0 &&
                  (is_lstm ? given.get_int("input_forget", 0) == 0 : given.get_int("linear_before_reset", 0) != 0);
  const std::span<const std::string> functions = OpContext(require_op(node.op), given).attr_strings("activations");
  for (size_t i = 0; i < functions.size(); ++i)
    is_usual &= functions[i] == (i % (is_lstm ? 3 : 2) == 0 ? "Sigmoid" : "Tanh");
  if (!is_usual) return "no shader for its attributes";
  return type_of(graph, node.input(kR)).shape.dim(2) > kMostHidden ? "its state is too large for a workgroup" : nullptr;
}

constexpr Rule recurrent(const char* op) {
  return {.op = op,
          .dispatch = dispatch_recurrent,
          .engine_inputs = {kLengths},
          .refuse = refuse_recurrent,
          .code = [](const Graph&, const Node&) { return function_code("activate", {}); },
          .weight_order = [](const OpContext&,
                             const Shape& r) { return r.rank() == 3 ? Shape{0, 2, 1} : first_axes(r.rank()); },
          .weight_input = kR};
}

constexpr Rule kRules[] = {recurrent("LSTM"), recurrent("GRU")};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::gpu
