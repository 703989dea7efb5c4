#include "ops/image/interpolation.h"

#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "ops/invoke.h"

namespace weft {
namespace {

void resample_doubles(const kernels::Resample<double>& p) {
  parallel_for(p.outer * p.outputs, p.inner * p.taps, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      double* y = p.y + row * p.inner;
      std::fill_n(y, p.inner, 0);
      for (size_t tap = row % p.outputs * p.taps, last = tap + p.taps; tap < last; ++tap) {
        if (p.weights[tap] == 0) continue;
        const double* x = p.x + (row / p.outputs * p.length + p.indices[tap]) * p.inner;
        for (size_t i = 0; i < p.inner; ++i) y[i] += p.weights[tap] * x[i];
      }
    }
  });
}

template <class T>
void round_into_range(std::span<T> values, T low, T high) {
  for (T& value : values) value = std::clamp(std::rint(value), low, high);
}

}  // namespace

TapTable::TapTable(DType dtype, int64_t outputs, int64_t taps)
    : weights_(dtype, {outputs, taps}), positions_(DType::kUint32, weights_.shape()) {}

void TapTable::set(size_t output, size_t tap, size_t position, double weight) {
  const size_t at = output * static_cast<size_t>(weights_.shape()[1]) + tap;
  positions_.data<uint32_t>()[at] = static_cast<uint32_t>(position);
  if (weights_.dtype() == DType::kFloat32) {
    weights_.data<float>()[at] = static_cast<float>(weight);
  } else {
    weights_.data<double>()[at] = weight;
  }
}

void TapTable::apply(const Tensor& x, size_t axis, Tensor y) const {
  const AxisSplit split = split_at_axis(x.shape(), axis);
  const auto problem = [&]<class T>(T* target) {
    return kernels::Resample<T>{x.data<T>(),       target,           split.outer, split.length,
                                split.inner,       weights_.size(0), taps(),      positions_.data<uint32_t>(),
                                weights_.data<T>()};
  };
  if (x.dtype() == DType::kFloat32) {
    kernels::resample(problem(y.data<float>()));
  } else {
    resample_doubles(problem(y.data<double>()));
  }
}

double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

Tensor to_interpolated_type(const Tensor& x) {
  const bool fits_float = x.dtype() == DType::kFloat32 || width_of(x.dtype()) <= 2;
  return convert_fast(x, fits_float ? DType::kFloat32 : DType::kFloat64);
}

Tensor from_interpolated_type(const Tensor& y, DType dtype) {
  if (is_in(dtype, kFloatTypes)) return convert_fast(y, dtype);
  const bool is_signed = is_in(dtype, kSignedTypes);
  const double limit = std::ldexp(1, static_cast<int>(bits_of(dtype)) - (is_signed ? 1 : 0));
  // The second factor matters for 64 bits, where limit - 1 rounds back to the limit.
  const double low = is_signed ? -limit : 0, high = std::min(limit - 1, limit * (1 - 0x1p-53));
  Tensor rounded = y.clone();
  if (y.dtype() == DType::kFloat32) {
    round_into_range(rounded.span<float>(), static_cast<float>(low), static_cast<float>(high));
  } else {
    round_into_range(rounded.span<double>(), low, high);
  }
  return convert_fast(rounded, dtype);
}

}  // namespace weft
