#include "kernels/attention/rotary.h"

#include <cstring>

#include "core/parallel.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

[[gnu::noinline]] void rotate_row(const float* x, const float* cos, const float* sin, size_t pairs, bool interleaved,
                                  float* y) {
  // Where a pair's first element is, per pair, and how far on its second is.
  const size_t step = interleaved ? 2 : 1, apart = interleaved ? 1 : pairs;
  const size_t second_vector = interleaved ? 4 : pairs;
  size_t i = 0;
  for (; i + 4 <= pairs; i += 4) {
    const f32x4 u = load(x + i * step), v = load(x + i * step + second_vector), c = load(cos + i), s = load(sin + i);
    const f32x4 a = interleaved ? __builtin_shufflevector(u, v, 0, 2, 4, 6) : u;
    const f32x4 b = interleaved ? __builtin_shufflevector(u, v, 1, 3, 5, 7) : v;
    const f32x4 real = a * c - b * s, imaginary = a * s + b * c;
    store(y + i * step, interleaved ? __builtin_shufflevector(real, imaginary, 0, 4, 1, 5) : real);
    store(y + i * step + second_vector, interleaved ? __builtin_shufflevector(real, imaginary, 2, 6, 3, 7) : imaginary);
  }
  for (; i < pairs; ++i) {
    const float a = x[i * step], b = x[i * step + apart];
    y[i * step] = a * cos[i] - b * sin[i];
    y[i * step + apart] = a * sin[i] + b * cos[i];
  }
}

}  // namespace

void rotate(const Rotary& p) {
  parallel_for(p.batch * p.rows, p.heads * p.size, [&](size_t begin, size_t end) {
    for (size_t token = begin; token < end; ++token) {
      const size_t table = p.positions[token] * p.pairs, rest = p.size - 2 * p.pairs;
      for (size_t head = 0; head < p.heads; ++head) {
        const float* x = p.x.row(token / p.rows, head, token % p.rows);
        float* y = p.y.row(token / p.rows, head, token % p.rows);
        rotate_row(x, p.cos + table, p.sin + table, p.pairs, p.interleaved, y);
        if (rest != 0 && x != y) std::memcpy(y + 2 * p.pairs, x + 2 * p.pairs, rest * sizeof(float));
      }
    }
  });
}

}  // namespace weft::kernels
