#include "passes/fuse/gradients.h"

#include <algorithm>

#include "passes/graph_passes.h"
#include "passes/rewrite/pattern.h"

namespace weft {
namespace {

bool is_zero_bits(const Tensor* tensor) {
  return tensor != nullptr && std::all_of(tensor->data(), tensor->data() + tensor->bytes(),
                                          [](std::byte byte) { return byte == std::byte{0}; });
}

bool fuse_relu_gradient(Match& m) {
  return m.type("x").dtype == DType::kFloat32 && m.type("dy").dtype == DType::kFloat32 &&
         m.constant("zero")->rank() == 0 && is_zero_bits(m.constant("zero")) &&
         m.replace("weft.WherePositive", {m["x"], m["dy"]});
}

// The gradients are added into zeros at the positions of the maxima. The Slice drops a spare last element, which takes
// those of the windows that meet only padding.
bool fuse_max_pool_gradient(Match& m) {
  const Node pool = m.node("positions");
  const Shape& pooled = m.shape("positions");
  if (m.type("x").dtype != DType::kFloat32 || m.type("dy").dtype != DType::kFloat32 || pooled.rank() > 4 ||
      pool.attributes.get_int("storage_order", 0) != 0 || m.shape("sums").rank() != 1 ||
      m.node("sums").attributes.get_string("reduction", "") != "add" || !is_zero_bits(m.constant("zeros")) ||
      !shapes_equal(type_of(m.graph, m.root().output()).shape, m.shape("x"))) {
    return false;
  }
  ValueId dy = m["dy"];
  if (!shapes_equal(m.shape("dy"), pooled)) {
    if (!pooled.is_static() || m.shape("dy").product() != pooled.product()) return false;
    dy = emit_typed(m.graph, "Reshape", {dy, add_ints(m.graph, pooled.dims())}, Attributes().set_int("allowzero", 1));
  }
  return m.replace("weft.MaxPoolGradient", {m["x"], dy}, pool.attributes);
}

// A group for each channel, in which the batch plays the channels. As products these would have one column each.
bool fuse_depthwise_gradient(Match& m) {
  const Node conv = m.root();
  const Shape &x = m.shape("x"), &stacked = m.shape("stacked");
  const Dim channels = int_attribute(conv, "group");
  const Shape swap = {1, 0, 2, 3};
  if (m.type("x").dtype != DType::kFloat32 || permutation_of(m.graph, m.node("planes")) != swap ||
      permutation_of(m.graph, m.node("filters")) != swap || x.dim(1) != channels || m.shape("dy").dim(1) != channels ||
      stacked.dim(0) != 1 || !dims_equal(stacked.dim(2), x.dim(2)) || !dims_equal(stacked.dim(3), x.dim(3))) {
    return false;
  }
  const auto transposed = [&](ValueId value, std::initializer_list<int64_t> order) {
    return emit_typed(m.graph, "Transpose", {value}, Attributes().set_ints("perm", order));
  };
  const ValueId taps =
      emit_typed(m.graph, "weft.DepthwiseGradient",
                 {transposed(m["x"], {0, 2, 3, 1}), transposed(m["dy"], {0, 2, 3, 1})}, conv.attributes);
  const int64_t first_axis = 0;
  return m.replace("Unsqueeze", {transposed(taps, {2, 0, 1}), add_ints(m.graph, {&first_axis, 1})});
}

constexpr Fusion kFusions[] = {
    {"Where(Greater!(x, 0), dy, #zero)", fuse_relu_gradient},
    {"Reshape(Slice(sums=ScatterElements(Expand!(#zeros, _)|#zeros, Reshape!(positions=MaxPool:1!(x), _), "
     "Reshape?(dy, _)), 0, _, _), _)",
     fuse_max_pool_gradient},
    {"Conv(stacked=Reshape(planes=Transpose!(x), _), filters=Transpose!(dy))", fuse_depthwise_gradient},
};

}  // namespace

void fuse_gradients(Graph& graph) {
  // A MaxPool is much faster once it has lost its second output.
  if (fuse(graph, kFusions)) remove_dead_code(graph);
}

}  // namespace weft
