#include "kernels/elementwise/gates.h"

#include "kernels/simd/simd.h"

namespace weft::kernels {

using namespace simd;

void multiply_add(const float* a, const float* b, const float* c, float* y, size_t count) {
  size_t i = 0;
#pragma nounroll
  for (; i + 4 <= count; i += 4) store(y + i, load(a + i) * load(b + i) + (c == nullptr ? f32x4{} : load(c + i)));
#pragma clang loop vectorize(disable) unroll(disable)
  for (; i < count; ++i) y[i] = a[i] * b[i] + (c == nullptr ? 0 : c[i]);
}

void mix(const float* gate, const float* closed, const float* open, float* y, size_t count) {
  size_t i = 0;
#pragma nounroll
  for (; i + 4 <= count; i += 4) {
    const f32x4 g = load(gate + i);
    store(y + i, (1 - g) * load(closed + i) + g * load(open + i));
  }
#pragma clang loop vectorize(disable) unroll(disable)
  for (; i < count; ++i) y[i] = (1 - gate[i]) * closed[i] + gate[i] * open[i];
}

}  // namespace weft::kernels
