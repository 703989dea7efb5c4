#include "kernels/attention/attention_gradient.h"

#include <algorithm>
#include <cmath>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matvec.h"
#include "kernels/reduction/softmax.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

constexpr size_t kQueries = 48;

struct Keys {
  size_t first, end;

  size_t count() const { return end - first; }
};

Keys seen_by(const AttentionGradient& p, size_t query) {
  const size_t end = std::min(query + 1, p.keys);
  return {std::min(p.window > 0 && query >= p.window ? query + 1 - p.window : 0, end), end};
}

// Turns a row of products into weights, and the gradient of those weights into that of the products.
void differentiate_row(float* weights, float* slopes, size_t count, const float* bias, float scale) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4)
    store(weights + i, load(weights + i) * scale + (bias != nullptr ? load(bias + i) : f32x4{}));
  for (; i < count; ++i) weights[i] = weights[i] * scale + (bias != nullptr ? bias[i] : 0);
  if (row_max(weights, count) == -INFINITY) {
    std::fill_n(weights, count, 0);
  } else {
    softmax_row(weights, weights, count);
  }
  float mean = 0;
  dot_rows(weights, count, 1, count, slopes, &mean);
  for (i = 0; i + 4 <= count; i += 4) store(slopes + i, load(weights + i) * (load(slopes + i) - mean) * scale);
  for (; i < count; ++i) slopes[i] = weights[i] * (slopes[i] - mean) * scale;
}

// One head. `key_sums` and `value_sums` are its shares of dk and dv, as [size, tokens].
[[clang::minsize]] void differentiate_head(const AttentionGradient& p, size_t head, float* key_sums, float* value_sums,
                                           float* scratch) {
  const size_t stride = p.heads * p.size, kv_stride = p.kv_heads * p.size,
               kv_start = head / (p.heads / p.kv_heads) * p.size;
  float* const weights = scratch;
  float* const slopes = weights + kQueries * p.tokens;
  float* const by_element = slopes + kQueries * p.tokens;
  float* const packed = by_element + kQueries * p.size;
  for (size_t first = 0; first < p.tokens; first += kQueries) {
    const size_t rows = std::min(kQueries, p.tokens - first), start = first * stride + head * p.size;
    const Keys keys = {seen_by(p, first).first, seen_by(p, first + rows - 1).end};
    const size_t n = keys.count(), keys_start = keys.first * kv_stride + kv_start;
    if (n == 0) continue;
    const auto multiply_by_keys = [&](const float* queries, const float* table, float* products) {
      pack_b(table + keys_start, 1, kv_stride, p.size, n, packed);
      gemm({rows, n, p.size, queries + start, stride, packed, products, n});
    };
    multiply_by_keys(p.q, p.k, weights);
    multiply_by_keys(p.dy, p.v, slopes);
    for (size_t row = 0; row < rows; ++row) {
      const Keys own = seen_by(p, first + row);
      const size_t skipped = row * n + own.first - keys.first;
      const float* bias = p.bias != nullptr
                              ? p.bias + head * p.bias_head_stride + (first + row) * p.bias_row_stride + own.first
                              : nullptr;
      if (own.count() > 0) differentiate_row(weights + skipped, slopes + skipped, own.count(), bias, p.scale);
      for (float* matrix : {weights, slopes}) {
        std::fill(matrix + row * n, matrix + skipped, 0);
        std::fill(matrix + skipped + own.count(), matrix + (row + 1) * n, 0);
      }
    }
    pack_b(p.k + keys_start, kv_stride, 1, n, p.size, packed);
    gemm({rows, p.size, n, slopes, n, packed, p.dq + start, stride});
    const auto add_over_queries = [&](const float* queries, const float* factors, float* sums) {
      for (size_t row = 0; row < rows; ++row) {
        for (size_t i = 0; i < p.size; ++i) by_element[i * rows + row] = queries[start + row * stride + i];
      }
      pack_b(factors, n, 1, rows, n, packed);
      gemm({p.size, n, rows, by_element, rows, packed, sums + keys.first, p.tokens, {.residual = sums + keys.first}});
    };
    add_over_queries(p.q, slopes, key_sums);
    add_over_queries(p.dy, weights, value_sums);
  }
}

}  // namespace

void attention_gradient(const AttentionGradient& p) {
  const size_t head_count = p.size * p.tokens, group = p.heads / p.kv_heads;
  const size_t longest = std::max(kQueries, p.size);
  const Buffer sums = Buffer::of<float>(checked_mul(2 * p.heads, head_count));
  const Scratch scratch = Scratch::of<float>(
      checked_mul(kQueries, 2 * p.tokens + p.size) +
      static_cast<int64_t>(std::max(packed_b_size(longest, p.tokens), packed_b_size(p.tokens, longest))));
  float* const key_sums = sums.data<float>();
  float* const value_sums = key_sums + p.heads * head_count;
  std::fill_n(key_sums, 2 * p.heads * head_count, 0);
  std::fill_n(p.dq, p.heads * head_count, 0);
  parallel_tasks(p.heads, [&](size_t head, size_t thread) {
    differentiate_head(p, head, key_sums + head * head_count, value_sums + head * head_count,
                       scratch.get<float>(thread));
  });
  parallel_for(p.kv_heads * p.size, 2 * group * p.tokens, [&](size_t begin, size_t end) {
    for (size_t element = begin; element < end; ++element) {
      const size_t first = element / p.size * group * head_count + element % p.size * p.tokens;
      for (size_t token = 0; token < p.tokens; ++token) {
        float key = 0, value = 0;
        for (size_t at = first + token; at < first + group * head_count; at += head_count) {
          key += key_sums[at];
          value += value_sums[at];
        }
        p.dk[token * p.kv_heads * p.size + element] = key;
        p.dv[token * p.kv_heads * p.size + element] = value;
      }
    }
  });
}

}  // namespace weft::kernels
