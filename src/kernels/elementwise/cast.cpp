#include "kernels/elementwise/cast.h"

#include "kernels/simd/half.h"

namespace weft::kernels {
namespace {

using namespace simd;

template <class T>
using Four = Vector<T, 4>;

// Each element of the tail takes the same instructions, in a vector of its own.
template <class From, class To, auto F>
void cast_loop(const void* source, void* target, size_t count) {
  const auto* x = static_cast<const From*>(source);
  auto* y = static_cast<To*>(target);
  for (; count >= 4; count -= 4, x += 4, y += 4) {
    Four<From> in;
    Four<To> out;
    __builtin_memcpy(&in, x, sizeof in);
    F(in, out);
    __builtin_memcpy(y, &out, sizeof out);
  }
  for (size_t i = 0; i < count; ++i) {
    Four<To> out;
    F(Four<From>{x[i]}, out);
    y[i] = out[0];
  }
}

// For pairs that have no vector instruction.
template <class From, class To>
void plain_loop(const void* source, void* target, size_t count) {
  const auto* __restrict x = static_cast<const From*>(source);
  auto* __restrict y = static_cast<To*>(target);
  for (size_t i = 0; i < count; ++i) y[i] = static_cast<To>(x[i]);  // NOLINT(bugprone-signed-char-misuse)
}

template <class Widener>
void widen_loop(const void* source, void* target, size_t count) {
  const auto* x = static_cast<const uint16_t*>(source);
  auto* y = static_cast<float*>(target);
  const Widener widen;
  for (; count >= 8; count -= 8, x += 8, y += 8) {
    f32x4 floats[2];
    load_eight(x, widen, floats);
    store(y, floats[0]);
    store(y + 4, floats[1]);
  }
  for (size_t i = 0; i < count; ++i) y[i] = widen_one(x[i], widen);
}

WEFT_INLINE void narrow_to_half(const f32x4& x, Four<uint16_t>& out) {
  const f32x4 unsigned_x = abs(x);
  const f32x4 magnitude = min(unsigned_x, constant<65536.0f>());  // Which becomes infinity.
  // Adding a power of two that is 2^13 times as large makes the processor round to ten bits, ties to even.
  const u32x4 exponent = as<u32x4>(max(constant<0x1p-14f>(), magnitude)) & as<u32x4>(constant<kInfinity>());
  const u32x4 magic = exponent + as<u32x4>(bits<13 << 23>());
  const u32x4 mantissa = as<u32x4>(magnitude + as<f32x4>(magic)) - magic;
  // The mantissa's leading one carries into the exponent.
  const u32x4 half = ((exponent - as<u32x4>(constant<0x1p-14f>())) >> 13) + mantissa;
  const u32x4 sign = (as<u32x4>(x) ^ as<u32x4>(unsigned_x)) >> 16;
  out = __builtin_convertvector(select(x == x, half, as<u32x4>(bits<0x7e00>())) | sign, Four<uint16_t>);
}

WEFT_INLINE void narrow_to_bfloat(const f32x4& x, Four<uint16_t>& out) {
  const u32x4 word = as<u32x4>(x);
  const u32x4 rounded = word + as<u32x4>(bits<0x7fff>()) + (word << 15 >> 31);
  out = __builtin_convertvector(select(x == x, rounded, word | as<u32x4>(bits<0x400000>())) >> 16, Four<uint16_t>);
}

template <class T>
WEFT_INLINE void widen_integer(const Four<T>& x, f32x4& out) {
  out = to_float(__builtin_convertvector(x, i32x4));
}

template <class From, class To>
WEFT_INLINE void convert_lanes(const Four<From>& x, Four<To>& out) {
  out = __builtin_convertvector(x, Four<To>);
}

template <class From, class To>
constexpr CastLoop* kVectorLoop = cast_loop<From, To, convert_lanes<From, To>>;

struct Row {
  DType from, to;
  CastLoop* loop;
};

constexpr Row kRows[] = {
    {DType::kFloat16, DType::kFloat32, widen_loop<HalfWidener>},
    {DType::kFloat32, DType::kFloat16, cast_loop<float, uint16_t, narrow_to_half>},
    {DType::kBfloat16, DType::kFloat32, widen_loop<BfloatWidener>},
    {DType::kFloat32, DType::kBfloat16, cast_loop<float, uint16_t, narrow_to_bfloat>},
    {DType::kUint8, DType::kFloat32, cast_loop<uint8_t, float, widen_integer<uint8_t>>},
    {DType::kInt8, DType::kFloat32, cast_loop<int8_t, float, widen_integer<int8_t>>},
    {DType::kInt16, DType::kFloat32, cast_loop<int16_t, float, widen_integer<int16_t>>},
    {DType::kInt32, DType::kFloat32, kVectorLoop<int32_t, float>},
    {DType::kInt64, DType::kFloat32, plain_loop<int64_t, float>},
    {DType::kFloat64, DType::kFloat32, kVectorLoop<double, float>},
    {DType::kFloat32, DType::kFloat64, kVectorLoop<float, double>},
    {DType::kInt32, DType::kInt64, kVectorLoop<int32_t, int64_t>},
    {DType::kInt64, DType::kInt32, kVectorLoop<int64_t, int32_t>},
    {DType::kUint8, DType::kInt64, plain_loop<uint8_t, int64_t>},
    {DType::kInt64, DType::kUint8, plain_loop<int64_t, uint8_t>},
    {DType::kUint8, DType::kInt32, kVectorLoop<uint8_t, int32_t>},
    {DType::kInt64, DType::kBool, plain_loop<int64_t, bool>},
    {DType::kFloat32, DType::kBool, plain_loop<float, bool>},
};

}  // namespace

[[clang::minsize]] CastLoop* find_cast_loop(DType from, DType to) {
  if (from == DType::kBool) from = DType::kUint8;
  for (const Row& row : kRows) {
    if (row.from == from && row.to == to) return row.loop;
  }
  return nullptr;
}

}  // namespace weft::kernels
