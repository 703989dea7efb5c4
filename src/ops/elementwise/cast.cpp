#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "core/convert.h"
#include "core/parallel.h"
#include "kernels/elementwise/cast.h"
#include "ops/invoke.h"

namespace weft {
namespace {

Tensor convert_in_parallel(const Tensor& x, DType to, ConvertOptions options) {
  if (x.dtype() == to) return x;
  Tensor y(to, x.shape());
  kernels::CastLoop* const loop = kernels::find_cast_loop(x.dtype(), to);
  const size_t from_width = width_of(x.dtype()), to_width = width_of(to);
  parallel_for(x.count(), loop != nullptr ? 2 : 10, [&](size_t begin, size_t end) {
    const std::byte* source = x.data() + begin * from_width;
    std::byte* target = y.data() + begin * to_width;
    if (loop != nullptr) {
      loop(source, target, end - begin);
    } else {
      convert(x.dtype(), source, to, target, end - begin, options);
    }
  });
  return y;
}

constexpr TypeSet kWholeTypes = kIntegerTypes | kTinyIntegerTypes;

std::string element_text(const Tensor& x, size_t index) {
  char text[32];
  if (x.dtype() == DType::kUint64) {
    std::snprintf(text, sizeof text, "%llu", static_cast<unsigned long long>(x.data<uint64_t>()[index]));
    return text;
  }
  if (is_in(x.dtype(), kWholeTypes | types(DType::kBool))) return format("{}", x.int_at(index));
  const double value = x.real_at(index);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  // Eight digits are what other runtimes print. A float64 gets as many as it needs to be read back.
  const bool wide = x.dtype() == DType::kFloat64;
  for (int digits = wide ? 15 : 8;; ++digits) {
    std::snprintf(text, sizeof text, "%.*g", digits, value);
    if (!wide || digits == 17 || std::strtod(text, nullptr) == value) return text;
  }
}

Tensor to_strings(const Tensor& x) {
  std::vector<std::string> texts(x.count());
  for (size_t i = 0; i < x.count(); ++i) texts[i] = element_text(x, i);
  return Tensor::from_strings(x.shape(), texts);
}

bool is_parsed(const std::string& text, const char* end) {
  const auto used = static_cast<size_t>(end - text.c_str());
  return used != 0 && text.find_first_not_of(" \t\r\n", used) == std::string::npos;
}

Tensor from_strings(const Tensor& x, DType to, ConvertOptions options) {
  Tensor y(to, x.shape());
  for (size_t i = 0; i < x.count(); ++i) {
    const std::string text(x.string_at(i));
    std::byte* target = y.data() + i * width_of(to);
    char* end = nullptr;
    // A float64 cannot hold every 64-bit integer.
    const uint64_t whole = std::strtoull(text.c_str(), &end, 10);
    if (is_in(to, kWholeTypes) && is_parsed(text, end)) {
      convert(DType::kUint64, &whole, to, target, 1);
      continue;
    }
    const double real = std::strtod(text.c_str(), &end);
    if (!is_parsed(text, end)) reject("cannot read \"{}\" as a number", text.substr(0, 80));
    convert(DType::kFloat64, &real, to, target, 1, options);
  }
  return y;
}

ConvertOptions options_of(const OpContext& ctx) {
  return {.saturate = ctx.attr_flag("saturate"),
          .rounding = static_cast<PowerRounding>(ctx.attr_choice("round_mode", "up down nearest"))};
}

DType target_type(const InferContext& ctx) {
  const DType to = dtype_from_onnx(ctx.attr_int("to"));
  if (to == DType::kUnknown) reject("attribute \"to\" names no type");
  return to;
}

void infer_cast(InferContext& ctx) { ctx.set_output(0, target_type(ctx), ctx.shape(0)); }

void infer_cast_like(InferContext& ctx) { ctx.set_output(0, ctx.dtype(1), ctx.shape(0)); }

void run_cast(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const DType to = ctx.output_type(0).dtype;
  const ConvertOptions options = is_in(to, kTinyFloatTypes) ? options_of(ctx) : ConvertOptions{};
  if (x.dtype() == to) return ctx.set_output(0, x);
  if (to == DType::kString) return ctx.set_output(0, to_strings(x));
  ctx.set_output(0, x.dtype() == DType::kString ? from_strings(x, to, options) : convert_in_parallel(x, to, options));
}

void infer_bit_cast(InferContext& ctx) {
  const DType from = ctx.dtype(0), to = target_type(ctx);
  if (from == DType::kString || to == DType::kString) reject("a string has no bits to reinterpret");
  if (from != DType::kUnknown && bits_of(from) != bits_of(to)) {
    reject("{} has {} bits, but {} has {}", from, bits_of(from), to, bits_of(to));
  }
  ctx.set_output(0, to, ctx.shape(0));
}

void run_bit_cast(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const DType to = ctx.output_type(0).dtype;
  if (bits_of(to) >= 8 && to != DType::kBool) return ctx.set_output(0, x.reinterpreted(to));
  // Inside the engine these types have spare bits, which a trip through the packed form sets right.
  Tensor& y = ctx.output(0);
  pack_elements(x, y.data());
  unpack_elements_in_place(y);
}

void infer_half_precision(InferContext& ctx) {
  ctx.require_type(0, types(DType::kFloat32));
  ctx.set_output(0, DType::kFloat32, ctx.shape(0));
}

// To float16's 11 significant bits, with ties to even, but within float32's range.
float round_to_half_precision(float value) {
  constexpr uint32_t kDroppedBits = 13;
  constexpr uint32_t kDropped = (1U << kDroppedBits) - 1;
  if (!(std::abs(value) < 0x1p127F)) return value;
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits + kDropped / 2 + (bits >> kDroppedBits & 1)) & ~kDropped);
}

void run_half_precision(RunContext& ctx) {
  std::ranges::transform(ctx.input(0).span<float>(), ctx.output(0).data<float>(), round_to_half_precision);
}

constexpr OpDef kOps[] = {
    {.name = "Cast",
     .infer = infer_cast,
     .run = run_cast,
     .attributes = "to saturate=1 round_mode=up",
     .traits = kElementwise | kChangesForm},
    {.name = "CastLike",
     .infer = infer_cast_like,
     .run = run_cast,
     .inputs = {2},
     .attributes = "saturate=1 round_mode=up",
     .input_types = {.float64 = {0}}},
    {.name = "BitCast",
     .infer = infer_bit_cast,
     .run = run_bit_cast,
     .attributes = "to",
     .traits = kElementwise | kReadsEncoding},
    {.name = "weft.RoundToHalfPrecision",
     .infer = infer_half_precision,
     .run = run_half_precision,
     .traits = kElementwise,
     .in_place = 1},
};
const OpRegistration kRegistered(kOps);

}  // namespace

Tensor convert_fast(const Tensor& tensor, DType to) { return convert_in_parallel(tensor, to, {}); }

}  // namespace weft
