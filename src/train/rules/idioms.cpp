#include "train/rules/idioms.h"

namespace weft::train {

Var norm_gradient(const NodeContext& rule, Var dy, Var y, FunctionRef<Var(Var)> spread) {
  const double p = rule.node().attributes.get_float("p", 2);
  const Var x = rule.input();
  if (p == 2) return x * spread(dy / one_if_zero(y));
  const Var magnitudes = op("Pow", one_if_zero(op("Abs", x)), scalar(x, p - 1));
  return op("Sign", x) * magnitudes * spread(dy * op("Pow", one_if_zero(y), scalar(x, 1 - p)));
}

Var scatter_flat(Var values, Var positions, Var x) {
  const Var count = flatten(count_of(x));
  const Var sums = op("ScatterElements", {filled(count + 1, values, 0), flatten(positions), flatten(values)},
                      {{"reduction", "add"}});
  return reshape_like(slice(sums, 0, ints({0}), count), x);
}

Var trace_copies(Backward& g, size_t input, size_t other, DType numbers, Settings settings) {
  const Var x = g.input(input);
  // They start at 1, because 0 is what an operator fills gaps with.
  const Var ids = cast(reshape_like(iota(count_of(x)) + 1, x), numbers);
  Vars inputs(g.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = i == input ? ids : i == other && g.input(i) ? filled(shape_of(g.input(i)), ids, 0) : g.input(i);
  }
  const Var sources = op_outputs(g.node().op.c_str(), inputs, 1, settings, &g.node().attributes)[0];
  return scatter_flat(g.dy(), cast(sources, DType::kInt64) - 1, x);
}

}  // namespace weft::train
