#include "core/small_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace weft {
namespace {

enum class Specials : uint8_t {
  kIeee,          // The top exponent holds infinity and NaNs.
  kNanOnly,       // "FN": all ones is NaN.
  kUnsignedZero,  // "FNUZ": the bits of negative zero are NaN.
  kNone,
};

struct Format {
  int exponent_bits, mantissa_bits, bias;
  Specials specials;

  uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }
  uint32_t infinity() const { return sign() - (1U << mantissa_bits); }
  uint32_t largest() const {
    return specials == Specials::kIeee ? infinity() - 1 : sign() - (specials == Specials::kNanOnly ? 2 : 1);
  }
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return {5, 10, 15, Specials::kIeee};
    case DType::kBfloat16: return {8, 7, 127, Specials::kIeee};
    case DType::kFloat8E4M3FN: return {4, 3, 7, Specials::kNanOnly};
    case DType::kFloat8E4M3FNUZ: return {4, 3, 8, Specials::kUnsignedZero};
    case DType::kFloat8E5M2: return {5, 2, 15, Specials::kIeee};
    case DType::kFloat8E5M2FNUZ: return {5, 2, 16, Specials::kUnsignedZero};
    default: return {2, 1, 1, Specials::kNone};
  }
}

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

int exponent_of(double value) { return static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023; }

// float8e8m0 is a bare exponent: no sign, no zero, and 255 for NaN.
uint32_t encode_power(double value, ConvertOptions options) {
  constexpr uint32_t kPowerNan = 255;
  if (std::isnan(value)) return kPowerNan;
  value = std::fabs(value);
  int exponent = exponent_of(value);
  if (value > 0 && exponent > -1023 && exponent < 1024) {
    const double mantissa = value / power_of_two(exponent);
    if (options.rounding == PowerRounding::kUp ? mantissa > 1
                                               : options.rounding == PowerRounding::kNearest && mantissa >= 1.5) {
      ++exponent;
    }
  }
  if (!options.saturate && (exponent < -127 || exponent > 127)) return kPowerNan;
  return static_cast<uint32_t>(std::clamp(exponent, -127, 127) + 127);
}

}  // namespace

float decode_small_float(DType dtype, uint32_t bits) {
  if (dtype == DType::kFloat8E8M0) {
    return bits == 255 ? kNan : static_cast<float>(power_of_two(static_cast<int>(bits) - 127));
  }
  const Format format = format_of(dtype);
  const uint32_t magnitude = bits & (format.sign() - 1);
  if (format.specials == Specials::kUnsignedZero && bits == format.sign()) return kNan;
  float value = kNan;
  if (magnitude <= format.largest()) {
    const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
    const uint32_t significand = magnitude - (static_cast<uint32_t>(exponent - 1) << format.mantissa_bits);
    value = static_cast<float>(significand * power_of_two(exponent - format.bias - format.mantissa_bits));
  } else if (format.specials == Specials::kIeee && magnitude == format.infinity()) {
    value = std::numeric_limits<float>::infinity();
  }
  return (bits & format.sign()) != 0 ? -value : value;
}

uint32_t encode_small_float(DType dtype, double value, ConvertOptions options) {
  if (dtype == DType::kFloat8E8M0) return encode_power(value, options);
  const Format format = format_of(dtype);
  const uint32_t sign = std::signbit(value) ? format.sign() : 0;
  uint32_t nan = format.sign();
  if (format.specials == Specials::kIeee) nan = sign | format.infinity() | 1U << (format.mantissa_bits - 1);
  if (format.specials == Specials::kNanOnly) nan = sign | (format.sign() - 1);
  if (format.specials == Specials::kNone) nan = sign ^ format.sign();
  if (std::isnan(value)) return nan;

  // Scale so that one unit in the last place is 1, and round. A carry moves into the exponent by itself.
  const int lowest = 1 - format.bias;
  const int exponent = std::max(exponent_of(value), lowest);
  uint32_t magnitude = format.largest() + 1;
  if (exponent < 256) {
    const double units = std::nearbyint(std::fabs(value) * power_of_two(format.mantissa_bits - exponent));
    magnitude = (static_cast<uint32_t>(exponent - lowest) << format.mantissa_bits) + static_cast<uint32_t>(units);
  }
  if (magnitude > format.largest()) {
    if (format.specials == Specials::kNone || (options.saturate && !is_in(dtype, kHalfTypes)))
      return sign | format.largest();
    return format.specials == Specials::kIeee ? sign | format.infinity() : nan;
  }
  return magnitude == 0 && format.specials == Specials::kUnsignedZero ? 0 : sign | magnitude;
}

}  // namespace weft
