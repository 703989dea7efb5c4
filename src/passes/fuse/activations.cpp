#include "passes/fuse/activations.h"

#include <limits>

#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

using kernels::Activation;
using Kind = Activation::Kind;

struct Row {
  const char* op;
  Activation defaults;  // The attributes alpha and beta override these.
};

constexpr Row kRows[] = {
    {"Relu", Activation::relu()},
    {"LeakyRelu", {Kind::kLeakyRelu, 0.01F}},
    {"Sigmoid", {Kind::kSigmoid}},
    {"Tanh", {Kind::kTanh}},
    {"HardSigmoid", {Kind::kHardSigmoid, 0.2F, 0.5F}},
    {"HardSwish", {Kind::kHardSwish, 1.0F / 6, 0.5F}},
    {"Swish", {Kind::kSwish, 1}},
    {"com.microsoft.QuickGelu", {Kind::kSwish, 1.702F}},
    {"com.microsoft.Gelu", {Kind::kGelu}},
    {"com.microsoft.FastGelu", {Kind::kGeluTanh}},
};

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
  for (const auto& [op, defaults] : kRows) {
    if (node.op != op) continue;
    return Activation{defaults.kind, node.attributes.get_float("alpha", defaults.alpha),
                      node.attributes.get_float("beta", defaults.beta)};
  }
  return std::nullopt;
}

}  // namespace weft
