#include "core/dtype.h"

#include <iterator>

#include "core/error.h"

namespace weft {
namespace {

struct Description {
  const char* name;
  uint8_t bits;
};

// By ONNX's number. Zero bits marks a number that is no DType.
constexpr Description kTypes[] = {
    {"unknown", 0},        {"float32", 32},  {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 64},        {"bool", 8},
    {"float16", 16},       {"float64", 64},  {"uint32", 32},      {"uint64", 64},        {"complex64", 0},
    {"complex128", 0},     {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},
};

}  // namespace

size_t bits_of(DType dtype) { return kTypes[static_cast<size_t>(dtype)].bits; }

size_t width_of(DType dtype) { return (bits_of(dtype) + 7) / 8; }

std::string_view dtype_name(DType dtype) { return kTypes[static_cast<size_t>(dtype)].name; }

DType dtype_from_name(std::string_view name) {
  for (size_t i = 0; i < std::size(kTypes); ++i) {
    if (kTypes[i].bits != 0 && name == kTypes[i].name) return static_cast<DType>(i);
  }
  return DType::kUnknown;
}

DType dtype_from_onnx(int64_t number) {
  if (number < 0 || number >= std::ssize(kTypes)) fail(ErrorCode::kUnsupported, "unknown element type {}", number);
  if (number != 0 && kTypes[number].bits == 0) {
    fail(ErrorCode::kUnsupported, "the element type {} is not supported", kTypes[number].name);
  }
  return static_cast<DType>(number);
}

void append_to(std::string& out, DType dtype) { out += dtype_name(dtype); }

}  // namespace weft
