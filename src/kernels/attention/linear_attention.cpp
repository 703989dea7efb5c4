#include "kernels/attention/linear_attention.h"

#include <cmath>
#include <cstring>

#include "core/parallel.h"
#include "kernels/gemm/matvec.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

// y = a * y + b * x
[[gnu::noinline]] void blend(float a, float* y, float b, const float* x, size_t count) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4) store(y + i, madd(splat(b), load(x + i), splat(a) * load(y + i)));
  for (; i < count; ++i) y[i] = a * y[i] + b * x[i];
}

// The decay is folded into the key and into the update, so the state is written only once.
[[gnu::noinline]] void step(const LinearAttention& p, size_t sequence, size_t head, size_t token, float* state,
                            float* work) {
  const size_t rows = p.key_size, columns = p.value_size;
  float* const gates = work;
  float* const weights = gates + rows;
  float* const correction = weights + rows;
  const float* k = p.k.row(sequence, head, token);
  const float* v = p.v.row(sequence, head, token);

  const float* decay = p.decay.data != nullptr ? p.decay.row(sequence, head, token) : nullptr;
  float gate = 1;
  for (size_t i = 0; i < rows; ++i) {
    if (decay != nullptr && (i == 0 || p.decay.column_stride != 0)) gate = std::exp(decay[i]);
    gates[i] = gate;
    weights[i] = gate * k[i];
  }
  if (p.beta.data != nullptr) {
    const float beta = *p.beta.row(sequence, head, token);
    std::memset(correction, 0, columns * sizeof(float));
    add_rows(state, columns, rows, columns, {.count = 1, .x = weights, .y = correction});
    blend(-beta, correction, beta, v, columns);
    v = correction;
  }
  for (size_t i = 0; i < rows; ++i) blend(gates[i], state + i * columns, k[i], v, columns);

  for (size_t member = head * p.group; member < (head + 1) * p.group; ++member) {
    const float* q = p.q.row(sequence, member, token);
    for (size_t i = 0; i < rows; ++i) weights[i] = p.scale * q[i];
    float* y = p.y.row(sequence, member, token);
    std::memset(y, 0, columns * sizeof(float));
    add_rows(state, columns, rows, columns, {.count = 1, .x = weights, .y = y});
  }
}

}  // namespace

void attend(const LinearAttention& p) {
  const Scratch scratch = Scratch::of<float>(int64_t{2} * p.key_size + p.value_size);
  parallel_tasks(p.batch * p.kv_heads, [&](size_t task, size_t thread) {
    float* const state = p.state + task * p.key_size * p.value_size;
    for (size_t token = 0; token < p.tokens; ++token) {
      step(p, task / p.kv_heads, task % p.kv_heads, token, state, scratch.get<float>(thread));
    }
  });
}

}  // namespace weft::kernels
