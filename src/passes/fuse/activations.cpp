#include "passes/fuse/activations.h"

#include <limits>

#include "ops/elementwise/elementwise.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

using kernels::Activation;
using Kind = Activation::Kind;

std::optional<Activation> as_clamp(const Graph& graph, const Node& clip) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::optional<double> low = clip.input(1) == kNoId ? -kInfinity : scalar_of(graph, clip.input(1));
  const std::optional<double> high = clip.input(2) == kNoId ? kInfinity : scalar_of(graph, clip.input(2));
  // Crossed bounds and NaN have rules of their own.
  if (!low || !high || !(*low <= *high)) return std::nullopt;
  return Activation{Kind::kClamp, static_cast<float>(*low), static_cast<float>(*high)};
}

}  // namespace

std::optional<Activation> as_activation(const Graph& graph, const Node& node) {
  if (node.op == "Clip") return as_clamp(graph, node);
  if (node.input(1) != kNoId) return std::nullopt;
  if (node.op == "Gelu") {
    const std::string_view approximate = node.attributes.get_string("approximate", "none");
    if (approximate == "none") return Activation{Kind::kGelu};
    if (approximate == "tanh") return Activation{Kind::kGeluTanh};
  }
  if (node.op == "com.microsoft.FastGelu") return Activation{Kind::kGeluTanh};
  const std::optional<kernels::Unary> kernel = unary_kernel(node.op, node.attributes);
  if (!kernel || kernel->kind != kernels::Unary::Kind::kActivation) return std::nullopt;
  return kernel->activation;
}

}  // namespace weft
