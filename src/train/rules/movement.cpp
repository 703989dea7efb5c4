// Operators that copy elements. A gradient goes back to where its element came from, and repeats add up.
#include "train/rules/idioms.h"

namespace weft::train {
namespace {

void traced_vjp(Backward& g) { g.set(0, trace_copies(g, 0)); }

void transpose_vjp(Backward& g) {
  const std::span<const int64_t> order = g.ints_attr("perm");
  if (order.empty()) return g.set(0, op("Transpose", g.dy()));
  Shape inverse(order);
  for (size_t i = 0; i < order.size(); ++i) inverse[resolve_axis(order[i], order.size())] = static_cast<Dim>(i);
  g.set(0, transpose(g.dy(), inverse.dims()));
}

void tile_vjp(Backward& g) {
  const Var x = g.input(), y = g.output();
  Var dx = g.dy();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (dims_equal(x.dims().dim(axis), y.dims().dim(axis))) continue;
    const Var repeats = gather(cast(g.input(1), DType::kInt64), ints({axis}));
    dx = reduce_sum(reshape(dx, {shape_of(x, 0, axis), repeats, size_of(x, axis), shape_of(y, axis + 1)}), ints({axis}),
                    false);
  }
  g.set(0, dx);
}

void concat_vjp(Backward& g) {
  const int64_t axis = g.int_attr("axis");
  Vars sizes;
  for (size_t i = 0; i < g.input_count(); ++i) sizes.push_back(size_of(g.input(i), axis));
  const Var inputs[] = {g.dy(), join(sizes, 0)};
  const Vars parts = op_outputs("Split", inputs, sizes.size(), {{"axis", axis}});
  for (size_t i = 0; i < parts.size(); ++i) g.set(i, parts[i]);
}

void split_vjp(Backward& g) {
  Vars parts;
  for (size_t i = 0; i < g.output_count(); ++i) parts.push_back(g.dy(i));
  g.set(0, join(parts, g.int_attr("axis")));
}

void slice_vjp(Backward& g) {
  if (const Var steps = g.input(4)) {
    if (steps.constant() == nullptr) return traced_vjp(g);
    for (const Dim step : known_ints(g, steps, "steps")) {
      if (step != 1) return traced_vjp(g);
    }
  }
  const Var starts = cast(g.input(1), DType::kInt64);
  const Var axes = g.input(3) ? cast(g.input(3), DType::kInt64) : iota(size_of(starts, 0));
  const Var sizes = gather(shape_of(g.input()), axes), margin = sizes - gather(shape_of(g.output()), axes);
  const Var before = op("Min", op("Max", where(starts < 0, starts + sizes, starts), integer(0)), margin);
  g.set(0, op("Pad", {g.dy(), concat({before, margin - before}), {}, axes}));
}

void pad_vjp(Backward& g) {
  const Var dy = g.dy(), pads = g.input(1), axes = g.input(3);
  if (g.string_attr("mode") != "constant") {
    g.set_zero(2);
    return g.set(0, trace_copies(g, 0, 2));
  }
  g.set(0, op("Pad", {dy, -pads, {}, axes}));
  if (!g.needs(2)) return;
  const Var margins = op("Pad", {zeros_like(g.input()), pads, scalar(dy, 1), axes});
  g.set(2, reshape_like(reduce_sum(dy * margins, {}, false), g.input(2)));
}

void depth_to_space_vjp(Backward& g) {
  // With the blocks innermost, each channel is an image of its own.
  const Var dy = g.string_attr("mode") == "DCR" ? g.dy() : planes(g.dy());
  g.set(0, reshape_like(op("SpaceToDepth", {dy}, {{"blocksize", g.int_attr("blocksize")}}), g.input()));
}

// ScatterND adds whole rows at a time, so the gathered axis goes first.
Var ungather(Var dy, Var x, Var positions, int64_t axis) {
  const Var indices = unsqueeze(flatten(cast(positions, DType::kInt64)), {1});
  axis = x.axis(axis);
  const Var outer = shape_of(x, 0, axis), inner = shape_of(x, axis + 1);
  const Var rows = move_axis(reshape(dy, {outer, size_of(indices, 0), inner}), axis, 0);
  const Var zeros = filled(concat({size_of(x, axis), outer, inner}), x, 0);
  return move_axis(op("ScatterND", {zeros, indices, rows}, {{"reduction", "add"}}), 0, axis);
}

// The first of equal elements gets it all.
void unique_vjp(Backward& g) {
  const Var x = g.input(), firsts = g.output(1);
  g.set(0,
        g.attr("axis") != nullptr ? ungather(g.dy(), x, firsts, g.int_attr("axis")) : scatter_flat(g.dy(), firsts, x));
}

void gather_elements_vjp(Backward& g) {
  const Var indices = g.is("TopK") ? g.output(1) : g.input(1);
  g.set(0, op("ScatterElements", {zeros_like(g.input()), indices, g.dy()},
              {{"axis", g.int_attr("axis")}, {"reduction", "add"}}));
}

void gather_nd_vjp(Backward& g) {
  if (flag(g, "batch_dims")) return traced_vjp(g);
  g.set(0, op("ScatterND", {zeros_like(g.input()), g.input(1), g.dy()}, {{"reduction", "add"}}));
}

// Input 0 with `updates` written over it. Of several that go to one place, only the last has any effect.
void overwrite_vjp(Backward& g, size_t updates) {
  g.set(0, op_as_node(g, g.node().op.c_str(),
                      {g.dy(), updates == 1 ? zeros_like(g.input(1)) : g.input(1),
                       updates == 2 ? zeros_like(g.input(2)) : g.input(2)}));
  if (g.needs(updates)) g.set(updates, trace_copies(g, updates, 0));
}

// For each factor, the product of the others that have its key. Dividing would go wrong at zeros, so this sorts by key,
// and multiplies what lies on either side in steps of doubling length.
Var product_of_others(Var factors, Var keys) {
  const Var count = flatten(count_of(factors)), places = iota(count), inputs[] = {flatten(keys), count};
  const Vars sorted = op_outputs("TopK", inputs, 2, {{"largest", 0}});
  const auto neighbours = [&](Var values, Var distance) {
    const Var wanted = places + distance, place = op("Min", op("Max", wanted, integer(0)), count - 1);
    const Var shares_key = both(equal(place, wanted), equal(gather(sorted[0], place), sorted[0]));
    return reshape_like(where(shares_key, gather(values, place), scalar(values, 1)), values);
  };
  const Var powers = op("Pow", integer(2), iota(integer(31)));
  const Var distances = slice(powers, 0, ints({0}), reduce_sum(cast(powers < count, DType::kInt64), {}, true));
  const auto side = [&](int64_t direction) {
    const Var nearest = neighbours(gather(flatten(factors), sorted[1]), integer(direction));
    const Var steps = distances * integer(direction);
    return scan({&nearest, 1}, {&steps, 1}, false,
                [&](std::span<const Var> step) -> Vars { return {step[0] * neighbours(step[0], step[1])}; })[0];
  };
  const Var before = side(-1);
  return scatter_flat(before * side(1), sorted[1], factors);
}

void scatter_vjp(Backward& g) {
  const std::string_view reduction = g.string_attr("reduction");
  if (reduction == "none") return overwrite_vjp(g, 2);
  const Var x = g.input(), indices = g.input(1), updates = g.input(2), y = g.output(), dy = g.dy();
  const auto read = [&](Var from) {
    return g.is("ScatterND") ? op("GatherND", from, indices)
                             : op("GatherElements", {from, indices}, {{"axis", g.int_attr("axis")}});
  };
  const auto combine = [&](Var into, Var values, std::string_view how) {
    return op_as_node(g, g.node().op.c_str(), {into, indices, values}, {{"reduction", how}});
  };
  if (reduction == "add") {
    g.set(0, dy);
    g.set(2, read(dy));
  } else if (reduction == "mul") {
    const Var others = product_of_others(widen(updates), read(reshape_like(iota(count_of(x)), x)));
    g.set(0, combine(dy, updates, "mul"));
    g.set(2, widen(read(dy * x)) * others);
  } else {
    const Var stays = cast_like(equal(x, y), x), wins = cast_like(equal(updates, read(y)), x);
    const Var share = dy / combine(stays, wins, "add");
    g.set(0, stays * share);
    g.set(2, wins * read(share));
  }
}

void one_hot_vjp(Backward& g) {
  g.set_zero(0);
  g.set_zero(1);
  if (g.needs(2)) g.set(2, trace_copies(g, 2));
}

void range_vjp(Backward& g) {
  const Var dy = g.dy(), steps = cast_like(iota(count_of(g.output())), dy);
  g.set(0, reshape_like(reduce_sum(dy, {}, false), g.input()));
  g.set_zero(1);
  g.set(2, reshape_like(reduce_sum(dy * steps, {}, false), g.input(2)));
}

constexpr GradientRule kRules[] = {
    {"Reshape Flatten Squeeze Unsqueeze", [](Backward& g) { g.set(0, reshape_like(g.dy(), g.input())); }},
    {"Transpose", transpose_vjp},
    {"Expand", [](Backward& g) { g.set_summed(0, g.dy()); }},
    {"Tile", tile_vjp},
    {"Concat", concat_vjp},
    {"Split", split_vjp},
    {"Slice", slice_vjp},
    {"Pad", pad_vjp},
    {"Trilu ReverseSequence", [](Backward& g) { g.set(0, op_as_node(g, g.node().op.c_str(), {g.dy(), g.input(1)})); }},
    {"DepthToSpace", depth_to_space_vjp},
    {"SpaceToDepth", [](Backward& g) { g.set(0, op_as_node(g, "DepthToSpace", {g.dy()})); }},
    {"Gather", [](Backward& g) { g.set(0, ungather(g.dy(), g.input(), g.input(1), g.int_attr("axis"))); }},
    {"Unique", unique_vjp},
    {"GatherElements TopK", gather_elements_vjp},
    {"GatherND", gather_nd_vjp},
    {"ScatterElements ScatterND", scatter_vjp},
    {"TensorScatter", [](Backward& g) { overwrite_vjp(g, 1); }},
    {"Compress CenterCropPad ai.onnx.ml.ArrayFeatureExtractor", traced_vjp},
    {"OneHot", one_hot_vjp},
    {"Range", range_vjp},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
