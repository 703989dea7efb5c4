#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::kernels {

// The rows of a matrix of 8-bit integers, read where they lie. A row is one piece of `length` bytes for each tap, and
// piece t of row p starts at data[pixels[p] + taps[t]]. In a convolution `data` is a padded, channels-last image. A
// plain matrix has one tap.
struct Patches {
  const uint8_t* data;
  std::span<const uint32_t> pixels, taps;
  size_t length;
  uint8_t zero;  // The zero point.
  bool is_signed;

  size_t rows() const { return pixels.size(); }
  size_t depth() const { return taps.size() * length; }
};

// copy_rows may write this many bytes past its last row.
inline constexpr size_t kCopyOverrun = 16;

// Copies `count` rows from `first` on, each filled up to `pitch` bytes with the zero point. So is any row past the
// last. `pitch` is less than kCopyOverrun above the depth.
void copy_rows(const Patches& patches, size_t first, size_t count, size_t pitch, uint8_t* target);

}  // namespace weft::kernels
