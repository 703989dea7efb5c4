#include <algorithm>

#include "passes/graph_passes.h"
#include "passes/rewrite/pattern.h"

namespace weft {
namespace {

const ValueType& result_type(const Match& m) { return type_of(m.graph, m.root().output()); }

// A node that is certain to fail has no type, and must stay to do so.
bool bypass(Match& m) { return result_type(m).dtype == m.type("x").dtype && m.replace_with(m["x"]); }

bool bypass_if_same_shape(Match& m) { return shapes_equal(m.shape("x"), result_type(m).shape) && bypass(m); }

bool all_equal(const Tensor* tensor, int64_t value) {
  if (tensor == nullptr) return true;
  if (!is_in(tensor->dtype(), kIndexTypes)) return false;
  const std::vector<int64_t> values = tensor->to_ints();
  return std::all_of(values.begin(), values.end(), [&](int64_t element) { return element == value; });
}

// Whether `wide` holds every value of `narrow`.
bool is_lossless(DType narrow, DType wide) {
  if (narrow == DType::kBool) return is_in(wide, kNumberTypes);
  if (!is_in(narrow, kNumberTypes) || !is_in(wide, kNumberTypes) || width_of(wide) <= width_of(narrow)) return false;
  return is_in(narrow, kFloatTypes) ? is_in(wide, kFloatTypes) : is_in(wide, kSignedTypes);
}

// A saturating Cast changes the infinities of a tiny float even to its own type.
bool remove_cast(Match& m) { return is_in(m.type("x").dtype, kAllTypes & ~kTinyFloatTypes) && bypass(m); }

// A ratio of unknown size has yet to be checked.
bool remove_dropout(Match& m) {
  if (m.has("ratio") && !m.shape("ratio").is_static()) return false;
  return m.scalar("training", m.has("training") ? 1 : 0) == 0 && bypass(m);
}

bool remove_transpose(Match& m) {
  const Shape permutation = permutation_of(m.graph, m.root());
  return permutation.has_rank() && m.shape("x").has_rank() && std::is_sorted(permutation.begin(), permutation.end()) &&
         bypass(m);
}

bool merge_transposes(Match& m) {
  const Shape first = permutation_of(m.graph, m.node("inner"));
  Shape both = permutation_of(m.graph, m.root());
  if (!first.has_rank() || !both.has_rank() || first.rank() != both.rank()) return false;
  for (Dim& axis : both) axis = first[static_cast<size_t>(axis)];
  if (std::is_sorted(both.begin(), both.end())) return m.replace_with(m["x"]);
  return m.replace("Transpose", {m["x"]}, Attributes().set_ints("perm", both.dims()));
}

bool merge_reshapes(Match& m) {
  const Shape& inner = m.shape("inner");
  const Tensor& target = *m.constant("target");
  if (!result_type(m).shape.has_rank() || target.dtype() != DType::kInt64) return false;
  // A 0 copies a dimension of the value that is about to go.
  for (size_t i = 0; i < target.count(); ++i) {
    const auto axis = static_cast<int64_t>(i);
    if (target.int_at(i) == 0 && !dims_equal(inner.dim(axis), m.shape("x").dim(axis))) return false;
  }
  return m.replace("Reshape", {m["x"], m["target"]}, m.root().attributes);
}

// Before opset 13 Softmax worked on its input as a matrix, and it is upgraded to say so.
bool unflatten_softmax(Match& m) {
  const Shape& shape = m.shape("x");
  const Shape& matrix = m.shape("matrix");
  const Node& softmax = m.node("softmax");
  const int64_t axis = int_attribute(softmax, "axis");
  return matrix.rank() == 2 && (axis == -1 || axis == 1) && dims_equal(matrix[1], shape.dim(-1)) &&
         shapes_equal(shape, result_type(m).shape) && m.replace(softmax.op, {m["x"]});
}

constexpr PatternPart kParts[] = {{"reshape", "Reshape/Flatten/Squeeze/Unsqueeze"}};

constexpr Fusion kNoOps[] = {
    {"Identity(x)", [](Match& m) { return m.replace_with(m["x"]); }},
    {"Dropout(x, ratio?, #training?)", remove_dropout},
    {"Cast(x)", remove_cast},
    {"Cast(wide=Cast!(x))", [](Match& m) { return is_lossless(m.type("x").dtype, m.type("wide").dtype) && bypass(m); }},
    {"@reshape(x, ...)", bypass_if_same_shape},
    {"Expand/Tile(x, #target)", bypass_if_same_shape},
    {"@reshape(@reshape!(x, ...), ...)", bypass_if_same_shape},
    {"Reshape(inner=@reshape(@reshape?(x, ...), ...), #target)", merge_reshapes},
    {"Reshape(softmax=Softmax/LogSoftmax/Hardmax(matrix=@reshape(x, ...)), _)", unflatten_softmax},
    {"Slice(x, _, _, _, #steps?)",
     [](Match& m) { return all_equal(m.constant("steps"), 1) && bypass_if_same_shape(m); }},
    {"Pad(x, #pads, ...)", [](Match& m) { return all_equal(m.constant("pads"), 0) && bypass_if_same_shape(m); }},
    {"Concat/Sum(x)", bypass_if_same_shape},
    {"Transpose(inner=Transpose!(x))", merge_transposes},
    {"Transpose(x)", remove_transpose},
    {"Mul/Div/Pow(x, $one)", [](Match& m) { return m.scalar("one") == 1 && bypass(m); }},
    // Not for floats, where -0 + 0 is +0.
    {"Add/Sub(x, 0)", [](Match& m) { return is_in(m.type("x").dtype, kIntegerTypes) && bypass(m); }},
};

}  // namespace

void remove_no_ops(Graph& graph) { fuse(graph, kNoOps, kParts); }

}  // namespace weft
