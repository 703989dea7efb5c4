// The direct rules keep only the input, and standardise it again.
#include "train/rules/idioms.h"

namespace weft::train {
namespace {

// (x - mean) * inverse, with statistics over `axes`.
struct Standardized {
  Var axes, mean, inverse, value;

  // Statistics that the node does not report are computed. Without `centered` there is no mean.
  Standardized(const NodeContext& rule, Var x, Var over, bool centered, Var reported_mean = {},
               Var reported_inverse = {})
      : axes(over), mean(reported_mean), inverse(reported_inverse) {
    if (centered && !mean) mean = reduce_mean(x, axes);
    if (centered) x = x - mean;
    if (!inverse) inverse = 1 / op("Sqrt", reduce_mean(x * x, axes) + rule.float_attr("epsilon"));
    value = x * inverse;
  }

  Var input_gradient(Var gradient) const {
    const Var rest = gradient - value * reduce_mean(gradient * value, axes);
    return (mean ? rest - reduce_mean(gradient, axes) : rest) * inverse;
  }

  // What each element gets of the gradient of a statistic.
  Var share(Var gradient) const {
    return expand_like(gradient / cast_like(count_of(value) / one_if_zero(count_of(inverse)), value), value);
  }
};

void layer_norm_vjp(Backward& g) {
  const Var x = widen(g.input()), dy = cast_like(g.dy(), x);
  const bool centered = g.is("LayerNormalization");
  const size_t inverse_output = centered ? 2 : 1;
  const bool reports = !g.is("RMSNormalization") && g.int_attr("stash_type") == static_cast<int64_t>(x.dtype());
  const Standardized s(g, x, ints(axis_range(x.axis(g.int_attr("axis")), x.rank()).dims()), centered,
                       reports && centered ? g.output(1) : Var(), reports ? g.output(inverse_output) : Var());
  g.set(0, s.input_gradient(dy * cast_like(g.input(1), x)));
  g.set_summed(1, dy * s.value);
  if (g.needs(2)) g.set_summed(2, dy);
  if (centered && g.has_dy(1)) g.set(0, s.share(cast_like(g.dy(1), x)));
  if (g.has_dy(inverse_output))
    g.set(0, s.share(-cast_like(g.dy(inverse_output), x) * s.inverse * s.inverse) * s.value);
}

// Input `index`, a list over the channels, ready to meet `x`.
Var parameter(const Backward& g, size_t index, Var x) { return per_channel(cast_like(g.input(index), x), x); }

void set_channel_sums(Backward& g, size_t index, Var gradient) {
  g.set(index, reshape_like(reduce_sum(gradient, all_but_channels(g.input()), true), g.input(index)));
}

void set_scale_and_bias(Backward& g, Var dy, Var standardized) {
  set_channel_sums(g, 1, dy * standardized);
  set_channel_sums(g, 2, dy);
}

void instance_norm_vjp(Backward& g) {
  const Var x = widen(g.input()), dy = widen(g.dy());
  const Standardized s(g, x, ints(axis_range(2, x.rank()).dims()), true);
  g.set(0, s.input_gradient(dy) * parameter(g, 1, x));
  set_scale_and_bias(g, dy, s.value);
}

void group_norm_vjp(Backward& g) {
  const Var x = widen(g.input()), dy = widen(g.dy()), groups = ints({g.int_attr("num_groups")});
  const Var shape = concat({size_of(x, 0), groups, op("ReduceProd", shape_of(x, 1)) / groups});
  const Standardized s(g, reshape(x, shape), ints({2}), true);
  g.set(0, reshape_like(s.input_gradient(reshape(dy * parameter(g, 1, x), shape)), x));
  set_scale_and_bias(g, dy, reshape_like(s.value, x));
}

void batch_norm_vjp(Backward& g) {
  const Var x = widen(g.input()), dy = widen(g.dy()), axes = all_but_channels(x), scale = parameter(g, 1, x);
  if (!flag(g, "training_mode")) {
    const Var inverse = 1 / op("Sqrt", parameter(g, 4, x) + g.float_attr("epsilon")), gain = scale * inverse;
    const Var standardized = (x - parameter(g, 3, x)) * inverse;
    g.set(0, dy * gain);
    set_scale_and_bias(g, dy, standardized);
    set_channel_sums(g, 3, dy * -gain);
    return set_channel_sums(g, 4, dy * standardized * (gain * inverse * -0.5));
  }
  const Standardized s(g, x, axes, true);
  g.set(0, s.input_gradient(dy) * scale);
  set_scale_and_bias(g, dy, s.value);
  // The running mean and variance.
  const double momentum = g.float_attr("momentum");
  for (const size_t output : {1, 2}) {
    g.set_zero(output + 2);
    if (!g.has_dy(output)) continue;
    g.set(output + 2, g.dy(output) * momentum);
    const Var share = s.share(per_channel(cast_like(g.dy(output), x), x) * (1 - momentum));
    g.set(0, output == 1 ? share : share * (x - s.mean) * 2);
  }
}

constexpr GradientRule kRules[] = {
    {"LayerNormalization RMSNormalization SimplifiedLayerNormalization", layer_norm_vjp},
    {"InstanceNormalization", instance_norm_vjp},
    {"GroupNormalization", group_norm_vjp},
    {"BatchNormalization", batch_norm_vjp},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
