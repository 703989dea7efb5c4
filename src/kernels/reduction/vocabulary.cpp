#include "kernels/reduction/vocabulary.h"

#include <algorithm>
#include <bit>

#include "kernels/reduction/softmax.h"
#include "kernels/simd/integer.h"
#include "kernels/simd/math.h"

namespace weft::kernels {

using namespace simd;

[[gnu::noinline]] bool are_logits(std::span<const float> x) {
  const f32x4 infinity = constant<kInfinity>();
  i32x4 all = ~i32x4{};
  size_t i = 0;
  for (; i + 4 <= x.size(); i += 4) all &= load(&x[i]) < infinity;
  if (i < x.size()) all &= load_partial(&x[i], x.size() - i) < infinity;
  return lane_bits(~all) == 0;
}

[[gnu::noinline]] void keep_allowed(std::span<float> logits, std::span<const uint8_t> allowed) {
  const f32x4 banned = constant<-kInfinity>();
  const u32x4 lanes = {1, 2, 4, 8};
  size_t i = 0;
  for (; i + 4 <= std::min(logits.size(), 8 * allowed.size()); i += 4) {
    const u32x4 bits = splat(uint32_t{allowed[i / 8]} >> i % 8) & lanes;
    store(&logits[i], select(bits == 0, banned, load(&logits[i])));
  }
  for (; i < logits.size(); ++i) {
    if (i / 8 >= allowed.size() || (allowed[i / 8] >> i % 8 & 1) == 0) logits[i] = -kInfinity;
  }
}

[[gnu::noinline]] double weigh_logits(std::span<float> x, float top, float factor) {
  // Short enough to stay in the first-level cache, and to sum accurately in float32.
  constexpr size_t kPiece = 1024;
  const f32x4 tops = splat(top), factors = splat(factor);
  double sum = 0;
  for (size_t first = 0; first < x.size(); first += kPiece) {
    const size_t count = std::min(kPiece, x.size() - first);
    map(&x[first], &x[first], count, [=](f32x4 v) { return (v - tops) * factors; });
    sum += exp_and_sum(&x[first], &x[first], count, 0);
  }
  return sum;
}

[[gnu::noinline]] size_t find_at_least(std::span<const float> x, size_t start, float least) {
  const f32x4 bound = splat(least);
  for (; start + 4 <= x.size(); start += 4) {
    if (const uint32_t found = lane_bits(load(&x[start]) >= bound)) return start + std::countr_zero(found);
  }
  while (start < x.size() && !(x[start] >= least)) ++start;
  return start;
}

}  // namespace weft::kernels
