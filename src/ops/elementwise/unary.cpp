#include <cmath>
#include <limits>
#include <numbers>

#include "core/parallel.h"
#include "kernels/elementwise/binary.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expr/idioms.h"
#include "ops/invoke.h"

namespace weft {
namespace {

using namespace expr;

using Kernel = kernels::Unary::Kind;
using Fused = kernels::Activation::Kind;

// Two attributes, or constants, in the order that the row gives them.
struct Parameters {
  double alpha, beta;
};

using Real = double(double x, const Parameters& parameters);
using Integer = uint64_t(uint64_t bits, bool negative);

template <double F(double)>
double plain(double x, const Parameters&) {
  return F(x);
}

// NaN stays NaN, and crossed bounds give the upper one.
double clamp(double x, double low, double high) {
  if (x < low) x = low;
  return x > high ? high : x;
}

double negate(double x) { return -x; }
double reciprocal(double x) { return 1 / x; }
double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
// The C library gives a number for some negative arguments.
double arc_cosh(double x) { return x < 1 ? std::numeric_limits<double>::quiet_NaN() : std::acosh(x); }
double relu(double x) { return x < 0 ? 0 : x; }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return relu(x) + std::log1p(std::exp(-std::fabs(x))); }
double softsign(double x) { return x / (1 + std::fabs(x)); }
double mish(double x) { return x * std::tanh(softplus(x)); }
double gelu(double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }
double gelu_tanh(double x) { return x * sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x)); }
double hard_swish(double x) { return x * clamp(x / 6 + 0.5, 0, 1); }

double hard_sigmoid(double x, const Parameters& p) { return clamp(p.alpha * x + p.beta, 0, 1); }
double leaky_relu(double x, const Parameters& p) { return x < 0 ? p.alpha * x : x; }
double thresholded_relu(double x, const Parameters& p) { return x > p.alpha ? x : 0; }
double swish(double x, const Parameters& p) { return x * sigmoid(p.alpha * x); }
double elu(double x, const Parameters& p) { return p.beta * (x < 0 ? p.alpha * std::expm1(x) : x); }
double celu(double x, const Parameters& p) { return x < 0 ? p.alpha * std::expm1(x / p.alpha) : x; }
double shrink(double x, const Parameters& p) { return x < -p.alpha ? x + p.beta : x > p.alpha ? x - p.beta : 0; }

uint64_t abs_integer(uint64_t bits, bool negative) { return negative ? 0 - bits : bits; }
uint64_t negate_integer(uint64_t bits, bool) { return 0 - bits; }
uint64_t sign_integer(uint64_t bits, bool negative) { return negative ? ~uint64_t{0} : bits != 0 ? 1 : 0; }
uint64_t relu_integer(uint64_t bits, bool negative) { return negative ? 0 : bits; }
uint64_t invert_integer(uint64_t bits, bool) { return ~bits; }

// Whatever has neither a kernel nor an integer form is computed in float64.
struct Row {
  const char* name;
  Real* real = nullptr;
  Kernel kernel = Kernel::kActivation;
  Fused fused = Fused::kNone;
  const char* attributes = "";
  const char* alpha_name = nullptr;
  const char* beta_name = nullptr;
  float alpha = 0, beta = 1;  // Where no attribute gives them.
  TypeSet types = kFloatTypes;
  Integer* integer = nullptr;
  uint16_t traits = kElementwise;
};

constexpr Row kRows[] = {
    {.name = "Abs", .real = plain<std::fabs>, .kernel = Kernel::kAbs, .types = kNumberTypes, .integer = abs_integer},
    {.name = "Neg",
     .real = plain<negate>,
     .kernel = Kernel::kNegate,
     .types = kFloatTypes | kSignedTypes,
     .integer = negate_integer},
    {.name = "Sign",
     .real = plain<sign>,
     .types = kNumberTypes,
     .integer = sign_integer,
     .traits = kElementwise | kStepwise},
    {.name = "BitwiseNot", .types = kIntegerTypes, .integer = invert_integer},
    {.name = "Floor", .real = plain<std::floor>, .kernel = Kernel::kFloor, .traits = kElementwise | kStepwise},
    {.name = "Ceil", .real = plain<std::ceil>, .kernel = Kernel::kCeil, .traits = kElementwise | kStepwise},
    {.name = "Round", .real = plain<std::rint>, .kernel = Kernel::kRound, .traits = kElementwise | kStepwise},
    {"Sqrt", plain<std::sqrt>, Kernel::kSqrt},
    {"Reciprocal", plain<reciprocal>, Kernel::kReciprocal},
    {"Exp", plain<std::exp>, Kernel::kExp},
    {"Log", plain<std::log>, Kernel::kLog},
    // Older opsets allow integers.
    {.name = "Erf", .real = plain<std::erf>, .kernel = Kernel::kErf, .types = kNumberTypes},
    {"Sin", plain<std::sin>, Kernel::kSin},
    {"Cos", plain<std::cos>, Kernel::kCos},
    {"Tan", plain<std::tan>},
    {"Asin", plain<std::asin>},
    {"Acos", plain<std::acos>},
    {"Atan", plain<std::atan>},
    {"Sinh", plain<std::sinh>},
    {"Cosh", plain<std::cosh>},
    {"Asinh", plain<std::asinh>},
    {"Acosh", plain<arc_cosh>},
    {"Atanh", plain<std::atanh>},
    {.name = "Tanh", .real = plain<std::tanh>, .fused = Fused::kTanh},
    {.name = "Sigmoid", .real = plain<sigmoid>, .fused = Fused::kSigmoid},
    {"Softplus", plain<softplus>, Kernel::kSoftplus},
    {"Softsign", plain<softsign>, Kernel::kSoftsign},
    {"Mish", plain<mish>, Kernel::kMish},
    {.name = "Relu",
     .real = plain<relu>,
     .fused = Fused::kClamp,
     .beta = std::numeric_limits<float>::infinity(),
     .types = kFloatTypes | kSignedTypes,
     .integer = relu_integer},
    {"LeakyRelu", leaky_relu, {}, Fused::kLeakyRelu, "alpha=0.01", "alpha"},
    {"ThresholdedRelu", thresholded_relu, {}, {}, "alpha=1.0", "alpha"},
    {"Elu", elu, Kernel::kElu, {}, "alpha=1.0", "alpha"},
    {"Selu", elu, Kernel::kElu, {}, "alpha=1.6732632 gamma=1.050701", "alpha", "gamma"},
    {"Celu", celu, Kernel::kCelu, {}, "alpha=1.0", "alpha"},
    {"HardSigmoid", hard_sigmoid, {}, Fused::kHardSigmoid, "alpha=0.2 beta=0.5", "alpha", "beta"},
    {.name = "HardSwish", .real = plain<hard_swish>, .fused = Fused::kHardSwish, .alpha = 1.0f / 6, .beta = 0.5f},
    {"Swish", swish, {}, Fused::kSwish, "alpha=1.0", "alpha"},
    {"com.microsoft.QuickGelu", swish, {}, Fused::kSwish, "alpha=1.702", "alpha"},
    {"Shrink", shrink, {}, {}, "lambd=0.5 bias=0.0", "lambd", "bias", 0, 0, kNumberTypes},
    {.name = "com.microsoft.Gelu", .real = plain<gelu>, .fused = Fused::kGelu},
};

// These two are chosen by the operators further down.
constexpr Row kExactGelu = {.name = "Gelu", .real = plain<gelu>, .fused = Fused::kGelu};
constexpr Row kTanhGelu = {.name = "Gelu", .real = plain<gelu_tanh>, .fused = Fused::kGeluTanh};

std::optional<kernels::Unary> kernel_of(const Row& row, const Parameters& p) {
  if (row.kernel == Kernel::kActivation && row.fused == Fused::kNone) return std::nullopt;
  return kernels::Unary{row.kernel, {row.fused, static_cast<float>(p.alpha), static_cast<float>(p.beta)}};
}

Parameters parameters_of(const Row& row, const OpContext& ctx) {
  return {row.alpha_name != nullptr ? ctx.attr_float(row.alpha_name) : row.alpha,
          row.beta_name != nullptr ? ctx.attr_float(row.beta_name) : row.beta};
}

void map_integers(Integer* function, const Tensor& x, Tensor& y) {
  const bool is_signed = x.dtype() == DType::kInt64;
  const uint64_t* source = x.data<uint64_t>();
  uint64_t* target = y.data<uint64_t>();
  for (size_t i = 0, n = x.count(); i < n; ++i) target[i] = function(source[i], is_signed && source[i] >> 63 != 0);
}

void map_reals(Real* function, const Parameters& parameters, const Tensor& x, Tensor& y) {
  parallel_for(x.count(), 40, [&](size_t begin, size_t end) {
    if (x.dtype() == DType::kFloat32) {
      const float* source = x.data<float>();
      float* target = y.data<float>();
      for (size_t i = begin; i < end; ++i) target[i] = static_cast<float>(function(source[i], parameters));
    } else {
      for (size_t i = begin; i < end; ++i) y.data<double>()[i] = function(x.data<double>()[i], parameters);
    }
  });
}

void run_row(const Row& row, RunContext& ctx, const Tensor& x) {
  const Parameters parameters = parameters_of(row, ctx);
  const std::optional<kernels::Unary> kernel = kernel_of(row, parameters);
  if (x.dtype() == DType::kFloat32 && kernel) return map_floats(*kernel, x, ctx.output(0));
  if (is_in(x.dtype(), kFloatTypes)) return map_reals(row.real, parameters, x, ctx.output(0));
  if (row.integer != nullptr) return map_integers(row.integer, x, ctx.output(0));
  Tensor reals = convert_fast(x, DType::kFloat64);
  map_reals(row.real, parameters, reals, reals);
  ctx.set_output(0, convert_fast(reals, x.dtype()));
}

const Row& row_of(const OpContext& ctx);

void infer_unary(InferContext& ctx) {
  ctx.require_type(0, row_of(ctx).types);
  ctx.set_output(0, ctx.dtype(0), ctx.shape(0));
}

void run_unary(RunContext& ctx) { run_row(row_of(ctx), ctx, ctx.input(0)); }

constexpr auto kTableOps = define_ops<Row>(kRows, [](const Row& row) -> OpDef {
  return {.name = row.name,
          .infer = infer_unary,
          .run = run_unary,
          .attributes = row.attributes,
          .widen = kWidenHalves | kWidenIntegers,
          .traits = row.traits,
          .in_place = 1};
});
const OpRegistration kRegisteredTable(kTableOps);

const Row& row_of(const OpContext& ctx) { return kRows[&ctx.op() - kTableOps.data()]; }

const Row& gelu_row(const OpContext& ctx) {
  return ctx.attr_choice("approximate", "none tanh") == 0 ? kExactGelu : kTanhGelu;
}

void infer_gelu(InferContext& ctx) {
  gelu_row(ctx);
  ctx.set_output(0, ctx.require_same_type(0, 1, kFloatTypes), ctx.shape(0));
}

void run_gelu(RunContext& ctx) { run_row(gelu_row(ctx), ctx, ctx.input(0)); }

void infer_bias_gelu(InferContext& ctx) {
  if (ctx.has_input(1)) ctx.require_rank(0, 1, kMaxRank);
  ctx.require_shape(1, {ctx.shape(0).dim(-1)});
  ctx.set_output(0, ctx.require_same_type(0, 2, kFloatTypes), ctx.shape(0));
}

void add_then_activate(const kernels::Run& run) {
  kernels::add_floats(run);
  auto* y = static_cast<float*>(run.output);
  kernels::activate(*static_cast<const kernels::Activation*>(run.parameters), y, y, run.count);
}

void run_with_bias(const Row& row, RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  if (!ctx.has_input(1)) return run_row(row, ctx, x);
  if (x.dtype() != DType::kFloat32) return run_row(row, ctx, ctx.apply("Add", {x, ctx.input(1)}));
  const kernels::Activation activation = {row.fused};
  const Tensor* const inputs[] = {&x, &ctx.input(1)};
  map_tensors(add_then_activate, inputs, ctx.output(0), 6, &activation);
}

void expand_biased_gelu(Expansion& e) {
  const std::string_view form = e.is("com.microsoft.FastGelu") ? "tanh" : "none";
  e.set(0, op("Gelu", {plus_any(widen(e.input()), widen(e.input(1)))}, {{"approximate", form}}));
}

constexpr OpDef kOps[] = {
    {.name = "Gelu",
     .infer = infer_gelu,
     .run = run_gelu,
     .attributes = "approximate=none",
     .widen = kWidenHalves,
     .traits = kElementwise,
     .in_place = 1},
    {.name = "com.microsoft.BiasGelu",
     .infer = infer_bias_gelu,
     .run = [](RunContext& ctx) { run_with_bias(kExactGelu, ctx); },
     .inputs = {2},
     .widen = kWidenHalves,
     .in_place = 1,
     .expand = expand_biased_gelu},
    {.name = "com.microsoft.FastGelu",
     .infer = infer_bias_gelu,
     .run = [](RunContext& ctx) { run_with_bias(kTanhGelu, ctx); },
     .inputs = {1, 2},
     .widen = kWidenHalves,
     .in_place = 1,
     .expand = expand_biased_gelu},
};
const OpRegistration kRegistered(kOps);

}  // namespace

std::optional<kernels::Unary> unary_kernel(std::string_view op, const Attributes& attributes) {
  for (const OpDef& def : kTableOps) {
    if (op != def.name) continue;
    const OpContext ctx(def, attributes);
    return kernel_of(row_of(ctx), parameters_of(row_of(ctx), ctx));
  }
  return std::nullopt;
}

}  // namespace weft
