#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft {

// Numbered as ONNX's TensorProto.DataType, which also has the complex types 14 and 15.
//
// Inside the engine every element is 1, 2, 4 or 8 bytes wide, so that data moves by width alone: a 4- or 2-bit
// element takes one byte (sign-extended if signed), a bool is 0 or 1, and a string is a StringRef.
enum class DType : uint8_t {
  kUnknown = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
};

// A set of types, one bit each.
using TypeSet = uint32_t;

template <class... DTypes>
constexpr TypeSet types(DTypes... dtypes) {
  return (TypeSet{0} | ... | (TypeSet{1} << static_cast<int>(dtypes)));
}

constexpr bool is_in(DType dtype, TypeSet set) { return (types(dtype) & set) != 0; }

inline constexpr TypeSet kHalfTypes = types(DType::kFloat16, DType::kBfloat16);
inline constexpr TypeSet kFloatTypes = kHalfTypes | types(DType::kFloat32, DType::kFloat64);
inline constexpr TypeSet kTinyFloatTypes = types(DType::kFloat8E4M3FN, DType::kFloat8E4M3FNUZ, DType::kFloat8E5M2,
                                                 DType::kFloat8E5M2FNUZ, DType::kFloat8E8M0, DType::kFloat4E2M1);
inline constexpr TypeSet kSignedTypes = types(DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64);
inline constexpr TypeSet kUnsignedTypes = types(DType::kUint8, DType::kUint16, DType::kUint32, DType::kUint64);
inline constexpr TypeSet kIntegerTypes = kSignedTypes | kUnsignedTypes;
inline constexpr TypeSet kTinyIntegerTypes = types(DType::kInt4, DType::kUint4, DType::kInt2, DType::kUint2);
inline constexpr TypeSet kIndexTypes = types(DType::kInt32, DType::kInt64);
inline constexpr TypeSet kNumberTypes = kFloatTypes | kIntegerTypes;
inline constexpr TypeSet kAllTypes =
    kNumberTypes | kTinyFloatTypes | kTinyIntegerTypes | types(DType::kBool, DType::kString);

// Bytes per element inside the engine.
size_t width_of(DType dtype);

// Bits per element in files and in JavaScript.
size_t bits_of(DType dtype);

// The name that JavaScript uses: "float32", "int4", "float8e4m3fn".
std::string_view dtype_name(DType dtype);

// kUnknown if there is no such type.
DType dtype_from_name(std::string_view name);

// Throws kUnsupported for a number that is not a DType. Zero gives kUnknown.
DType dtype_from_onnx(int64_t number);

void append_to(std::string& out, DType dtype);

}  // namespace weft
