#include "core/convert.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/checked.h"
#include "core/error.h"
#include "core/small_float.h"

namespace weft {
namespace {

constexpr TypeSet kRealTypes = kFloatTypes | kTinyFloatTypes;
constexpr TypeSet kSignExtended = kSignedTypes | types(DType::kInt4, DType::kInt2);

// Elements pass through a block of int64 or of double, so each type needs one loop in and one out.
constexpr size_t kBlock = 64;

template <class From, class To>
void cast_each(const void* source, void* target, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
    static_cast<To*>(target)[i] = static_cast<To>(static_cast<const From*>(source)[i]);
  }
}

// Also reads the bits of a small float.
void read_integers(DType from, const void* source, int64_t* out, size_t count) {
  const bool is_signed = is_in(from, kSignExtended);
  switch (width_of(from)) {
    case 1: return (is_signed ? cast_each<int8_t, int64_t> : cast_each<uint8_t, int64_t>)(source, out, count);
    case 2: return (is_signed ? cast_each<int16_t, int64_t> : cast_each<uint16_t, int64_t>)(source, out, count);
    case 4: return (is_signed ? cast_each<int32_t, int64_t> : cast_each<uint32_t, int64_t>)(source, out, count);
    default: return cast_each<int64_t, int64_t>(source, out, count);
  }
}

void write_integers(int64_t* values, DType to, void* target, size_t count) {
  if (to == DType::kBool) {
    for (size_t i = 0; i < count; ++i) values[i] = values[i] != 0 ? 1 : 0;
  } else if (is_in(to, kTinyIntegerTypes)) {
    const int64_t range = int64_t{1} << bits_of(to);
    const int64_t sign = is_in(to, kSignExtended) ? range / 2 : 0;
    for (size_t i = 0; i < count; ++i) values[i] = ((values[i] & (range - 1)) ^ sign) - sign;
  }
  switch (width_of(to)) {
    case 1: return cast_each<int64_t, uint8_t>(values, target, count);
    case 2: return cast_each<int64_t, uint16_t>(values, target, count);
    case 4: return cast_each<int64_t, uint32_t>(values, target, count);
    default: return cast_each<int64_t, int64_t>(values, target, count);
  }
}

// C++ leaves a float outside the integer's range undefined. Wide types saturate, and narrow ones wrap from int32, as
// the usual hardware does.
int64_t truncate(double value, DType to) {
  if (to == DType::kBool) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  if (to == DType::kUint64 && value >= 0x1p63) {
    return static_cast<int64_t>(value >= 0x1p64 ? UINT64_MAX : static_cast<uint64_t>(value));
  }
  if (to == DType::kInt32) return static_cast<int64_t>(std::clamp<double>(value, INT32_MIN, INT32_MAX));
  return value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(value, -0x1p63));
}

void convert_block(DType from, const void* source, DType to, void* target, size_t count, ConvertOptions options) {
  int64_t integers[kBlock];
  double reals[kBlock];
  if (from == DType::kFloat32) {
    cast_each<float, double>(source, reals, count);
  } else if (from == DType::kFloat64) {
    cast_each<double, double>(source, reals, count);
  } else {
    read_integers(from, source, integers, count);
    if (is_in(from, kRealTypes)) {
      for (size_t i = 0; i < count; ++i) reals[i] = decode_small_float(from, static_cast<uint32_t>(integers[i]));
    } else if (!is_in(to, kRealTypes)) {
      return write_integers(integers, to, target, count);
    } else if (to == DType::kFloat32) {
      // Directly, since a stop at double would round twice.
      return (from == DType::kUint64 ? cast_each<uint64_t, float> : cast_each<int64_t, float>)(integers, target, count);
    } else {
      (from == DType::kUint64 ? cast_each<uint64_t, double> : cast_each<int64_t, double>)(integers, reals, count);
    }
  }
  if (to == DType::kFloat32) return cast_each<double, float>(reals, target, count);
  if (to == DType::kFloat64) return cast_each<double, double>(reals, target, count);
  const bool small_float = is_in(to, kRealTypes);
  for (size_t i = 0; i < count; ++i) {
    integers[i] = small_float ? encode_small_float(to, reals[i], options) : truncate(reals[i], to);
  }
  write_integers(integers, to, target, count);
}

}  // namespace

void convert(DType from, const void* source, DType to, void* target, size_t count, ConvertOptions options) {
  if ((types(from, to) & types(DType::kString, DType::kUnknown)) != 0) {
    fail(ErrorCode::kOperatorFailed, "cannot convert {} to {}: expected numbers", from, to);
  }
  for (size_t i = 0; i < count; i += kBlock) {
    convert_block(from, static_cast<const std::byte*>(source) + i * width_of(from), to,
                  static_cast<std::byte*>(target) + i * width_of(to), std::min(kBlock, count - i), options);
  }
}

Tensor convert(const Tensor& tensor, DType to, ConvertOptions options) {
  if (tensor.dtype() == to) return tensor;
  Tensor result(to, tensor.shape());
  convert(tensor.dtype(), tensor.data(), to, result.data(), tensor.count(), options);
  return result;
}

int64_t packed_bytes(DType dtype, int64_t count) {
  return ceil_div<int64_t>(checked_mul(count, static_cast<int64_t>(bits_of(dtype))), 8);
}

void pack_elements(const Tensor& tensor, std::byte* target) {
  const size_t bits = bits_of(tensor.dtype());
  if (bits >= 8) {
    if (tensor.count() > 0) std::memcpy(target, tensor.data(), tensor.bytes());
    return;
  }
  const size_t per_byte = 8 / bits;
  const auto mask = static_cast<std::byte>((1U << bits) - 1);
  for (size_t i = 0; i < tensor.count(); ++i) {
    const size_t shift = i % per_byte * bits;
    const std::byte element = (tensor.data()[i] & mask) << shift;
    target[i / per_byte] = shift == 0 ? element : target[i / per_byte] | element;
  }
}

void unpack_elements_in_place(Tensor& tensor) {
  auto* bytes = tensor.data<uint8_t>();
  if (tensor.dtype() == DType::kBool) {
    for (uint8_t& flag : tensor.span<uint8_t>()) flag = flag != 0 ? 1 : 0;
  }
  const size_t bits = bits_of(tensor.dtype());
  if (bits >= 8) return;
  const size_t per_byte = 8 / bits;
  const unsigned mask = (1U << bits) - 1;
  const unsigned sign = is_in(tensor.dtype(), kSignExtended) ? 1U << (bits - 1) : 0;
  // Backwards, so that no packed byte is overwritten before it is read.
  for (size_t i = tensor.count(); i-- > 0;) {
    bytes[i] = static_cast<uint8_t>(((bytes[i / per_byte] >> (i % per_byte * bits) & mask) ^ sign) - sign);
  }
}

}  // namespace weft
