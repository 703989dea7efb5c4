#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// ggml's quantised types, which GGUF files hold. A row of weights is a series of blocks, each with a float16 scale and
// perhaps a float16 minimum. A block has one group of 32 values, or in the K types eight, each with small factors for
// the block's scale and minimum. A span is the values that share their factors: a group, or half of one.
namespace weft::kernels {

inline constexpr size_t kGgmlGroup = 32;

// Some bits of each of a block's values. The first `width` values take the lowest `bits` of as many bytes, the next
// ones the bits above those, and so on until the bytes are full and new ones begin.
struct BitPlane {
  size_t offset = 0;
  size_t width = 0;
  size_t bits = 0;

  constexpr size_t first_bit(size_t index) const {
    const size_t values = width * 8 / bits;
    return 8 * (offset + index / values * width + index % width) + index % values / width * bits;
  }
};

enum class GgmlFactors : uint8_t {
  kNone,
  kScaleAndMinimum,       // For each group, six bits of each.
  kTwoScales,             // For each half of a group, a signed scale.
  kTwoScalesAndMinimums,  // For each half, four bits of each.
};

enum class GgmlCoding : uint8_t {
  kUnsigned,  // Without a minimum, the middle of the range stands for zero.
  kSigned,
  kCodebook,  // An index into kGgmlCodebook.
};

inline constexpr int8_t kGgmlCodebook[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

struct GgmlType {
  std::string_view name;
  uint32_t number;  // In a GGUF file.
  size_t block_bytes;
  size_t scale_offset = 0;  // Any minimum follows the scale.
  bool has_minimum = false;
  BitPlane low;
  BitPlane high = {};
  GgmlCoding coding = GgmlCoding::kUnsigned;
  GgmlFactors factors = GgmlFactors::kNone;
  BitPlane low_factors = {};
  BitPlane high_factors = {};

  constexpr size_t groups() const { return factors == GgmlFactors::kNone ? 1 : 8; }
  constexpr size_t block_size() const { return groups() * kGgmlGroup; }
  constexpr size_t span_size() const { return factors >= GgmlFactors::kTwoScales ? kGgmlGroup / 2 : kGgmlGroup; }
  // Of a value, once any codebook has been read.
  constexpr size_t bits() const { return coding == GgmlCoding::kCodebook ? 8 : low.bits + high.bits; }
  constexpr int32_t middle() const { return 1 << (bits() - 1); }
  // What stands for a signed factor of zero, once it is packed.
  constexpr int32_t middle_factor() const { return 1 << (low_factors.bits + high_factors.bits - 1); }
};

// clang-format off
inline constexpr GgmlType kGgmlTypes[] = {
    {.name = "Q4_0", .number = 2, .block_bytes = 18, .low = {2, 16, 4}},
    {.name = "Q4_1", .number = 3, .block_bytes = 20, .has_minimum = true, .low = {4, 16, 4}},
    {.name = "Q5_0", .number = 6, .block_bytes = 22, .low = {6, 16, 4}, .high = {2, 1, 1}},
    {.name = "Q5_1", .number = 7, .block_bytes = 24, .has_minimum = true, .low = {8, 16, 4}, .high = {4, 1, 1}},
    {.name = "Q8_0", .number = 8, .block_bytes = 34, .low = {2, 32, 8}, .coding = GgmlCoding::kSigned},
    {.name = "Q2_K", .number = 10, .block_bytes = 84, .scale_offset = 80, .has_minimum = true, .low = {16, 32, 2},
     .factors = GgmlFactors::kTwoScalesAndMinimums, .low_factors = {0, 16, 8}},
    {.name = "Q3_K", .number = 11, .block_bytes = 110, .scale_offset = 108, .low = {32, 32, 2}, .high = {0, 32, 1},
     .factors = GgmlFactors::kTwoScales, .low_factors = {96, 8, 4}, .high_factors = {104, 4, 2}},
    {.name = "Q4_K", .number = 12, .block_bytes = 144, .has_minimum = true, .low = {16, 32, 4},
     .factors = GgmlFactors::kScaleAndMinimum, .low_factors = {4, 12, 8}},
    {.name = "Q5_K", .number = 13, .block_bytes = 176, .has_minimum = true, .low = {48, 32, 4}, .high = {16, 32, 1},
     .factors = GgmlFactors::kScaleAndMinimum, .low_factors = {4, 12, 8}},
    {.name = "Q6_K", .number = 14, .block_bytes = 210, .scale_offset = 208, .low = {0, 64, 4}, .high = {128, 32, 2},
     .factors = GgmlFactors::kTwoScales, .low_factors = {192, 16, 8}},
    {.name = "IQ4_NL", .number = 20, .block_bytes = 18, .low = {2, 16, 4}, .coding = GgmlCoding::kCodebook},
};
// clang-format on

// Null if there is none.
constexpr const GgmlType* find_ggml_type(std::string_view name) {
  for (const GgmlType& type : kGgmlTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

}  // namespace weft::kernels
