#include "kernels/elementwise/binary.h"

#include <cmath>

#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

constexpr size_t kGroup = 16;

// Walks one input in groups of 16 elements. A repeated element is spread over a group that is read again and again, so
// that one loop serves every mix of dense and repeated inputs.
template <class T>
struct Cursor {
  const T* at;
  size_t step;

  WEFT_INLINE Cursor(const Run& run, size_t index, T* group) : at(run.input<T>(index)), step(run.step(index)) {
    if (step != 0) return;
    const Vector<T> value = splat(*at);
#pragma unroll
    for (size_t i = 0; i < kGroup; i += 16 / sizeof(T)) store(group + i, value);
    at = group;
  }
  WEFT_INLINE void advance(size_t count) { at += step * count; }
};

template <class F>
WEFT_INLINE void float_loop(const Run& run, F f) {
  float groups[2][kGroup];
  Cursor<float> a(run, 0, groups[0]), b(run, 1, groups[1]);
  auto* y = static_cast<float*>(run.output);
  size_t n = run.count;
  for (; n >= kGroup; n -= kGroup, y += kGroup, a.advance(kGroup), b.advance(kGroup)) {
#pragma unroll
    for (size_t i = 0; i < kGroup; i += 4) store(y + i, f(load(a.at + i), load(b.at + i)));
  }
  size_t i = 0;
  for (; i + 4 <= n; i += 4) store(y + i, f(load(a.at + i), load(b.at + i)));
  for (; i < n; ++i) y[i] = f(splat(a.at[i]), splat(b.at[i]))[0];
}

// Sixteen lanes of all ones or zeros, as bytes of 1 or 0.
WEFT_INLINE u8x16 masks_to_bools(const i32x4 (&masks)[4]) {
#ifdef __wasm_simd128__
  const v128_t low = wasm_i16x8_narrow_i32x4(as<v128_t>(masks[0]), as<v128_t>(masks[1]));
  const v128_t high = wasm_i16x8_narrow_i32x4(as<v128_t>(masks[2]), as<v128_t>(masks[3]));
  return as<u8x16>(wasm_i8x16_abs(wasm_i8x16_narrow_i16x8(low, high)));
#else
  u8x16 bools = {};
  for (size_t i = 0; i < kGroup; ++i) bools[i] = masks[i / 4][i % 4] & 1;
  return bools;
#endif
}

template <class F>
WEFT_INLINE void compare_loop(const Run& run, size_t left, F f) {
  float groups[2][kGroup];
  Cursor<float> a(run, left, groups[0]), b(run, 1 - left, groups[1]);
  auto* y = static_cast<uint8_t*>(run.output);
  size_t n = run.count;
  for (; n >= kGroup; n -= kGroup, y += kGroup, a.advance(kGroup), b.advance(kGroup)) {
    i32x4 masks[4];
#pragma unroll
    for (size_t i = 0; i < 4; ++i) masks[i] = f(load(a.at + 4 * i), load(b.at + 4 * i));
    store(y, masks_to_bools(masks));
  }
  for (size_t i = 0; i < n; ++i) y[i] = f(a.at[i], b.at[i]);
}

// `left` is the input on the left of the comparison.
[[gnu::noinline]] void less(const Run& run, size_t left) {
  compare_loop(run, left, [](auto a, auto b) { return a < b; });
}

[[gnu::noinline]] void less_or_equal(const Run& run, size_t left) {
  compare_loop(run, left, [](auto a, auto b) { return a <= b; });
}

template <class F>
WEFT_INLINE void bool_loop(const Run& run, F f) {
  uint8_t groups[2][kGroup];
  Cursor<uint8_t> a(run, 0, groups[0]), b(run, 1, groups[1]);
  auto* y = static_cast<uint8_t*>(run.output);
  size_t n = run.count;
  for (; n >= kGroup; n -= kGroup, y += kGroup, a.advance(kGroup), b.advance(kGroup)) {
    store(y, f(load(a.at), load(b.at)));
  }
  for (size_t i = 0; i < n; ++i) y[i] = static_cast<uint8_t>(f(a.at[i], b.at[i]));
}

// Works on bytes, as the elements may be of any type. Choosing the address keeps the loop free of branches.
template <size_t Width>
void select_elements(const Run& run) {
  const auto* condition = run.input<uint8_t>(0);
  const std::byte *a = run.input<std::byte>(1), *b = run.input<std::byte>(2);
  const size_t condition_step = run.step(0), a_step = run.step(1) * Width, b_step = run.step(2) * Width;
  auto* y = static_cast<std::byte*>(run.output);
  for (size_t n = run.count; n != 0; --n, condition += condition_step, a += a_step, b += b_step, y += Width) {
    __builtin_memmove(y, *condition != 0 ? a : b, Width);
  }
}

void select_words(const Run& run) {
  uint8_t condition_group[kGroup];
  Cursor<uint8_t> condition(run, 0, condition_group);
  Run rest = run;
  const std::byte *a = run.input<std::byte>(1), *b = run.input<std::byte>(2);
  const size_t a_step = run.step(1) * kGroup * 4, b_step = run.step(2) * kGroup * 4;
  uint32_t groups[2][kGroup];
  const auto spread = [](const std::byte* element, uint32_t* group) {
    uint32_t word = 0;
    __builtin_memcpy(&word, element, 4);
#pragma unroll
    for (size_t i = 0; i < kGroup; i += 4) store(group + i, splat(word));
    return reinterpret_cast<const std::byte*>(group);
  };
  if (a_step == 0) a = spread(a, groups[0]);
  if (b_step == 0) b = spread(b, groups[1]);
  auto* y = static_cast<uint8_t*>(run.output);
  size_t n = run.count;
  for (; n >= kGroup; n -= kGroup, condition.advance(kGroup), a += a_step, b += b_step) {
    const i8x16 bytes = -as<i8x16>(load(condition.at));
    const auto masks = __builtin_convertvector(bytes, Vector<int32_t, kGroup>);
#pragma unroll
    for (size_t i = 0; i < kGroup; i += 4, y += 16) {
      const i32x4 mask = {masks[i], masks[i + 1], masks[i + 2], masks[i + 3]};
      store(y, select(mask, load(reinterpret_cast<const uint8_t*>(a) + 4 * i),
                      load(reinterpret_cast<const uint8_t*>(b) + 4 * i)));
    }
  }
  rest.inputs[0] = condition.at;
  rest.inputs[1] = a;
  rest.inputs[2] = b;
  rest.output = y;
  rest.count = n;
  select_elements<4>(rest);
}

// All ones is a NaN.
WEFT_INLINE f32x4 with_nans_of(f32x4 b, f32x4 y) { return as<f32x4>(as<i32x4>(y) | (b != b)); }

}  // namespace

void add_floats(const Run& run) {
  float_loop(run, [](f32x4 a, f32x4 b) { return a + b; });
}

void subtract_floats(const Run& run) {
  float_loop(run, [](f32x4 a, f32x4 b) { return a - b; });
}

void multiply_floats(const Run& run) {
  float_loop(run, [](f32x4 a, f32x4 b) { return a * b; });
}

void divide_floats(const Run& run) {
  float_loop(run, [](f32x4 a, f32x4 b) { return a / b; });
}

void min_floats(const Run& run) {
  float_loop(run, [](f32x4 a, f32x4 b) { return with_nans_of(b, min(a, b)); });
}

void max_floats(const Run& run) {
  float_loop(run, [](f32x4 a, f32x4 b) { return with_nans_of(b, max(a, b)); });
}

void prelu_floats(const Run& run) {
  float_loop(run, [](f32x4 x, f32x4 slope) { return select(x < f32x4{}, x * slope, x); });
}

void where_positive_floats(const Run& run) {
  float_loop(run, [](f32x4 x, f32x4 y) { return select(x > f32x4{}, y, f32x4{}); });
}

// The library's pow, since models count on exact results such as 2^3.
[[clang::minsize]] void power_floats(const Run& run) {
  auto* y = static_cast<float*>(run.output);
  for (size_t i = 0; i < run.count; ++i) {
    y[i] = std::pow(run.input<float>(0)[i * run.step(0)], run.input<float>(1)[i * run.step(1)]);
  }
}

void equal_floats(const Run& run) {
  compare_loop(run, 0, [](auto a, auto b) { return a == b; });
}

void less_floats(const Run& run) { less(run, 0); }
void greater_floats(const Run& run) { less(run, 1); }
void less_or_equal_floats(const Run& run) { less_or_equal(run, 0); }
void greater_or_equal_floats(const Run& run) { less_or_equal(run, 1); }

void and_bools(const Run& run) {
  bool_loop(run, [](auto a, auto b) { return a & b; });
}

void or_bools(const Run& run) {
  bool_loop(run, [](auto a, auto b) { return a | b; });
}

void xor_bools(const Run& run) {
  bool_loop(run, [](auto a, auto b) { return a ^ b; });
}

void equal_bools(const Run& run) {
  bool_loop(run, [](auto a, auto b) { return a ^ b ^ 1; });
}

void shift_and_scale_floats(const Run& run) {
  float groups[4][kGroup];
  Cursor<float> x(run, 0, groups[0]), mean(run, 1, groups[1]), scale(run, 2, groups[2]), bias(run, 3, groups[3]);
  const auto vector_at = [&](size_t i) {
    return madd(load(x.at + i) - load(mean.at + i), load(scale.at + i), load(bias.at + i));
  };
  auto* y = static_cast<float*>(run.output);
  size_t n = run.count;
  for (; n >= kGroup; n -= kGroup, y += kGroup) {
#pragma unroll
    for (size_t i = 0; i < kGroup; i += 4) store(y + i, vector_at(i));
    x.advance(kGroup);
    mean.advance(kGroup);
    scale.advance(kGroup);
    bias.advance(kGroup);
  }
  for (size_t i = 0; i < n; ++i) y[i] = madd(splat(x.at[i] - mean.at[i]), splat(scale.at[i]), splat(bias.at[i]))[0];
}

RunLoop* select_loop(size_t width) {
  return width == 4   ? select_words
         : width == 8 ? select_elements<8>
         : width == 2 ? select_elements<2>
                      : select_elements<1>;
}

}  // namespace weft::kernels
