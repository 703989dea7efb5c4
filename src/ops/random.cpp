// Operators that draw random numbers. Draws are made in order on one thread, so a seed fixes every bit.
#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>

#include "ops/invoke.h"

namespace weft {
namespace {

// A node with a seed has a stream of its own, which goes on from run to run as it does in onnxruntime.
struct SeededStream final : Packed {
  explicit SeededStream(const Attribute& seed)
      : random(std::bit_cast<uint64_t>(seed.kind() == AttributeKind::kInt ? static_cast<double>(seed.as_int())
                                                                          : seed.as_float())) {}
  mutable Random random;
};

void pack_seed(PackContext& ctx) {
  if (const Attribute* seed = ctx.attributes().find("seed")) ctx.set_packed(std::make_unique<SeededStream>(*seed));
}

// Branches off the node's stream, or else the model's. An eager call has no node, and starts from the seed.
Random generator(RunContext& ctx) {
  if (const auto* own = ctx.packed<SeededStream>()) return Random(own->random.next());
  const Attribute* seed = ctx.attributes().find("seed");
  return Random(seed != nullptr ? SeededStream(*seed).random.next() : ctx.random().next());
}

DType requested_dtype(const InferContext& ctx, TypeSet allowed) {
  const DType dtype = ctx.has_attr("dtype") ? dtype_from_onnx(ctx.attr_int("dtype")) : ctx.dtype(0);
  if ((ctx.has_attr("dtype") || dtype != DType::kUnknown) && !is_in(dtype, allowed))
    reject("cannot draw {} values", dtype);
  return dtype;
}

void infer_shaped(InferContext& ctx) {
  const Shape shape(ctx.attr("shape").as_ints());
  for (const Dim dim : shape) {
    if (dim < 0) reject("expected no negative size, got {}", shape.dims());
  }
  ctx.set_output(0, requested_dtype(ctx, kFloatTypes), shape);
}

void infer_like(InferContext& ctx) { ctx.set_output(0, requested_dtype(ctx, kFloatTypes), ctx.shape(0)); }

void set_converted(RunContext& ctx, const Tensor& values) {
  ctx.set_output(0, convert_fast(values, ctx.output_type(0).dtype));
}

void run_uniform(RunContext& ctx) {
  const double low = ctx.attr_float("low"), high = ctx.attr_float("high");
  const DType dtype = ctx.output_type(0).dtype;
  // With no more bits than the type holds, a draw from [0, 1) cannot round up to 1.
  double steps = dtype == DType::kFloat64 ? 0x1p53 : 0x1p24;
  if (is_in(dtype, kHalfTypes)) steps = dtype == DType::kFloat16 ? 0x1p11 : 0x1p8;
  Random random = generator(ctx);
  Tensor values(DType::kFloat64, ctx.output_type(0).shape);
  for (double& value : values.span<double>()) value = low + (high - low) / steps * std::floor(random.uniform() * steps);
  set_converted(ctx, values);
}

// Marsaglia's polar method, which gives two draws at a time.
void run_normal(RunContext& ctx) {
  const double mean = ctx.attr_float("mean"), scale = ctx.attr_float("scale");
  Random random = generator(ctx);
  Tensor values(DType::kFloat64, ctx.output_type(0).shape);
  const std::span<double> y = values.span<double>();
  for (size_t i = 0; i < y.size();) {
    const double u = 2 * random.uniform() - 1, v = 2 * random.uniform() - 1, square = u * u + v * v;
    if (square >= 1 || square == 0) continue;
    const double factor = scale * std::sqrt(-2 * std::log(square) / square);
    y[i++] = mean + u * factor;
    if (i < y.size()) y[i++] = mean + v * factor;
  }
  set_converted(ctx, values);
}

void infer_bernoulli(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  ctx.set_output(0, requested_dtype(ctx, kNumberTypes | types(DType::kBool)), ctx.shape(0));
}

void run_bernoulli(RunContext& ctx) {
  const Tensor probabilities = convert_fast(ctx.input(0), DType::kFloat64);
  Random random = generator(ctx);
  Tensor hits(DType::kBool, probabilities.shape());
  for (size_t i = 0; i < hits.count(); ++i) hits.data<bool>()[i] = random.uniform() < probabilities.data<double>()[i];
  set_converted(ctx, hits);
}

void infer_multinomial(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  ctx.require_rank(0, 2);
  const Dim samples = ctx.attr_int("sample_size");
  if (samples < 0) reject("expected no negative sample_size, got {}", samples);
  ctx.set_output(0, requested_dtype(ctx, kIndexTypes), {ctx.shape(0).dim(0), samples});
}

void run_multinomial(RunContext& ctx) {
  Tensor cumulative = ctx.input(0).clone();
  Tensor picks(DType::kInt64, ctx.output_type(0).shape);
  const size_t classes = cumulative.size(1), samples = picks.size(1);
  Random random = generator(ctx);
  for (size_t row = 0; row < picks.size(0); ++row) {
    const std::span<double> sums = cumulative.span<double>().subspan(row * classes, classes);
    double largest = -INFINITY, total = 0;
    for (const double logit : sums) largest = std::max(largest, logit);
    for (double& sum : sums) sum = total += std::exp(sum - largest);
    if (!(total > 0)) reject("the log-probabilities of row {} describe no distribution", row);
    for (int64_t& pick : picks.span<int64_t>().subspan(row * samples, samples)) {
      pick = std::upper_bound(sums.begin(), sums.end() - 1, random.uniform() * total) - sums.begin();
    }
  }
  set_converted(ctx, picks);
}

void infer_dropout(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes | kTinyFloatTypes);
  ctx.require_type(1, kFloatTypes | kTinyFloatTypes);
  ctx.require_type(2, types(DType::kBool));
  ctx.require_scalar(1);
  ctx.require_scalar(2);
  ctx.set_output(0, ctx.input(0));
  ctx.set_output(1, DType::kBool, ctx.shape(0));
}

void run_dropout(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const double ratio = ctx.has_input(1) ? ctx.input(1).real_at(0) : 0.5;
  if (!ctx.has_input(2) || ctx.input(2).int_at(0) == 0 || ratio == 0) {
    if (ctx.output_count() > 1) std::fill_n(ctx.output(1).data<bool>(), x.count(), true);
    return ctx.set_output(0, x);
  }
  if (!(ratio > 0 && ratio < 1)) reject("expected a ratio in [0, 1), got {}", ratio);
  Random random = generator(ctx);
  Tensor mask(DType::kBool, x.shape());
  for (bool& kept : mask.span<bool>()) kept = random.uniform() >= ratio;
  const DType dtype = x.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const Tensor scaled = ctx.apply("Mul", {convert_fast(x, dtype), Tensor::scalar(dtype, 1 / (1 - ratio))});
  set_converted(ctx, ctx.apply("Where", {mask, scaled, Tensor::scalar(dtype, 0)}));
  ctx.set_output(1, mask);
}

constexpr OpDef random_op(const char* name, void (*infer)(InferContext&), void (*run)(RunContext&), uint16_t inputs,
                          const char* attributes) {
  return {.name = name,
          .infer = infer,
          .run = run,
          .inputs = {inputs},
          .attributes = attributes,
          .traits = kRandom,
          .pack = pack_seed};
}

constexpr OpDef kOps[] = {
    random_op("RandomUniform", infer_shaped, run_uniform, 0, "dtype=1 high=1.0 low=0.0 seed shape"),
    random_op("RandomUniformLike", infer_like, run_uniform, 1, "dtype high=1.0 low=0.0 seed"),
    random_op("RandomNormal", infer_shaped, run_normal, 0, "dtype=1 mean=0.0 scale=1.0 seed shape"),
    random_op("RandomNormalLike", infer_like, run_normal, 1, "dtype mean=0.0 scale=1.0 seed"),
    random_op("Bernoulli", infer_bernoulli, run_bernoulli, 1, "dtype seed"),
    {.name = "Multinomial",
     .infer = infer_multinomial,
     .run = run_multinomial,
     .attributes = "dtype=6 sample_size=1 seed",
     .widen = kWidenFloats,
     .traits = kRandom,
     .pack = pack_seed},
    {.name = "Dropout",
     .infer = infer_dropout,
     .run = run_dropout,
     .inputs = {1, 3},
     .outputs = {1, 2},
     .attributes = "seed",
     .traits = kRandom | kExtraOutputs,
     .input_types = {.float32 = {1}, .boolean = {2}},
     .setting_inputs = InputSet::from(1),
     .pack = pack_seed},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
