// Reductions, global pools, operators along one axis, and the losses.
#include <algorithm>

#include "passes/rewrite/rewrite.h"
#include "train/rules/idioms.h"

namespace weft::train {
namespace {

bool is_global_pool(const Backward& g) {
  return is_one_of(g.node().op, {"GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"});
}

// Something of the output's shape, made to broadcast against the input.
Var with_axes(const Backward& g, Var reduced) {
  const Var x = g.input(), axes = g.input(1);
  if (is_global_pool(g) || flag(g, "keepdims") || !axes) return reduced;
  if (axes.constant() == nullptr || !x.dims().has_rank())
    return reshape_like(reduced, op_as_node(g, "ReduceSum", {x, axes}, {{"keepdims", 1}}));
  // A reduction may name an axis twice, but Unsqueeze may not.
  Shape distinct;
  for (const Dim axis : known_ints(g, axes, "axes")) {
    if (std::find(distinct.begin(), distinct.end(), x.axis(axis)) == distinct.end()) distinct.push_back(x.axis(axis));
  }
  return op("Unsqueeze", reduced, ints(distinct.dims()));
}

Var dy_of(Backward& g) { return with_axes(g, g.dy()); }
Var y_of(Backward& g) { return with_axes(g, g.output()); }

void mean_vjp(Backward& g) {
  const Var x = g.input(), dy = widen(dy_of(g));
  g.set(0, expand_like(dy / cast_like(count_of(x) / one_if_zero(count_of(g.output())), dy), x));
}

// The sums over the node's axes, which are kept.
Var sums_of(const Backward& g, Var x) {
  return is_global_pool(g) ? reduce_sum(x, ints(axis_range(2, x.rank()).dims()), true)
                           : op_as_node(g, "ReduceSum", {x, g.input(1)}, {{"keepdims", 1}});
}

// The shares add up to 1 only if the result is exact, and a large one has lost its logarithm to rounding.
void log_sum_exp_vjp(Backward& g) {
  const Var shares = op("Exp", widen(g.input()) - widen(y_of(g)));
  g.set(0, shares * (widen(dy_of(g)) / sums_of(g, shares)));
}

// Tied elements share equally.
void extremum_vjp(Backward& g) {
  const Var x = g.input(), dy = widen(dy_of(g)), wins = cast_like(equal(x, y_of(g)), dy);
  g.set(0, wins * (dy / sums_of(g, wins)));
}

void norm_vjp(Backward& g) {
  g.set(0, norm_gradient(g, dy_of(g), y_of(g), [](Var shares) { return shares; }));
}

Var product_so_far(Var x, Var axis, bool reverse) {
  return op("CumProd", {x, axis}, {{"exclusive", 1}, {"reverse", reverse ? 1 : 0}});
}

// The product of all the others, which dividing would get wrong at zeros.
void product_vjp(Backward& g) {
  Var x = g.input(), dx = dy_of(g);
  Shape axes = g.input(1) ? known_ints(g, g.input(1), "axes") : Shape();
  if (axes.rank() == 0 && !flag(g, "noop_with_empty_axes")) axes = axis_range(0, x.rank());
  for (const Dim axis : axes) {
    dx = dx * product_so_far(x, integer(axis), false) * product_so_far(x, integer(axis), true);
    x = op("ReduceProd", x, ints({axis}));
  }
  g.set(0, dx);
}

void cumulative_sum_vjp(Backward& g) {
  g.set(0, op_as_node(g, "CumSum", {g.dy(), g.input(1)}, {{"reverse", flag(g, "reverse") ? 0 : 1}}));
}

// An element's gradient is the product before it, times what the products that it enters make of the later factors.
void cumulative_product_vjp(Backward& g) {
  const int64_t axis = known_ints(g, g.input(1), "an axis")[0];
  const bool reverse = flag(g, "reverse"), exclusive = flag(g, "exclusive");
  const Var sequences[] = {move_axis(g.input(), axis, 0), move_axis(g.dy(), axis, 0)};
  const Var start = filled(shape_of(sequences[0], 1), g.input(), 0);
  const Var later = scan({&start, 1}, sequences, !reverse, [&](std::span<const Var> step) -> Vars {
    const Var carried = step[0], x = step[1], dy = step[2], sum = exclusive ? carried : carried + dy;
    return {exclusive ? dy + x * sum : x * sum, sum};
  })[1];
  g.set(0, product_so_far(g.input(), g.input(1), reverse) * move_axis(later, 0, axis));
}

Var along_axis(const Backward& g, Var x) { return reduce_sum(x, ints({g.int_attr("axis")}), true); }

void softmax_vjp(Backward& g) {
  const Var y = g.output(), dy = g.dy();
  g.set(0, y * (dy - along_axis(g, dy * y)));
}

void log_softmax_vjp(Backward& g) { g.set(0, g.dy() - op("Exp", g.output()) * along_axis(g, g.dy())); }

void loss_vjp(Backward& g) {
  const bool has_softmax = g.is("SoftmaxCrossEntropyLoss"), is_mean = g.string_attr("reduction") == "mean";
  const Var logs = widen(has_softmax ? g.output(1) : g.input()), weights = widen(g.input(2));
  Var targets = unsqueeze(cast(g.input(1), DType::kInt64), {1});
  const Attribute* ignored = g.attr("ignore_index");
  const Var counts = ignored != nullptr ? op("Not", equal(targets, integer(ignored->as_int()))) : Var();
  const auto counted = [&](Var x) { return counts ? where(counts, x) : expand_like(x, targets); };
  targets = not_negative(counted(targets), "target");

  const Var weight = counted(weights ? cast_like(gather(weights, targets), logs) : scalar(logs, 1));
  Var dy = widen(g.dy());
  if (dy.rank() > 0) dy = unsqueeze(dy, {1});
  if (is_mean) dy = dy / reduce_sum(weight, {}, false);
  const Var pull = counted(dy * weight);

  Var dx = has_softmax ? op("Exp", logs) * pull : zeros_like(logs);
  if (g.has_dy(1)) dx = dx + widen(g.dy(1)) - op("Exp", logs) * reduce_sum(widen(g.dy(1)), ints({1}), true);
  g.set(0, op("ScatterElements", {dx, targets, -pull}, {{"axis", 1}, {"reduction", "add"}}));
  if (!g.needs(2)) return;
  const Var picked = op("GatherElements", {logs, targets}, {{"axis", 1}});
  g.set(2, scatter_flat(counted(-dy * (is_mean ? picked + widen(g.output()) : picked)), targets, weights));
}

constexpr GradientRule kRules[] = {
    {"ReduceSum", [](Backward& g) { g.set(0, expand_like(dy_of(g), g.input())); }},
    {"ReduceMean GlobalAveragePool", mean_vjp},
    {"ReduceMax ReduceMin GlobalMaxPool", extremum_vjp},
    {"ReduceProd", product_vjp},
    {"ReduceSumSquare", [](Backward& g) { g.set(0, g.input() * (dy_of(g) * 2)); }},
    {"ReduceL1", [](Backward& g) { g.set(0, op("Sign", g.input()) * dy_of(g)); }},
    {"ReduceL2 GlobalLpPool", norm_vjp},
    {"ReduceLogSum", [](Backward& g) { g.set(0, expand_like(dy_of(g) / op("Exp", y_of(g)), g.input())); }},
    {"ReduceLogSumExp", log_sum_exp_vjp},
    {"CumSum", cumulative_sum_vjp},
    {"CumProd", cumulative_product_vjp},
    {"Softmax", softmax_vjp},
    {"LogSoftmax", log_softmax_vjp},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", loss_vjp},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
