// At a corner the slope is that of the negative side, or zero at a bound, and tied operands share equally. A rule reads
// the output rather than the input if it can, since the next layer usually keeps that anyway.
#include <numbers>

#include "train/rules/idioms.h"

namespace weft::train {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

// A row for an operator of one input, from the gradient as an expression in x, y and dy.
template <Var (*Gradient)(const Backward& g, Var x, Var y, Var dy)>
void unary_vjp(Backward& g) {
  g.set(0, Gradient(g, g.input(), g.output(), g.dy()));
}
#define UNARY(expression)                                                                                    \
  unary_vjp<[]([[maybe_unused]] const Backward& g, [[maybe_unused]] Var x, [[maybe_unused]] Var y, Var dy) { \
    return (expression);                                                                                     \
  }>

Var root(Var x) { return op("Sqrt", x); }
double alpha(const Backward& g) { return g.float_attr("alpha"); }

// The slope of x * sigmoid(u), where `stretched` is x times the slope of u.
Var gated_slope(Var u, Var stretched) {
  const Var gate = op("Sigmoid", u);
  return gate + stretched * (gate - gate * gate);
}

Var swish_slope(Var scaled) { return gated_slope(scaled, scaled); }

Var gelu_slope(const Backward& g, Var narrow) {
  const Var x = widen(narrow);
  if (g.is("Gelu") && g.string_attr("approximate") == "tanh") {
    const Var linear = x * (2 * sqrt2 * inv_sqrtpi), cubic = linear * x * x * 0.044715;
    return gated_slope(linear + cubic, linear + cubic * 3);
  }
  const Var z = x * (1 / sqrt2);
  return (op("Erf", z) * 0.5 + 0.5) + z * op("Exp", -(z * z)) * inv_sqrtpi;
}

Var mish_slope(Var x) {
  const Var gate = op("Tanh", op("Softplus", x));
  return gate + x * op("Sigmoid", x) * (1 - gate * gate);
}

void elu_vjp(Backward& g) {
  const double gain = g.is("Selu") ? g.float_attr("gamma") : 1, floor = alpha(g) * gain;
  const Var y = g.output(), side = alpha(g) >= 0 && gain > 0 ? y : g.input();
  g.set(0, g.dy() * where(side > 0, scalar(y, gain), g.is("Celu") ? y / floor + 1 : y + floor));
}

void sum_vjp(Backward& g) {
  const Var dy = g.is("Mean") ? g.dy() / static_cast<double>(g.input_count()) : g.dy();
  for (size_t i = 0; i < g.input_count(); ++i) g.set_summed(i, dy);
}

void sub_vjp(Backward& g) {
  g.set_summed(0, g.dy());
  g.set(1, -sum_to(g.dy(), g.input(1)));
}

void mul_vjp(Backward& g) {
  for (const size_t i : {0, 1}) g.set_summed(i, g.dy() * g.input(1 - i));
}

void div_vjp(Backward& g) {
  const Var share = g.dy() / g.input(1);
  g.set_summed(0, share);
  g.set(1, -sum_to(share * g.output(), g.input(1)));
}

void mod_vjp(Backward& g) {
  g.set_summed(0, g.dy());
  g.set_summed(1, g.dy() * op("Round", (g.output() - g.input()) / g.input(1)));
}

void pow_vjp(Backward& g) {
  const Var x = g.input();
  const Tensor* known = g.input(1).constant();
  if (known != nullptr && known->count() == 1 && !g.needs(1)) {
    const double power = known->real_at(0);
    if (power == 0) return g.set_zero(0);
    return g.set_summed(0, g.dy() * op("Pow", x, scalar(x, power - 1)) * power);
  }
  // At a base of 0 each formula would multiply zero by infinity.
  const Var power = cast_like(g.input(1), x), safe = one_if_zero(x);
  g.set_summed(0, g.dy() * power * op("Pow", where(equal(power, 0), safe, x), power - 1));
  g.set_summed(1, g.dy() * g.output() * op("Log", safe));
}

void extremum_vjp(Backward& g) {
  Vars wins;
  Var winners;
  for (size_t i = 0; i < g.input_count(); ++i) {
    wins.push_back(cast_like(equal(g.input(i), g.output()), g.output()));
    winners = plus_any(winners, wins.back());
  }
  const Var share = g.dy() / winners;
  for (size_t i = 0; i < wins.size(); ++i) g.set_summed(i, share * wins[i]);
}

// The upper bound wins if the two cross.
void clip_vjp(Backward& g) {
  const Var y = g.output(), low = g.input(1), high = g.input(2);
  const auto bound = [](Var given) { return op("Squeeze", given); };
  const Var below_high = high ? y < bound(high) : Var(), inside = both(low ? y > bound(low) : Var(), below_high);
  g.set(0, inside ? where(inside, g.dy()) : g.dy());
  const auto set_bound = [&](size_t i, Var further) {
    const Var reached = both(equal(y, bound(g.input(i))), further);
    g.set(i, reshape_like(reduce_sum(where(reached, g.dy()), {}, false), g.input(i)));
  };
  if (g.needs(1)) set_bound(1, below_high);
  if (g.needs(2)) set_bound(2, {});
}

void prelu_vjp(Backward& g) {
  const Var x = g.input(), dy = g.dy();
  g.set(0, where(x > 0, dy, dy * g.input(1)));
  g.set_summed(1, dy * op("Min", x, scalar(x, 0)));
}

void where_vjp(Backward& g) {
  g.set_summed(1, where(g.input(), g.dy()));
  g.set_summed(2, where(g.input(), scalar(g.dy(), 0), g.dy()));
}

void cast_vjp(Backward& g) {
  g.set(0, g.dy());
  g.set_zero(1);
}

void dropout_vjp(Backward& g) {
  const Var dy = widen(g.dy()), training = g.input(2);
  if (!training || (training.constant() != nullptr && training.constant()->int_at(0) == 0)) return cast_vjp(g);
  if (g.needs(1)) g.refuse("the ratio");
  const Var ratio = g.input(1) ? cast_like(op("Squeeze", g.input(1)), dy) : scalar(dy, 0.5);
  g.set(0, where(g.output(1), dy * (1 / (1 - where(op("Squeeze", training), ratio)))));
}

void dequantize_vjp(Backward& g) {
  if (flag(g, "block_size")) g.refuse("the scales of blocks");
  const Var scale = g.input(1);
  Var terms = g.dy() * op_as_node(g, "DequantizeLinear", {g.input(), filled(shape_of(scale), scale, 1), g.input(2)});
  // With an axis that the input lacks, the operator takes only a single scale, whose size may yet be open.
  const int64_t axis = g.int_attr("axis");
  if (scale.dims().product() != 1 && axis >= -terms.rank() && axis < terms.rank()) terms = move_axis(terms, axis, -1);
  g.set_summed(1, terms);
}

constexpr GradientRule kRules[] = {
    {"Neg", UNARY(-dy)},
    {"Abs", UNARY(dy* op("Sign", x))},
    {"Reciprocal", UNARY(-dy * y * y)},
    {"Sqrt", UNARY(dy / (y + y))},
    {"Exp", UNARY(dy* y)},
    {"Log", UNARY(dy / x)},
    {"Erf", UNARY(dy* op("Exp", -(x* x)) * (2 * inv_sqrtpi))},
    {"Sin", UNARY(dy* op("Cos", x))},
    {"Cos", UNARY(-dy* op("Sin", x))},
    {"Tan", UNARY(dy * (1 + y * y))},
    {"Asin", UNARY(dy / root(1 - x * x))},
    {"Acos", UNARY(-dy / root(1 - x * x))},
    {"Atan", UNARY(dy / (1 + x * x))},
    {"Sinh", UNARY(dy* op("Cosh", x))},
    {"Cosh", UNARY(dy* op("Sinh", x))},
    {"Tanh", UNARY(dy * (1 - y * y))},
    {"Asinh", UNARY(dy / op("Cosh", y))},
    {"Acosh", UNARY(dy / op("Sinh", y))},
    {"Atanh", UNARY(dy / (1 - x * x))},
    {"Sigmoid", UNARY(dy * y * (1 - y))},
    {"Softplus", UNARY(dy* op("Sigmoid", x))},
    {"Softsign", UNARY(dy* op("Pow", op("Abs", x) + 1, scalar(x, -2)))},
    {"Mish", UNARY(dy* mish_slope(x))},
    {"Swish com.microsoft.QuickGelu", UNARY(dy* swish_slope(x* alpha(g)))},
    {"Gelu com.microsoft.Gelu", UNARY(widen(dy) * gelu_slope(g, x))},
    {"Relu", UNARY(where(y > 0, dy))},
    {"LeakyRelu", UNARY(where((alpha(g) < 0 ? x : y) > 0, dy, dy* alpha(g)))},
    {"ThresholdedRelu", UNARY(where(x > alpha(g), dy))},
    {"Shrink", UNARY(where(op("Abs", x) > g.float_attr("lambd"), dy))},
    {"HardSigmoid", UNARY(where(both(y > 0, y < 1), dy* alpha(g)))},
    {"HardSwish", UNARY(where(x < 3, where(x > -3, dy*(x / 3 + 0.5)), dy))},
    {"Elu Selu Celu", elu_vjp},
    {"Add Sum Mean", sum_vjp},
    {"Sub", sub_vjp},
    {"Mul", mul_vjp},
    {"Div", div_vjp},
    {"Mod", mod_vjp},
    {"Pow", pow_vjp},
    {"Max Min", extremum_vjp},
    {"Clip", clip_vjp},
    {"PRelu", prelu_vjp},
    {"Where", where_vjp},
    {"Identity Cast CastLike", cast_vjp},
    {"Dropout", dropout_vjp},
    {"DequantizeLinear com.microsoft.DequantizeLinear", dequantize_vjp},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
