#pragma once

#include "ops/expr/expansion.h"

// Short sequences of operators that several expansions or gradient rules need. Axes may count from the end.
namespace weft::expr {

// `name` with the attributes of the node, under any `settings`.
Var op_as_node(const NodeContext& ctx, const char* name, std::initializer_list<Var> inputs, Settings settings = {});
// False for an attribute that the operator does not have.
bool flag(const NodeContext& ctx, const char* name);
// The elements of an integer input that must be known now. `what` names it in the refusal.
Shape known_ints(const NodeContext& ctx, Var list, const char* what);

// first, first + 1, ... last - 1.
Shape axis_range(int64_t first, int64_t last);
// Every axis of `x` but that of its channels.
Var all_but_channels(Var x);
// A list with one entry for each channel, shaped to broadcast against `x`.
Var per_channel(Var list, Var x);
// Each channel as an image of its own.
Var planes(Var x);

Var unsqueeze(Var x, std::initializer_list<int64_t> axes);
Var squeeze(Var x, int64_t axis);
Var reshape(Var x, std::initializer_list<Var> lists);  // To the lists of sizes, joined.
Var flatten(Var x);                                    // To rank 1.
Var move_axis(Var x, int64_t from, int64_t to);
Var transposed(Var matrices);
Var matmul(Var a, Var b);
Var gather(Var x, Var indices, int64_t axis = 0);
Var pick(Var x, int64_t index, int64_t axis = 0);  // Without that axis.
Var slice(Var x, int64_t axis, Var start, Var end = {});
Vars split(Var x, int64_t axis, int64_t equal_parts);
Var join(std::span<const Var> parts, int64_t axis);
// Crops the end of the axes, or extends it with `value` or zeros, by `change`.
Var extend(Var x, Var axes, Var change, Var value = {});

Var iota(Var count);  // `count` has one element.
Var filled(Var shape, Var like, double value);
Var identity_matrix(Var size, Var like);

Var equal(Var a, Var b);
Var equal(Var a, double b);
Var both(Var a, Var b);                   // Either may be omitted, and then counts as true.
Var between(Var x, Var least, Var most);  // Both included.
Var power(Var x, double exponent);
Var one_if_zero(Var x);
Var plus_any(Var x, Var addend);   // Either may be omitted.
Var reduce_mean(Var x, Var axes);  // Keeps the axes.
// Halves become float32, for sums and counts that they cannot hold. Accepts an omitted input.
Var widen(Var x);

// `list` as int64, if `holds` is true throughout. Otherwise the run fails, at a node named after `expected`. An
// operator that is expanded, or whose result no gradient reads, does not run, so its checks of elements are repeated
// with this.
Var provided(Var list, Var holds, const char* expected);
// Indices that may not count from the end, as Gather's may.
Var not_negative(Var list, const char* name);

}  // namespace weft::expr
