#pragma once

#include <cstddef>
#include <cstdint>

#include "core/limits.h"
#include "core/parallel.h"
#include "kernels/quantized/integer_tiles.h"
#include "kernels/quantized/patches.h"
#include "kernels/quantized/zero_points.h"

// An exact product of 8-bit integers on relaxed SIMD's dot products, which multiply twice as many elements as those of
// int16. They are exact only if one operand has 7 bits. Quantised activations nearly all lie close to their zero point,
// so each is clamped to a window of 128 values around it. What that takes off the few outliers is multiplied apart.
//
// On x86 the quick instruction gives int16. A sum of those may wrap on the way, but is right if its true value fits.
// By Cauchy and Schwarz, a group of steps adds at most the product of the lengths of its two vectors. So groups are
// summed in int16 for as long as those bounds add up to less than 2^15. A group whose own bound is too large is summed
// in int32, as every group is on ARM, where that is the quick way.
namespace weft::kernels {

class ByteProduct {
 public:
  // For chunks of at most `block_rows` rows, a multiple of kTileRows.
  ByteProduct(const Patches& a, const PackedQuants& b, const ZeroPoints& zeros, size_t block_rows);

  // Readies the chunk's rows, on the chunk's thread. Returns false if they have too many outliers to gain.
  bool prepare(const Chunk& chunk);
  // Writes the sums of a chunk whose rows are ready, kChunkColumns to a row.
  void multiply(const Chunk& chunk, uint32_t* sums) const;

 private:
  size_t most_outliers(size_t rows) const;

  const Patches& a_;
  const PackedQuants& b_;
  const ZeroPoints& zeros_;
  size_t steps_, groups_;
  size_t pitch_;             // Of the rows in `copies_`.
  double outliers_per_row_;  // With more, the int16 product is faster.
  Scratch copies_, tiles_, row_sums_, outliers_, panel_;
  size_t outlier_counts_[kMaxThreads];
};

}  // namespace weft::kernels
