#include "passes/fuse/epilogues.h"

#include "ops/fused_activation.h"
#include "passes/fuse/activations.h"
#include "passes/rewrite/pattern.h"

namespace weft {
namespace {

bool is_float32(const Match& m) { return type_of(m.graph, m.root().output()).dtype == DType::kFloat32; }

// It has one element for each column of the product, and adding it changes no shape.
bool is_bias(const Shape& bias, const Shape& product) {
  return bias.is_static() && bias.rank() >= 1 && bias.rank() <= std::max<size_t>(product.rank(), 1) &&
         bias.product() == bias.dim(-1) && dims_equal(bias.dim(-1), product.dim(-1));
}

bool adopt_matmul(Match& m) { return is_float32(m) && m.replace("weft.MatMul", {m["a"], m["b"]}); }

bool adopt_transposed_matmul(Match& m) {
  const Shape order = permutation_of(m.graph, m.node("t"));
  const size_t rank = order.rank();
  if (!is_float32(m) || rank < 2) return false;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (order[axis] != static_cast<Dim>(axis + 2 < rank ? axis : 2 * rank - 3 - axis)) return false;
  }
  return m.replace("weft.MatMul", {m["a"], m["b"]}, Attributes().set_int("transB", 1));
}

bool adopt_gemm(Match& m) {
  const Node& gemm = m.root();
  if (!is_float32(m) || m.shape("a").rank() != 2 || m.shape("b").rank() != 2 || int_attribute(gemm, "transA") != 0 ||
      float_attribute(gemm, "alpha") != 1) {
    return false;
  }
  if (m.has("c") &&
      (float_attribute(gemm, "beta") != 1 || !is_bias(m.shape("c"), type_of(m.graph, gemm.output()).shape)))
    return false;
  return m.replace("weft.MatMul", {m["a"], m["b"], m["c"]},
                   Attributes().set_int("transB", int_attribute(gemm, "transB")));
}

bool adopt_convolution(Match& m) {
  if (!is_float32(m) || m.shape("w").rank() < 3) return false;
  const Node conv = m.root();
  return m.replace("weft." + conv.op, conv.inputs, conv.attributes);
}

bool absorb_addend(Match& m) {
  const Node node = m.node("p");
  if (node.attributes.has("activation") || m["x"] == m["p"]) return false;
  const Shape& product = m.shape("p");
  const Shape& addend = m.shape("x");
  if (node.op == "weft.MatMul" && !m.has("bias") && m.shape("b").rank() >= 2 && is_bias(addend, product)) {
    return m.replace(node.op, {m["a"], m["b"], m["x"]}, node.attributes);
  }
  // Shapes that only may differ are left to the operator, which broadcasts if they do.
  if (!product.has_rank() || !addend.has_rank() || shapes_conflict(product, addend)) return false;
  return m.replace(node.op, {m["a"], m["b"], m["bias"], m["x"]}, node.attributes);
}

bool absorb_activation(Match& m) {
  Node node = m.node("p");
  const std::optional<kernels::Activation> activation = as_activation(m.graph, m.root());
  if (!activation || m.root().input(0) != m["p"] || node.attributes.has("activation")) return false;
  set_fused_activation(node.attributes, *activation);
  return m.replace(node.op, node.inputs, node.attributes);
}

bool absorb_gathering(Match& m) {
  const Node node = m.node("p");
  const auto last_axis = static_cast<int64_t>(m.shape("p").rank()) - 1;
  const int64_t axis = int_attribute(m.root(), "axis");
  if (node.attributes.has("activation") || m.shape("a").rank() < 2 || m.shape("b").rank() < 2 ||
      (axis != -1 && axis != last_axis)) {
    return false;
  }
  return m.replace("weft.GatheredMatMul", {m["a"], m["b"], m["indices"]}, node.attributes);
}

constexpr Fusion kFusions[] = {
    {"MatMul(a, t=Transpose(b))", adopt_transposed_matmul},
    {"MatMul(a, b)", adopt_matmul},
    {"Gemm(a, b, c?)", adopt_gemm},
    {"Conv/ConvTranspose(_, w, ...)", adopt_convolution},
    {"Add(p=weft.MatMul/weft.Conv/weft.ConvTranspose(a, b, bias?), x)", absorb_addend},
    {"*(p=weft.MatMul/weft.Conv/weft.ConvTranspose(_, ...), ...)", absorb_activation},
    {"GatherElements(p=weft.MatMul(a, b), indices)", absorb_gathering},
};

}  // namespace

void fuse_epilogues(Graph& graph) { fuse(graph, kFusions); }

}  // namespace weft
