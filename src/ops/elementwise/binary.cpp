#include "kernels/elementwise/binary.h"

#include <cmath>
#include <limits>

#include "ops/elementwise/elementwise.h"
#include "ops/invoke.h"

namespace weft {
namespace {

using kernels::RunLoop;

// Signed integers wrap, so they share the unsigned loops wherever the bits come out the same.
constexpr auto kAdd = [](auto a, auto b) { return a + b; };
constexpr auto kSubtract = [](auto a, auto b) { return a - b; };
constexpr auto kMultiply = [](auto a, auto b) { return a * b; };
// `a != a` keeps a NaN.
constexpr auto kMin = [](auto a, auto b) { return a < b || a != a ? a : b; };
constexpr auto kMax = [](auto a, auto b) { return a > b || a != a ? a : b; };
constexpr auto kEqual = [](auto a, auto b) { return a == b; };
constexpr auto kLess = [](auto a, auto b) { return a < b; };
constexpr auto kLessOrEqual = [](auto a, auto b) { return a <= b; };
constexpr auto kGreater = [](auto a, auto b) { return a > b; };
constexpr auto kGreaterOrEqual = [](auto a, auto b) { return a >= b; };

int64_t wrapping_multiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

template <class T>
T divisor(T b) {
  if (b == 0) reject("integer division by zero");
  return b;
}

// The most negative integer over -1 would trap.
int64_t divide_signed(int64_t a, int64_t b) { return b == -1 ? wrapping_multiply(a, b) : a / divisor(b); }
int64_t truncated_remainder(int64_t a, int64_t b) { return b == -1 ? 0 : a % divisor(b); }

int64_t floored_remainder(int64_t a, int64_t b) {
  const int64_t remainder = truncated_remainder(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

uint64_t unsigned_remainder(uint64_t a, uint64_t b) { return a % divisor(b); }

uint64_t unsigned_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

// A negative power is a fraction, which truncates.
int64_t signed_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && divisor(base) != 1 && base != -1) return 0;
  return static_cast<int64_t>(unsigned_power(static_cast<uint64_t>(base), static_cast<uint64_t>(exponent)));
}

// The inner loops for the types that are left after widening.
struct Loops {
  RunLoop *float32 = nullptr, *float64 = nullptr, *int64 = nullptr, *uint64 = nullptr, *boolean = nullptr,
          *string = nullptr;

  RunLoop* of(DType dtype) const {
    switch (dtype) {
      case DType::kFloat32: return float32;
      case DType::kFloat64: return float64;
      case DType::kInt64: return int64;
      case DType::kUint64: return uint64;
      default: return dtype == DType::kBool ? boolean : string;
    }
  }
};

template <auto F>
constexpr Loops wrapping(RunLoop* float32) {
  return {float32, scalar_loop<double, F>, scalar_loop<uint64_t, F>, scalar_loop<uint64_t, F>};
}

template <auto F>
constexpr Loops ordered(RunLoop* float32) {
  return {float32, scalar_loop<double, F>, scalar_loop<int64_t, F>, scalar_loop<uint64_t, F>};
}

template <auto F>
constexpr Loops kBitwise = {.int64 = scalar_loop<uint64_t, F>, .uint64 = scalar_loop<uint64_t, F>};

constexpr Loops kAddLoops = wrapping<kAdd>(kernels::add_floats);
constexpr Loops kMinLoops = ordered<kMin>(kernels::min_floats);
constexpr Loops kMaxLoops = ordered<kMax>(kernels::max_floats);
constexpr Loops kDivideLoops = {kernels::divide_floats, scalar_loop<double, [](double a, double b) { return a / b; }>,
                                scalar_loop<int64_t, divide_signed>,
                                scalar_loop<uint64_t, [](uint64_t a, uint64_t b) { return a / divisor(b); }>};
constexpr Loops kEqualLoops = {kernels::equal_floats,
                               scalar_loop<double, kEqual>,
                               scalar_loop<uint64_t, kEqual>,
                               scalar_loop<uint64_t, kEqual>,
                               kernels::equal_bools,
                               scalar_loop<StringRef, [](StringRef a, StringRef b) { return a.view() == b.view(); }>};
constexpr Loops kPreluLoops = {
    kernels::prelu_floats, scalar_loop<double, [](double x, double slope) { return x < 0 ? x * slope : x; }>,
    scalar_loop<int64_t, [](int64_t x, int64_t slope) { return x < 0 ? wrapping_multiply(x, slope) : x; }>,
    scalar_loop<uint64_t, [](uint64_t x, uint64_t) { return x; }>};
constexpr Loops kPowerLoops = {kernels::power_floats,
                               scalar_loop<double, [](double a, double b) { return std::pow(a, b); }>,
                               scalar_loop<int64_t, signed_power>, scalar_loop<uint64_t, unsigned_power>};

void apply_loops(const Loops& loops, const Tensor& a, const Tensor& b, Tensor& y) {
  map_tensors(loops.of(a.dtype()), a, b, y, a.dtype() == DType::kFloat32 ? 1 : 4);
}

enum Flag : uint8_t { kSwaps = 1, kCompares = 2, kFolds = 4 };

struct Row {
  const char* name;
  Loops loops;
  TypeSet types = kNumberTypes;
  uint8_t flags = 0;
};

constexpr TypeSet kBoolType = types(DType::kBool);

constexpr Row kRows[] = {
    {"Add", kAddLoops, kNumberTypes, kSwaps},
    {"Sub", wrapping<kSubtract>(kernels::subtract_floats)},
    {"Mul", wrapping<kMultiply>(kernels::multiply_floats), kNumberTypes, kSwaps},
    {"Div", kDivideLoops},
    {"Sum", kAddLoops, kNumberTypes, kSwaps | kFolds},
    {"Min", kMinLoops, kNumberTypes, kSwaps | kFolds},
    {"Max", kMaxLoops, kNumberTypes, kSwaps | kFolds},
    {"weft.WherePositive", {.float32 = kernels::where_positive_floats}, types(DType::kFloat32)},
    {"Equal", kEqualLoops, kNumberTypes | types(DType::kBool, DType::kString), kSwaps | kCompares},
    {"Less", ordered<kLess>(kernels::less_floats), kNumberTypes, kCompares},
    {"LessOrEqual", ordered<kLessOrEqual>(kernels::less_or_equal_floats), kNumberTypes, kCompares},
    {"Greater", ordered<kGreater>(kernels::greater_floats), kNumberTypes, kCompares},
    {"GreaterOrEqual", ordered<kGreaterOrEqual>(kernels::greater_or_equal_floats), kNumberTypes, kCompares},
    {"And", {.boolean = kernels::and_bools}, kBoolType, kSwaps},
    {"Or", {.boolean = kernels::or_bools}, kBoolType, kSwaps},
    {"Xor", {.boolean = kernels::xor_bools}, kBoolType, kSwaps},
    {"BitwiseAnd", kBitwise<[](uint64_t a, uint64_t b) { return a & b; }>, kIntegerTypes, kSwaps},
    {"BitwiseOr", kBitwise<[](uint64_t a, uint64_t b) { return a | b; }>, kIntegerTypes, kSwaps},
    {"BitwiseXor", kBitwise<[](uint64_t a, uint64_t b) { return a ^ b; }>, kIntegerTypes, kSwaps},
};

const Row& row_of(const OpContext& ctx);

void infer_same_type(InferContext& ctx, TypeSet allowed) {
  ctx.set_output(0, ctx.require_same_type(0, ctx.input_count(), allowed), broadcast_inputs(ctx));
}

void infer_binary(InferContext& ctx) {
  const Row& row = row_of(ctx);
  const DType dtype = ctx.require_same_type(0, ctx.input_count(), row.types);
  ctx.set_output(0, (row.flags & kCompares) != 0 ? DType::kBool : dtype, broadcast_inputs(ctx));
}

// Only the first two inputs may be overwritten, as the others are read after the output is first written.
void fold_inputs(const Loops& loops, RunContext& ctx) {
  if (ctx.input_count() == 1) return ctx.set_output(0, ctx.input(0));
  Tensor& y = ctx.output(0);
  for (size_t i = 1; i < ctx.input_count(); ++i) apply_loops(loops, i == 1 ? ctx.input(0) : y, ctx.input(i), y);
}

void run_binary(RunContext& ctx) { fold_inputs(row_of(ctx).loops, ctx); }

constexpr uint8_t kWidenAll = kWidenHalves | kWidenIntegers;

constexpr auto kTableOps = define_ops<Row>(kRows, [](const Row& row) -> OpDef {
  return {.name = row.name,
          .infer = infer_binary,
          .run = run_binary,
          .inputs = (row.flags & kFolds) != 0 ? Arity{1, kVariadic} : Arity{2},
          .widen = kWidenAll,
          .traits = static_cast<uint16_t>(kElementwise | ((row.flags & kSwaps) != 0 ? kCommutative : 0)),
          .in_place = 0b11,
          .input_types = {.boolean = row.types == kBoolType ? InputSet{0, 1} : InputSet()}};
});
const OpRegistration kRegisteredTable(kTableOps);

const Row& row_of(const OpContext& ctx) { return kRows[&ctx.op() - kTableOps.data()]; }

void run_mean(RunContext& ctx) {
  fold_inputs(kAddLoops, ctx);
  if (ctx.input_count() == 1) return;
  Tensor& y = ctx.output(0);
  apply_loops(kDivideLoops, y, Tensor::scalar(y.dtype(), static_cast<double>(ctx.input_count())), y);
}

void infer_prelu(InferContext& ctx) {
  ctx.require_broadcasts_to(1, ctx.shape(0));
  ctx.set_output(0, ctx.require_same_type(0, 2, kNumberTypes), ctx.shape(0));
}

void infer_mod(InferContext& ctx) {
  if (!ctx.attr_flag("fmod") && is_in(ctx.dtype(0), kFloatTypes)) reject("{} inputs need fmod=1", ctx.dtype(0));
  infer_same_type(ctx, kNumberTypes);
}

void run_mod(RunContext& ctx) {
  constexpr auto kRemainder = [](auto a, auto b) { return static_cast<decltype(a)>(std::fmod(double{a}, double{b})); };
  fold_inputs(
      {scalar_loop<float, kRemainder>, scalar_loop<double, kRemainder>,
       ctx.attr_flag("fmod") ? scalar_loop<int64_t, truncated_remainder> : scalar_loop<int64_t, floored_remainder>,
       scalar_loop<uint64_t, unsigned_remainder>},
      ctx);
}

bool shifts_left(const OpContext& ctx) { return ctx.attr_choice("direction", "LEFT RIGHT") == 0; }

void infer_bit_shift(InferContext& ctx) {
  shifts_left(ctx);
  infer_same_type(ctx, kUnsignedTypes);
}

void run_bit_shift(RunContext& ctx) {
  fold_inputs(shifts_left(ctx) ? kBitwise<[](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; }>
                               : kBitwise<[](uint64_t a, uint64_t b) { return b < 64 ? a >> b : 0; }>,
              ctx);
}

void infer_pow(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes | kIndexTypes);
  ctx.require_type(1, kNumberTypes);
  ctx.set_output(0, ctx.dtype(0), broadcast_inputs(ctx));
}

void run_pow(RunContext& ctx) {
  const Tensor &x = ctx.input(0), &exponent = ctx.input(1);
  if (x.dtype() == DType::kFloat32 && exponent.count() == 1) {
    if (const auto kernel = power_kernel(exponent.real_at(0))) return map_floats(*kernel, x, ctx.output(0));
  }
  constexpr size_t kCost = 30;
  if (x.dtype() == exponent.dtype() || (x.dtype() == DType::kInt64 && exponent.dtype() == DType::kUint64)) {
    return map_tensors(kPowerLoops.of(exponent.dtype()), x, exponent, ctx.output(0), kCost);
  }
  Tensor y(DType::kFloat64, ctx.output_type(0).shape);
  map_tensors(kPowerLoops.float64, convert_fast(x, y.dtype()), convert_fast(exponent, y.dtype()), y, kCost);
  ctx.set_output(0, convert_fast(y, x.dtype()));
}

void infer_clip(InferContext& ctx) {
  ctx.require_scalar(1);
  ctx.require_scalar(2);
  ctx.set_output(0, ctx.require_same_type(0, 3, kNumberTypes), ctx.shape(0));
}

void run_clip(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  if (x.dtype() == DType::kFloat32) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const float *low = ctx.optional_data<float>(1), *high = ctx.optional_data<float>(2);
    const kernels::Activation clamp = {kernels::Activation::Kind::kClamp, low != nullptr ? *low : -kInfinity,
                                       high != nullptr ? *high : kInfinity};
    return map_floats({.activation = clamp}, x, ctx.output(0));
  }
  if (!ctx.has_input(1) && !ctx.has_input(2)) return ctx.set_output(0, x);
  Tensor& y = ctx.output(0);
  if (ctx.has_input(1)) apply_loops(kMaxLoops, x, ctx.input(1).view({}), y);
  if (ctx.has_input(2)) apply_loops(kMinLoops, ctx.has_input(1) ? y : x, ctx.input(2).view({}), y);
}

constexpr OpDef kOps[] = {
    {.name = "Mean",
     .infer = [](InferContext& ctx) { infer_same_type(ctx, kFloatTypes); },
     .run = run_mean,
     .inputs = {1, kVariadic},
     .widen = kWidenHalves,
     .traits = kCommutative | kElementwise,
     .in_place = 0b11},
    {.name = "PRelu",
     .infer = infer_prelu,
     .run = [](RunContext& ctx) { fold_inputs(kPreluLoops, ctx); },
     .inputs = {2},
     .widen = kWidenAll,
     .traits = kElementwise,
     .in_place = 1},
    {.name = "Mod",
     .infer = infer_mod,
     .run = run_mod,
     .inputs = {2},
     .attributes = "fmod=0",
     .widen = kWidenAll,
     .traits = kElementwise | kStepwise,
     .in_place = 0b11},
    {.name = "BitShift",
     .infer = infer_bit_shift,
     .run = run_bit_shift,
     .inputs = {2},
     .attributes = "direction",
     .widen = kWidenIntegers,
     .traits = kElementwise,
     .in_place = 0b11},
    {.name = "Pow",
     .infer = infer_pow,
     .run = run_pow,
     .inputs = {2},
     .widen = kWidenAll,
     .traits = kElementwise,
     .in_place = 1,
     .setting_inputs = InputSet::from(1)},
    {.name = "Clip",
     .infer = infer_clip,
     .run = run_clip,
     .inputs = {1, 3},
     .widen = kWidenAll,
     .in_place = 1,
     .setting_inputs = InputSet::from(1),
     .channels_last = ChannelsLast::kFirstInput},
};
const OpRegistration kRegistered(kOps);

}  // namespace

RunLoop* binary_kernel(std::string_view op) {
  if (op == "PRelu") return kPreluLoops.float32;
  for (const Row& row : kRows) {
    if (op == row.name && (row.flags & kCompares) == 0) return row.loops.float32;
  }
  return nullptr;
}

std::optional<kernels::Unary> power_kernel(double exponent) {
  using Kind = kernels::Unary::Kind;
  static constexpr struct {
    float exponent;
    Kind kind;
  } kPowers[] = {{2, Kind::kSquare},  {3, Kind::kCube},        {1, Kind::kActivation},
                 {0.5f, Kind::kSqrt}, {-1, Kind::kReciprocal}, {-0.5f, Kind::kReciprocalSqrt}};
  for (const auto& power : kPowers) {
    if (power.exponent == exponent) return kernels::Unary{power.kind, {}};
  }
  return std::nullopt;
}

}  // namespace weft
