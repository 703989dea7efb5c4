#include "ops/expr/idioms.h"

#include <algorithm>

#include "core/error.h"
#include "ops/expr/builder_scope.h"

namespace weft::expr {

Var op_as_node(const NodeContext& ctx, const char* name, std::initializer_list<Var> inputs, Settings settings) {
  return op_outputs(name, inputs, 1, settings, &ctx.node().attributes)[0];
}

bool flag(const NodeContext& ctx, const char* name) {
  const Attribute* attribute = ctx.attr(name);
  return attribute != nullptr && attribute->as_int() != 0;
}

Shape known_ints(const NodeContext& ctx, Var list, const char* what) {
  if (list.constant() == nullptr) ctx.refuse(format("{} that only the run reveals", what));
  return Shape(list.constant()->to_ints());
}

Shape axis_range(int64_t first, int64_t last) {
  Shape axes;
  for (int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Var all_but_channels(Var x) {
  Shape axes = axis_range(1, std::max<int64_t>(x.rank(), 2));
  axes[0] = 0;
  return ints(axes.dims());
}

Var per_channel(Var list, Var x) {
  return x.rank() > 2 ? op("Unsqueeze", list, ints(axis_range(1, x.rank() - 1).dims())) : list;
}

Var planes(Var x) { return reshape(x, {size_of(x, 0) * size_of(x, 1), ints({1}), shape_of(x, 2)}); }

Var unsqueeze(Var x, std::initializer_list<int64_t> axes) { return op("Unsqueeze", x, ints(axes)); }
Var squeeze(Var x, int64_t axis) { return op("Squeeze", x, ints({axis})); }
Var reshape(Var x, std::initializer_list<Var> lists) { return reshape(x, concat(lists)); }
Var flatten(Var x) { return op("Reshape", x, ints({-1})); }

Var move_axis(Var x, int64_t from, int64_t to) {
  from = x.axis(from);
  to = x.axis(to);
  if (from == to) return x;
  Shape order = axis_range(0, x.rank());
  order.erase(static_cast<size_t>(from));
  order.insert(static_cast<size_t>(to), from);
  return transpose(x, order.dims());
}

Var transposed(Var matrices) { return move_axis(matrices, -1, -2); }
Var matmul(Var a, Var b) { return op("MatMul", a, b); }
Var gather(Var x, Var indices, int64_t axis) { return op("Gather", {x, indices}, {{"axis", axis}}); }
Var pick(Var x, int64_t index, int64_t axis) { return gather(x, integer(index), axis); }

Var slice(Var x, int64_t axis, Var start, Var end) {
  return op("Slice", {x, start, end ? end : ints({INT64_MAX}), ints({axis})});
}

Vars split(Var x, int64_t axis, int64_t equal_parts) {
  return op_outputs("Split", {&x, 1}, static_cast<size_t>(equal_parts), {{"axis", axis}, {"num_outputs", equal_parts}});
}

Var join(std::span<const Var> parts, int64_t axis) { return op_outputs("Concat", parts, 1, {{"axis", axis}})[0]; }

Var extend(Var x, Var axes, Var change, Var value) {
  return op("Pad", {x, concat({zeros_like(axes), change}), value, axes});
}

Var iota(Var count) { return op("Range", integer(0), op("Squeeze", count), integer(1)); }
Var filled(Var shape, Var like, double value) { return op("Expand", scalar(like, value), shape); }

Var identity_matrix(Var size, Var like) {
  const Var positions = iota(size);
  return cast_like(equal(unsqueeze(positions, {1}), positions), like);
}

Var equal(Var a, Var b) { return op("Equal", a, b); }
Var equal(Var a, double b) { return equal(a, scalar(a, b)); }
Var both(Var a, Var b) { return a && b ? op("And", a, b) : a ? a : b; }
Var between(Var x, Var least, Var most) { return op("Not", op("Or", x < least, most < x)); }
Var power(Var x, double exponent) { return op("Pow", x, scalar(x, exponent)); }
Var one_if_zero(Var x) { return where(equal(x, 0), scalar(x, 1), x); }
Var plus_any(Var x, Var addend) { return x && addend ? x + addend : x ? x : addend; }
Var reduce_mean(Var x, Var axes) { return op("ReduceMean", {x, axes}, {{"noop_with_empty_axes", 1}}); }
Var widen(Var x) { return is_in(x.dtype(), kHalfTypes) ? cast(x, DType::kFloat32) : x; }

Var provided(Var list, Var holds, const char* expected) {
  const Var failures = reduce_sum(cast(op("Not", holds), DType::kInt64), {}, false);
  std::string& name = BuilderScope::current().name;
  const std::string own = std::exchange(name, format("{}/expected {}", name, expected));
  // No operator asserts, but Gather refuses every index but 0 here.
  const Var zero = gather(ints({0}), failures);
  name = own;
  return cast(list, DType::kInt64) + zero;
}

Var not_negative(Var list, const char* name) {
  return provided(list, list > -1, format("no negative {}", name).c_str());
}

}  // namespace weft::expr
