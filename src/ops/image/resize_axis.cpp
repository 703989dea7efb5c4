#include "ops/image/resize_axis.h"

#include <cmath>
#include <utility>

namespace weft {
namespace {

// Each formula divides one whole number by another, once. So a position on a pixel, or halfway between two, is exact.
double exact_source(const ResizeAxis& axis, Dim position) {
  const auto x = static_cast<double>(position);
  const auto in = static_cast<double>(axis.input), out = static_cast<double>(axis.output);
  const auto [p, q] = axis.scale;
  switch (axis.coordinates) {
    case Coordinates::kAsymmetric: return x * q / p;
    case Coordinates::kHalfPixelForNearest: return (2 * x + 1) * q / (2 * p);
    case Coordinates::kSymmetric: return ((in - 1) * p + (2 * x + 1 - out) * q) / (2 * p);
    case Coordinates::kAlignCorners: return out == 1 ? 0 : x * (in - 1) / (out - 1);
    case Coordinates::kCrop: {
      const double common = axis.start.denominator * axis.end.denominator;
      const double from = axis.start.numerator * axis.end.denominator, to = axis.end.numerator * axis.start.denominator;
      if (out == 1) return (from + to) * (in - 1) / (2 * common);
      return (from * (out - 1) + x * (to - from)) * (in - 1) / (common * (out - 1));
    }
    default: return axis.coordinates == Coordinates::kPytorch && out == 1 ? 0 : ((2 * x + 1) * q - p) / (2 * p);
  }
}

float rounded_source(const ResizeAxis& axis, Dim position) {
  const auto x = static_cast<float>(position), scale = static_cast<float>(axis.scale.value());
  const auto in = static_cast<float>(axis.input), out = static_cast<float>(axis.output);
  const auto from = static_cast<float>(axis.start.value()), to = static_cast<float>(axis.end.value());
  switch (axis.coordinates) {
    case Coordinates::kAsymmetric: return x / scale;
    case Coordinates::kHalfPixelForNearest: return (x + 0.5F) / scale;
    case Coordinates::kSymmetric:
      return static_cast<float>(in / 2 * (1 - out / (scale * in)) + (x + 0.5) / scale - 0.5);
    case Coordinates::kAlignCorners: return out == 1 ? 0 : x * (in - 1) / (out - 1);
    case Coordinates::kCrop:
      return out == 1 ? 0.5F * (from + to) * (in - 1) : from * (in - 1) + x * (to - from) * (in - 1) / (out - 1);
    default: return axis.coordinates == Coordinates::kPytorch && out == 1 ? 0 : (x + 0.5F) / scale - 0.5F;
  }
}

}  // namespace

// Walks the convergents of the value's continued fraction, whose terms come from Euclid's algorithm.
Fraction Fraction::meant_by(float value) {
  if (!std::isfinite(value)) return {value, 1};
  const float magnitude = std::abs(value);
  Fraction earlier = {0, 1}, latest = {1, 0};
  for (double dividend = magnitude, divisor = 1; divisor != 0;) {
    const double remainder = std::fmod(dividend, divisor), term = std::round((dividend - remainder) / divisor);
    earlier = std::exchange(
        latest, {term * latest.numerator + earlier.numerator, term * latest.denominator + earlier.denominator});
    if (static_cast<float>(latest.value()) == magnitude) break;
    dividend = std::exchange(divisor, remainder);
  }
  return {std::copysign(latest.numerator, static_cast<double>(value)), latest.denominator};
}

double ResizeAxis::source(Dim position) const {
  return exact ? exact_source(*this, position) : rounded_source(*this, position);
}

bool ResizeAxis::is_inside(double source) const {
  return coordinates != Coordinates::kCrop || (source >= 0 && source <= static_cast<double>(input - 1));
}

}  // namespace weft
