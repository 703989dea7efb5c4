// RNN, GRU and LSTM as one product for all steps, and then a Scan for each direction.
#include "ops/recurrent/expansion.h"

#include <utility>

#include "ops/expr/idioms.h"
#include "ops/recurrent/gate_function.h"

namespace weft::expr {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

Var activate(const GateFunction& f, Var x) {
  using enum GateFunction::Kind;
  switch (f.kind) {
    case kRelu: return op("Relu", x);
    case kTanh: return op("Tanh", x);
    case kSigmoid: return op("Sigmoid", x);
    case kAffine: return x * f.alpha + f.beta;
    case kLeakyRelu: return op("LeakyRelu", {x}, {{"alpha", f.alpha}});
    case kThresholdedRelu: return where(x < f.alpha, scalar(x, 0), x);
    case kScaledTanh: return op("Tanh", x * f.beta) * f.alpha;
    case kHardSigmoid: return op("HardSigmoid", {x}, {{"alpha", f.alpha}, {"beta", f.beta}});
    case kElu: return op("Elu", {x}, {{"alpha", f.alpha}});
    case kSoftsign: return op("Softsign", x);
    case kSoftplus: break;
  }
  return op("Softplus", x);
}

Var mix(Var gate, Var closed, Var open) { return closed + gate * (open - closed); }

// The step of one direction. Weights are cut and transposed here, outside the loop.
class Cell {
 public:
  Cell(const NodeContext& ctx, int64_t direction, const GateFunction* functions)
      : ctx_(ctx), direction_(direction), functions_(functions), weights_(transposed(own(kR))) {
    if (const Var bias = own(kBias)) {
      const Vars halves = split(bias, 0, 2);
      input_bias_ = halves[0];
      state_bias_ = halves[1];
    }
    if (const Var peepholes = own(kPeepholes)) peepholes_ = split(peepholes, 0, 3);
    if (flag(ctx, "linear_before_reset")) return;
    input_bias_ = plus_any(input_bias_, std::exchange(state_bias_, {}));
    if (!ctx.is("GRU")) return;
    const Var gates = size_of(weights_, 0) * 2;
    candidate_weights_ = slice(weights_, 1, gates);
    weights_ = slice(weights_, 1, ints({0}), gates);
  }

  Var project(Var x) const { return plus_any(matmul(x, transposed(own(kW))), input_bias_); }

  // The next hidden state and, for an LSTM, cell state.
  Vars step(Var projected, std::span<const Var> states) const {
    const Var h = states[0], recurred = plus_any(matmul(h, weights_), state_bias_);
    if (ctx_.is("RNN")) return {gate(0, projected + recurred)};
    if (ctx_.is("LSTM")) return lstm_step(split(projected + recurred, 1, 4), states[1]);
    const Vars inputs = split(projected, 1, 3), own = split(recurred, 1, candidate_weights_ ? 2 : 3);
    const Var reset = gate(0, inputs[1] + own[1]);
    const Var carried = candidate_weights_ ? matmul(reset * h, candidate_weights_) : reset * own[2];
    return {mix(gate(0, inputs[0] + own[0]), gate(1, inputs[2] + carried), h)};
  }

 private:
  Var own(Input input) const { return ctx_.input(input) ? pick(widen(ctx_.input(input)), direction_) : Var(); }

  Var gate(size_t function, Var x) const {
    if (const Attribute* clip = ctx_.attr("clip"))
      x = op("Clip", x, scalar(x, -clip->as_float()), scalar(x, clip->as_float()));
    return activate(functions_[function], x);
  }

  Vars lstm_step(const Vars& gates, Var c) const {
    enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate };
    const auto peep = [&](Gate i) { return gate(0, peepholes_.empty() ? gates[i] : gates[i] + peepholes_[i] * c); };
    const Var input = peep(kInput), candidate = gate(1, gates[kCandidate]);
    c = flag(ctx_, "input_forget") ? mix(input, c, candidate) : peep(kForget) * c + input * candidate;
    return {peep(kOutput) * activate(functions_[2], c), c};
  }

  const NodeContext& ctx_;
  int64_t direction_;
  const GateFunction* functions_;
  Var weights_, candidate_weights_, input_bias_, state_bias_;
  Vars peepholes_;
};

}  // namespace

void expand_recurrent(Expansion& e) {
  const bool batch_first = flag(e, "layout");
  const auto time_first = [&](Var x) { return batch_first ? move_axis(x, 0, 1) : x; };
  const std::string_view way = e.string_attr("direction");
  const size_t directions = way == "bidirectional" ? 2 : 1, state_count = e.is("LSTM") ? 2 : 1;
  const std::vector<GateFunction> functions = read_gate_functions(e.op_context(), directions);
  const Var x = time_first(widen(e.input(kX)));
  Var lengths = e.input(kLengths);
  if (lengths) {
    lengths = unsqueeze(cast(lengths, DType::kInt64), {1});
    lengths = provided(lengths, between(lengths, integer(0), size_of(x, 0)), "sequence_lens within the sequence");
  }

  Vars outputs[3];
  for (size_t i = 0; i < directions; ++i) {
    const auto direction = static_cast<int64_t>(i);
    const Cell cell(e, direction, &functions[i * functions.size() / directions]);
    Vars states, sequences = {cell.project(x)};
    for (size_t state = 0; state < state_count; ++state) {
      const Var given = widen(e.input(kInitialHidden + state));
      states.push_back(given ? pick(time_first(given), direction)
                             : filled(concat({size_of(x, 1), size_of(e.input(kR), 2)}), x, 0));
    }
    if (lengths) sequences.push_back(unsqueeze(iota(size_of(x, 0)), {1, 2}) < lengths);
    const Vars results = scan(states, sequences, way == "reverse" || i == 1, [&](std::span<const Var> step) {
      Vars next = cell.step(step[state_count], step);
      // Past its length a sequence gives zeros and keeps its state.
      next.push_back(lengths ? where(step.back(), next[0]) : op("Identity", next[0]));
      for (size_t s = 0; lengths && s < state_count; ++s) next[s] = where(step.back(), next[s], step[s]);
      return next;
    });
    outputs[0].push_back(unsqueeze(results.back(), {1}));
    for (size_t s = 0; s < state_count; ++s)
      outputs[1 + s].push_back(unsqueeze(lengths ? where(lengths > 0, results[s]) : results[s], {0}));
  }
  const Var y = join(outputs[0], 1);
  e.set(0, batch_first ? move_axis(y, 2, 0) : y);
  for (size_t s = 1; s <= state_count; ++s) e.set(s, time_first(join(outputs[s], 0)));
}

}  // namespace weft::expr
