#include "ops/recurrent/gate_function.h"

#include <algorithm>
#include <cmath>

#include "kernels/elementwise/activation.h"

namespace weft {
namespace {

using Kind = GateFunction::Kind;
using Kernel = kernels::Activation::Kind;

struct Definition {
  std::string_view name;  // In lower case.
  Kernel kernel;          // kNone if there is no SIMD loop for it.
  uint8_t parameters = 0;
  float alpha = 0, beta = 0;
};

// In the order of GateFunction::Kind.
constexpr Definition kDefinitions[] = {
    {"relu", Kernel::kClamp, 0, 0, INFINITY},
    {"tanh", Kernel::kTanh},
    {"sigmoid", Kernel::kSigmoid},
    {"affine", Kernel::kNone, 2, 1, 0},
    {"leakyrelu", Kernel::kLeakyRelu, 1, 0.01F},
    {"thresholdedrelu", Kernel::kNone, 1, 1},
    {"scaledtanh", Kernel::kNone, 2, 1, 1},
    {"hardsigmoid", Kernel::kHardSigmoid, 2, 0.2F, 0.5F},
    {"elu", Kernel::kNone, 1, 1},
    {"softsign", Kernel::kNone},
    {"softplus", Kernel::kNone},
};

Kind kind_named(std::string_view name) {
  const auto same_letter = [](char given, char lower) { return (given | 0x20) == lower; };
  for (const Definition& definition : kDefinitions) {
    if (std::equal(name.begin(), name.end(), definition.name.begin(), definition.name.end(), same_letter)) {
      return static_cast<Kind>(&definition - kDefinitions);
    }
  }
  fail(ErrorCode::kUnsupported, "there is no activation \"{}\"", name);
}

double evaluate(const GateFunction& f, double unclipped, double clip) {
  const double x = std::clamp(unclipped, -clip, clip);
  switch (f.kind) {
    case Kind::kRelu: return x < 0 ? 0 : x;
    case Kind::kTanh: return std::tanh(x);
    case Kind::kSigmoid: return 1 / (1 + std::exp(-x));
    case Kind::kAffine: return f.alpha * x + f.beta;
    case Kind::kLeakyRelu: return x < 0 ? f.alpha * x : x;
    case Kind::kThresholdedRelu: return x < f.alpha ? 0 : x;
    case Kind::kScaledTanh: return f.alpha * std::tanh(f.beta * x);
    case Kind::kHardSigmoid: return std::clamp(f.alpha * x + f.beta, 0.0, 1.0);
    case Kind::kElu: return x < 0 ? f.alpha * std::expm1(x) : x;
    case Kind::kSoftsign: return x / (1 + std::abs(x));
    case Kind::kSoftplus: break;
  }
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

}  // namespace

void GateFunction::apply(const float* x, float* y, size_t count, float clip) const {
  const Kernel kernel = kDefinitions[static_cast<size_t>(kind)].kernel;
  if (kernel == Kernel::kNone) {
    for (size_t i = 0; i < count; ++i) y[i] = static_cast<float>(evaluate(*this, x[i], clip));
    return;
  }
  if (!std::isinf(clip)) {
    kernels::activate({Kernel::kClamp, -clip, clip}, x, y, count);
    x = y;
  }
  kernels::activate({kernel, alpha, beta}, x, y, count);
}

void GateFunction::apply(const double* x, double* y, size_t count, float clip) const {
  for (size_t i = 0; i < count; ++i) y[i] = evaluate(*this, x[i], clip);
}

std::vector<GateFunction> read_gate_functions(const OpContext& ctx, size_t directions) {
  static constexpr Kind kDefaults[] = {Kind::kSigmoid, Kind::kTanh, Kind::kTanh};
  const std::string_view op = ctx.op().name;
  const auto defaults = op == "RNN" ? std::span(kDefaults).last(1) : std::span(kDefaults).first(op == "GRU" ? 2 : 3);
  const auto names = ctx.attr_strings("activations");
  const size_t count = defaults.size() * directions;
  // RNN's documented default lists both directions, and exporters write it out for one.
  if (!names.empty() && names.size() != count && names.size() != 2 * defaults.size()) {
    reject("expected {} activations, got {}", count, names.size());
  }
  std::span<const float> alphas = ctx.attr_floats("activation_alpha"), betas = ctx.attr_floats("activation_beta");
  // Only a function that has a parameter uses up a value.
  const auto take = [](std::span<const float>& values, bool wanted, float fallback) {
    if (!wanted || values.empty()) return fallback;
    return std::exchange(values, values.subspan(1)).front();
  };
  std::vector<GateFunction> functions(count);
  for (size_t i = 0; i < count; ++i) {
    const Kind kind = names.empty() ? defaults[i % defaults.size()] : kind_named(names[i]);
    const Definition& definition = kDefinitions[static_cast<size_t>(kind)];
    functions[i] = {kind, take(alphas, definition.parameters > 0, definition.alpha),
                    take(betas, definition.parameters > 1, definition.beta)};
  }
  return functions;
}

}  // namespace weft
