#include "kernels/signal/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/checked.h"
#include "kernels/simd/simd.h"

// Stockham's self-sorting stages for small factors. A length with a large one becomes a convolution of a power-of-two
// length, by Bluestein's identity 2jk = j^2 + k^2 - (k - j)^2.
namespace weft::kernels {
namespace {

using Complex = simd::f64x2;

// A stage costs its radix per element, which from about here is more than Bluestein's detour.
constexpr size_t kMaxRadix = 31;

WEFT_INLINE Complex get(const double* p, size_t i) { return simd::load(p + 2 * i); }
WEFT_INLINE void put(double* p, size_t i, Complex z) { simd::store(p + 2 * i, z); }
WEFT_INLINE Complex conjugate(Complex z) { return z * Complex{1, -1}; }
WEFT_INLINE Complex times_i(Complex z) { return __builtin_shufflevector(z, z, 1, 0) * Complex{-1, 1}; }
WEFT_INLINE Complex times(Complex a, Complex b) { return a * b[0] + times_i(a) * b[1]; }

// exp(-2 pi i k / n), exact at the quarter turns, so that a real signal's first and middle bins are real.
[[gnu::noinline]] Complex root_of_unity(uint64_t k, uint64_t n) {
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Complex z{std::cos(angle), -std::sin(angle)};
#pragma nounroll
  for (uint64_t quarter = 4 * k / n; quarter > 0; --quarter) z = -times_i(z);
  return z;
}

// Zero if every factor is large.
[[gnu::noinline]] size_t next_radix(size_t length) {
  if (length % 4 == 0) return 4;
#pragma nounroll
  for (size_t radix = 2; radix <= kMaxRadix; ++radix) {
    if (length % radix == 0) return radix;
  }
  return 0;
}

size_t padded_length(size_t length) {
  for (size_t rest = length; rest > 1; rest /= next_radix(rest)) {
    if (next_radix(rest) == 0) return to_size(static_cast<int64_t>(std::bit_ceil(uint64_t{2} * length - 1)));
  }
  return length;
}

// Each stage has `stride` interleaved transforms left to do, and splits each into `radix` shorter ones. Elements that
// one butterfly reads are `gap` apart.
[[gnu::noinline]] void stage_of_four(const double* x, double* y, const double* roots, size_t stride, size_t gap) {
  for (size_t j = 0; j < gap; j += stride) {
    const Complex w1 = get(roots, j), w2 = get(roots, 2 * j), w3 = get(roots, 3 * j);
#pragma nounroll
    for (size_t i = j; i < j + stride; ++i) {
      const Complex a = get(x, i), b = get(x, i + gap), c = get(x, i + 2 * gap), d = get(x, i + 3 * gap);
      const Complex turned = times_i(b - d);
      const size_t at = i + 3 * j;
      put(y, at, (a + c) + (b + d));
      put(y, at + stride, times((a - c) - turned, w1));
      put(y, at + 2 * stride, times((a + c) - (b + d), w2));
      put(y, at + 3 * stride, times((a - c) + turned, w3));
    }
  }
}

// For a prime radix. Outputs k and radix - k have conjugate roots, and so share their products.
[[gnu::noinline]] void stage_of_prime(const double* x, double* y, const double* roots, size_t stride, size_t gap,
                                      size_t radix) {
  for (size_t j = 0; j < gap; j += stride) {
    for (size_t i = j; i < j + stride; ++i) {
      const size_t at = i + (radix - 1) * j;
      for (size_t k = 0; 2 * k <= radix; ++k) {
        Complex even = get(x, i), odd{};
#pragma nounroll
        for (size_t r = 1, power = k; r < radix; ++r, power += power + k >= radix ? k - radix : k) {
          const Complex z = get(x, i + r * gap);
          even += z * roots[2 * power * gap];
          odd += z * roots[2 * power * gap + 1];
        }
        put(y, at + k * stride, times(even + times_i(odd), get(roots, k * j)));
        if (k != 0) put(y, at + (radix - k) * stride, times(even - times_i(odd), get(roots, (radix - k) * j)));
      }
    }
  }
}

[[gnu::noinline]] void multiply(double* x, bool conjugate_x, const double* factors, size_t count) {
  const Complex sign{1, conjugate_x ? -1.0 : 1.0};
#pragma nounroll
  for (size_t i = 0; i < count; ++i) put(x, i, times(get(x, i) * sign, get(factors, i)));
}

}  // namespace

[[clang::minsize]] Fft::Fft(size_t length)
    : length_(length), padded_(padded_length(length)), roots_(Buffer::of<Complex>(static_cast<int64_t>(padded_))) {
  for (size_t i = 0; i < padded_; ++i) put(roots_.data<double>(), i, root_of_unity(i, padded_));
  if (padded_ == length_) return;
  chirp_ = Buffer::of<Complex>(static_cast<int64_t>(length_));
  filter_ = Buffer::of<Complex>(static_cast<int64_t>(padded_));
  const Buffer memory = Buffer::of<double>(memory_size());
  auto* taps = memory.data<double>();
  std::fill_n(taps, 2 * padded_, 0);
  for (size_t i = 0; i < length_; ++i) {
    const Complex z = root_of_unity(uint64_t{i} * i % (uint64_t{2} * length_), uint64_t{2} * length_);
    put(chirp_.data<double>(), i, z);
    put(taps, i, conjugate(z));
    put(taps, (padded_ - i) % padded_, conjugate(z));
  }
  const double* spectrum = run_stages(taps, taps + 2 * padded_);
  for (size_t i = 0; i < padded_; ++i) {
    put(filter_.data<double>(), i, conjugate(get(spectrum, i)) / static_cast<double>(padded_));
  }
}

[[gnu::noinline]] double* Fft::run_stages(double* x, double* work) const {
  for (size_t stride = 1; stride < padded_; std::swap(x, work)) {
    const size_t radix = next_radix(padded_ / stride);
    if (radix == 4) {
      stage_of_four(x, work, roots_.data<double>(), stride, padded_ / 4);
    } else {
      stage_of_prime(x, work, roots_.data<double>(), stride, padded_ / radix, radix);
    }
    stride *= radix;
  }
  return x;
}

double* Fft::transform(double* memory) const {
  double* work = memory + 2 * padded_;
  if (padded_ == length_) return run_stages(memory, work);
  multiply(memory, false, chirp_.data<double>(), length_);
  std::fill(memory + 2 * length_, work, 0);
  double* x = run_stages(memory, work);
  // A forward transform between two conjugations is the inverse one.
  multiply(x, true, filter_.data<double>(), padded_);
  x = run_stages(x, x == memory ? work : memory);
  multiply(x, true, chirp_.data<double>(), length_);
  return x;
}

}  // namespace weft::kernels
