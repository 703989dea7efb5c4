#include "kernels/quantized/patches.h"

#include <cstring>

#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

// memcpy of a variable size leaves WebAssembly, which costs more than these short copies do. The last unit overlaps the
// one before it, so that nothing is read past the end.
template <size_t kUnit>
WEFT_INLINE void copy_units(const uint8_t* source, size_t length, uint8_t* target) {
  for (size_t i = 0; i + kUnit < length; i += kUnit) std::memcpy(target + i, source + i, kUnit);
  std::memcpy(target + length - kUnit, source + length - kUnit, kUnit);
}

template <size_t kUnit>
[[gnu::noinline]] void copy_rows_by(const Patches patches, size_t first, size_t count, size_t pitch, uint8_t* target) {
  const u8x16 zeros = splat(patches.zero);
  for (size_t row = first; row < first + count; ++row, target += pitch) {
    if (row >= patches.rows()) {
      for (size_t i = 0; i < pitch; i += sizeof zeros) store(target + i, zeros);
      continue;
    }
    const uint8_t* patch = patches.data + patches.pixels[row];
    uint8_t* piece = target;
    for (const uint32_t tap : patches.taps) {
      copy_units<kUnit>(patch + tap, patches.length, piece);
      piece += patches.length;
    }
    store(piece, zeros);
  }
}

}  // namespace

void copy_rows(const Patches& patches, size_t first, size_t count, size_t pitch, uint8_t* target) {
  if (patches.length >= 16) return copy_rows_by<16>(patches, first, count, pitch, target);
  if (patches.length >= 4) return copy_rows_by<4>(patches, first, count, pitch, target);
  if (patches.length >= 1) copy_rows_by<1>(patches, first, count, pitch, target);
}

}  // namespace weft::kernels
