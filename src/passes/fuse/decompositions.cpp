#include <algorithm>
#include <cmath>

#include "passes/graph_passes.h"
#include "passes/rewrite/pattern.h"

// Finds operators that exporters spell out in simpler ones.
namespace weft {
namespace {

// The constants are matched only as nearly as float32 holds them, so float64 is left as it is written.
bool is_single_or_half(const Match& m) {
  const DType dtype = m.type("x").dtype;
  return is_in(dtype, kHalfTypes | types(DType::kFloat32)) && type_of(m.graph, m.root().output()).dtype == dtype;
}

bool to_unary(Match& m, const char* op, const Attributes& attributes = {}) {
  return is_single_or_half(m) && m.replace(op, {m["x"]}, attributes);
}

// The axes of a reduction that keeps its dimensions, counted from the end if the rank is known, and sorted. Empty for
// any other reduction.
Shape reduced_axes(const Match& m, const char* name) {
  const Node& reduction = m.node(name);
  const Tensor* given = m.graph.constant(reduction.input(1));
  if (given == nullptr || given->count() > kMaxRank || int_attribute(reduction, "keepdims") == 0) return {};
  const Shape& shape = m.shape("x");
  Shape axes;
  for (Dim axis : given->to_ints()) {
    if (axis >= 0) axis -= static_cast<Dim>(shape.rank());
    axes.insert(static_cast<size_t>(std::lower_bound(axes.begin(), axes.end(), axis) - axes.begin()), axis);
  }
  return axes;
}

bool to_softmax(Match& m) {
  const Shape axes = reduced_axes(m, "max");
  return axes.rank() == 1 && axes == reduced_axes(m, "sum") &&
         to_unary(m, "Softmax", Attributes().set_int("axis", axes[0]));
}

bool to_hard_swish(Match& m) {
  const Node& gate = m.node("gate");
  return std::abs(float_attribute(gate, "alpha") * 6 - 1) < 1e-6F && float_attribute(gate, "beta") == 0.5F &&
         to_unary(m, "HardSwish");
}

bool to_normalization(Match& m) {
  const bool centred = m.has("mean");
  if (!is_single_or_half(m) || (!centred && m.has("bias"))) return false;
  const Shape axes = reduced_axes(m, "variance");
  if (axes.rank() == 0 || (centred && axes != reduced_axes(m, "mean"))) return false;
  // Only the last axes can be normalised.
  const auto first = -static_cast<Dim>(axes.rank());
  Shape normalized;
  for (Dim axis = first; axis < 0; ++axis) {
    if (axes[normalized.rank()] != axis) return false;
    normalized.push_back(m.shape("x").dim(axis));
  }
  for (const char* name : {"scale", "bias"}) {
    if (!m.has(name)) continue;
    Shape shape = m.shape(name);
    if (shape.rank() > std::max(m.shape("x").rank(), axes.rank())) return false;
    while (shape.rank() > axes.rank() && shape[0] == 1) shape.erase(0);
    if (!shapes_equal(shape, normalized)) return false;
  }

  ValueId scale = m["scale"];
  if (scale == kNoId) {
    constexpr Dim kMaxOnes = 1 << 16;
    const DType dtype = m.type("x").dtype;
    const bool is_small = normalized.rank() == 1 && is_known(normalized[0]) && normalized[0] <= kMaxOnes;
    const Tensor zeros = Tensor::zeros(dtype, {is_small ? normalized[0] : 1});
    scale = m.graph.add_constant(evaluate("Add", {zeros, Tensor::scalar(dtype, 1)}));
  }
  return m.replace(centred ? "LayerNormalization" : "RMSNormalization", {m["x"], scale, m["bias"]},
                   Attributes().set_int("axis", first).set_float("epsilon", static_cast<float>(m.scalar("epsilon"))));
}

bool is_filled_with(const Tensor& tensor, double value) {
  for (size_t i = 0; i < tensor.count(); ++i) {
    if (tensor.real_at(i) != value) return false;
  }
  return true;
}

// PyTorch's form: an InstanceNormalization of [batch, groups, rest], and then a scale and a bias for each channel.
bool to_group_normalization(Match& m) {
  const Shape &x = m.shape("x"), &grouped = m.shape("grouped");
  if (!is_single_or_half(m) || x.rank() < 3 || grouped.rank() != 3 || !dims_equal(grouped[0], x[0])) return false;
  const Dim channels = x[1], groups = grouped[1];
  if (channels <= 0 || groups <= 0 || channels % groups != 0) return false;
  // Inference doubts sizes that may be 0, but with x's own shape as its target the Reshape restores it or fails.
  const Node* target = m.graph.producer(m["target"]);
  const bool is_own = target != nullptr && target->op == "Shape" && target->attributes.empty() &&
                      target->input(0) == m["x"] && !m.graph.value(m["target"]).kept;
  if (!is_own && !shapes_equal(x, m.shape("restored"))) return false;
  if (!is_filled_with(*m.constant("ones"), 1) || !is_filled_with(*m.constant("zeros"), 0)) return false;
  const auto first = 1 - static_cast<int64_t>(x.rank());
  for (const char* name : {"scale", "bias"}) {
    const Shape& shape = m.shape(name);
    if (shape.rank() + 1 < x.rank() || shape.rank() > x.rank() || shape.dim(first) != channels ||
        shape.product() != channels)
      return false;
  }
  const auto flat = [&](const char* name) { return m.graph.add_constant(m.constant(name)->view({channels})); };
  const Attributes attributes =
      Attributes().set_int("num_groups", groups).set_float("epsilon", float_attribute(m.node("norm"), "epsilon"));
  return m.replace("GroupNormalization", {m["x"], flat("scale"), flat("bias")}, attributes);
}

// [batch, groups, channels in each, ...] with its second and third axes exchanged.
bool to_shuffle(Match& m) {
  const Shape& x = m.shape("x");
  Shape split = m.shape("split");
  Shape order = permutation_of(m.graph, m.node("swap"));
  if (x.rank() < 3 || split.rank() != x.rank() + 1 || order.rank() != split.rank()) return false;
  std::swap(order[1], order[2]);
  const Dim groups = split[1];
  split[2] = mul_dims(groups, split[2]);
  split.erase(1);
  return groups > 0 && x[1] > 0 && std::is_sorted(order.begin(), order.end()) && shapes_equal(split, x) &&
         shapes_equal(x, type_of(m.graph, m.root().output()).shape) &&
         m.replace("weft.ShuffleChannels", {m["x"]}, Attributes().set_int("groups", groups));
}

bool to_gelu(Match& m) {
  return to_unary(m, "Gelu", m.has("erf") ? Attributes() : Attributes().set_string("approximate", "tanh"));
}

constexpr PatternPart kParts[] = {
    // 1 + erf(x / sqrt(2)), or 1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))
    {"gelu_gate", "Add(erf=Erf(Div(x, ~1.41421356) | Mul(x, ~0.70710678)) | Tanh(@tanh_argument), 1)"},
    {"tanh_argument", "Mul(~0.79788456, Add(x, @cubic_term)) | Mul(~0.79788456, x, Add(1, Mul(0.044715, x, x)))"},
    {"cubic_term", "Mul(0.044715, Pow(x, 3) | Mul(x, x, x)) | Mul(x, Mul(0.044715, x, x))"},
    // min(max(x + 3, 0), 6)
    {"shifted_relu6", "Clip(Add(x, 3), 0, 6)"},

    // x - mean(x)
    {"centred", "d=Sub(x, mean=ReduceMean(x, _))"},
    // centred / sqrt(mean(centred^2) + epsilon)
    {"variance", "Add(variance=ReduceMean(Pow(@centred, 2) | Mul(@centred, d), _), $epsilon)"},
    {"inverse_deviation", "Reciprocal(Sqrt(@variance)) | Div(1, Sqrt(@variance)) | Pow(@variance, -0.5)"},
    {"normalized", "Div(@centred, Sqrt(@variance)) | Mul(@centred, @inverse_deviation)"},

    // The same without the centring: x / sqrt(mean(x^2) + epsilon)
    {"mean_square", "Add(variance=ReduceMean(Pow(x, 2) | Mul(x, x), _), $epsilon)"},
    {"inverse_rms", "Reciprocal(Sqrt(@mean_square)) | Div(1, Sqrt(@mean_square)) | Pow(@mean_square, -0.5)"},
    {"rms_normalized", "Div(x, Sqrt(@mean_square)) | Mul(x, @inverse_rms)"},
};

constexpr Fusion kDecompositions[] = {
    {"Mul(x, @gelu_gate, 0.5) | Div(Mul(x, @gelu_gate), 2) | Mul(x, Div(@gelu_gate, 2))", to_gelu},
    {"Add?(Mul?(@normalized, scale), bias)", to_normalization},
    // TensorFlow's form: x * gain + (bias - mean * gain).
    {"Add(Mul(x, gain=Mul(@inverse_deviation, scale)), Sub(bias, Mul(mean, gain)))", to_normalization},
    {"Mul?(@rms_normalized, scale)", to_normalization},
    {"Add(Mul(restored=Reshape(norm=InstanceNormalization(grouped=Reshape(x, _), #ones, #zeros), target), #scale), "
     "#bias)",
     to_group_normalization},
    {"Reshape(swap=Transpose(split=Reshape(x, _)), _)", to_shuffle},
    {"Mul(x, Sigmoid(x | Mul(x, $alpha)))",
     [](Match& m) {
       return to_unary(m, "Swish", Attributes().set_float("alpha", static_cast<float>(m.scalar("alpha", 1))));
     }},
    {"Mul(x, gate=HardSigmoid(x))", to_hard_swish},
    {"Div(Mul(x, @shifted_relu6), 6) | Mul(x, Div(@shifted_relu6, 6)) | Mul(x, @shifted_relu6, ~0.16666667)",
     [](Match& m) { return to_unary(m, "HardSwish"); }},
    {"Div(@shifted_relu6, 6) | Mul(@shifted_relu6, ~0.16666667)",
     [](Match& m) { return to_unary(m, "HardSigmoid", Attributes().set_float("alpha", 1.0F / 6)); }},
    {"Div(e=Exp(Sub(x, max=ReduceMax(x, _))), sum=ReduceSum(e, _))", to_softmax},
};

}  // namespace

void fuse_decompositions(Graph& graph) { fuse(graph, kDecompositions, kParts, FusionOrder::kConsumersFirst); }

}  // namespace weft
