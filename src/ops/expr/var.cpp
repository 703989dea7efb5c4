#include "ops/expr/var.h"

#include <algorithm>

#include "ops/expr/builder_scope.h"
#include "ops/nodes.h"

namespace weft::expr {

const ValueType& Var::type() const {
  BuilderScope& scope = BuilderScope::of(*this);
  return type_of(scope.graph, scope.knows_types() ? scope.id(*this) : kNoId);
}

DType Var::dtype() const { return type().dtype; }

const Shape& Var::dims() const { return type().shape; }

int64_t Var::rank() const {
  if (!dims().has_rank()) {
    fail(ErrorCode::kUnsupported, "its {} needs ranks that are not known before a run",
         BuilderScope::current().purpose);
  }
  return static_cast<int64_t>(dims().rank());
}

int64_t Var::axis(int64_t axis) const { return static_cast<int64_t>(resolve_axis(axis, static_cast<size_t>(rank()))); }

const Tensor* Var::constant() const {
  BuilderScope& scope = BuilderScope::of(*this);
  return scope.graph.constant(scope.id(*this));
}

Attribute Setting::attribute() const {
  if (kind_ == AttributeKind::kInt) return Attribute::of_int(name_, int_);
  if (kind_ == AttributeKind::kFloat) return Attribute::of_float(name_, float_);
  return kind_ == AttributeKind::kString ? Attribute::of_string(name_, text_) : Attribute::of_ints(name_, ints_);
}

Vars op_outputs(const char* name, std::span<const Var> inputs, size_t output_count, Settings settings,
                const Attributes* attributes) {
  BuilderScope& scope = BuilderScope::current();
  while (!inputs.empty() && !inputs.back()) inputs = inputs.first(inputs.size() - 1);
  Node node{.op = name};
  for (const Var input : inputs) node.inputs.push_back(scope.id(input));
  if (attributes != nullptr) node.attributes = *attributes;
  for (const Setting& setting : settings) node.attributes.set(setting.attribute());
  return scope.add(std::move(node), output_count);
}

Var op(const char* name, Var a, Var b, Var c) { return op(name, {a, b, c}); }

Var op(const char* name, std::initializer_list<Var> inputs, Settings settings) {
  return op_outputs(name, {inputs.begin(), inputs.size()}, 1, settings)[0];
}

Var constant(const Tensor& tensor) {
  BuilderScope& scope = BuilderScope::current();
  return scope.var(scope.graph.add_constant(tensor));
}

Var scalar(Var like, double value) {
  const DType dtype = like.dtype() == DType::kUnknown ? DType::kFloat64 : like.dtype();
  return cast_like(constant(Tensor::scalar(dtype, value)), like);
}

Var integer(int64_t value) { return constant(Tensor::from_ints({&value, 1}).view({})); }
Var ints(std::span<const int64_t> values) { return constant(Tensor::from_ints(values)); }
Var ints(std::initializer_list<int64_t> values) { return ints(std::span(values.begin(), values.size())); }

Var operator+(Var a, Var b) { return op("Add", a, b); }
Var operator-(Var a, Var b) { return op("Sub", a, b); }
Var operator*(Var a, Var b) { return op("Mul", a, b); }
Var operator/(Var a, Var b) { return op("Div", a, b); }
Var operator+(Var a, double b) { return a + scalar(a, b); }
Var operator-(Var a, double b) { return a - scalar(a, b); }
Var operator*(Var a, double b) { return a * scalar(a, b); }
Var operator/(Var a, double b) { return a / scalar(a, b); }
Var operator+(double a, Var b) { return b + a; }
Var operator-(double a, Var b) { return scalar(b, a) - b; }
Var operator*(double a, Var b) { return b * a; }
Var operator/(double a, Var b) { return scalar(b, a) / b; }
Var operator-(Var a) { return op("Neg", a); }
Var operator<(Var a, Var b) { return op("Less", a, b); }
Var operator>(Var a, Var b) { return op("Greater", a, b); }
Var operator<(Var a, double b) { return a < scalar(a, b); }
Var operator>(Var a, double b) { return a > scalar(a, b); }
Var where(Var condition, Var a, Var b) { return op("Where", condition, a, b); }
Var where(Var condition, Var a) { return where(condition, a, scalar(a, 0)); }

Var cast(Var x, DType to) { return x.dtype() == to ? x : op("Cast", {x}, {{"to", to}}); }

Var cast_like(Var x, Var like) {
  return like.dtype() == DType::kUnknown ? op("CastLike", x, like) : cast(x, like.dtype());
}

Var shape_of(Var x, int64_t start, int64_t end) {
  // Static sizes are answered here, so that a subgraph does not capture `x` for them.
  if (x.dims().is_static()) {
    const int64_t rank = x.rank();
    const auto bound = [&](int64_t axis) {
      return static_cast<size_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
    };
    return ints(x.dims().slice(bound(start), std::max(bound(start), bound(end))).dims());
  }
  if (start == 0 && end == kMaxRank) return op("Shape", x);
  return op("Shape", {x}, {{"start", start}, {"end", end}});
}

Var size_of(Var x, int64_t axis) { return shape_of(x, axis, axis == -1 ? int64_t{kMaxRank} : axis + 1); }

Var rank_of(Var x) { return shape_of(shape_of(x)); }

Var count_of(Var x) { return op("Size", x); }

Var concat(std::initializer_list<Var> parts, int64_t axis) { return op("Concat", parts, {{"axis", axis}}); }

Var reshape(Var x, Var shape) { return op("Reshape", {x, shape}, {{"allowzero", 1}}); }

Var transpose(Var x, std::span<const int64_t> permutation) {
  return std::is_sorted(permutation.begin(), permutation.end()) ? x : op("Transpose", {x}, {{"perm", permutation}});
}

Var reduce_sum(Var x, Var axes, bool keep_dims) {
  if (axes && axes.dims().product() == 0 && axes.dims().is_static()) return x;
  return op("ReduceSum", {x, axes}, {{"keepdims", keep_dims ? 1 : 0}, {"noop_with_empty_axes", axes ? 1 : 0}});
}

bool same_shape(Var a, Var b) { return a == b || shapes_equal(a.dims(), b.dims()); }

Var reshape_like(Var x, Var like) { return same_shape(x, like) ? x : reshape(x, shape_of(like)); }

Var expand_like(Var x, Var like) { return same_shape(x, like) ? x : op("Expand", x, shape_of(like)); }

Var zeros_like(Var like) { return expand_like(scalar(like, 0), like); }

Vars scan(std::span<const Var> states, std::span<const Var> sequences, bool reverse,
          FunctionRef<Vars(std::span<const Var>)> body) {
  Attributes settings;
  if (reverse) {
    settings.set_ints("scan_input_directions", std::vector<int64_t>(sequences.size(), 1));
    settings.set_ints("scan_output_directions", {1});
  }
  return scan_with(states, sequences, std::move(settings), body);
}

}  // namespace weft::expr
