#pragma once

#include <cstddef>

#include "core/buffer.h"

namespace weft::kernels {

// The forward discrete Fourier transform of one length, in O(n log n) whatever its factors. A complex number is two
// doubles, the real part first.
class Fft {
 public:
  explicit Fft(size_t length);

  // How many doubles `transform` needs.
  int64_t memory_size() const { return int64_t{4} * static_cast<int64_t>(padded_); }
  // The signal is at the start of `memory`. Returns where in it the spectrum is. Any thread may call this.
  double* transform(double* memory) const;

 private:
  double* run_stages(double* x, double* work) const;

  size_t length_;
  size_t padded_;  // What the stages transform: the length, unless that has a large prime factor.
  Buffer roots_, chirp_, filter_;
};

}  // namespace weft::kernels
