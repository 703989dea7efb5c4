#include "kernels/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/checked.h"
#include "core/limits.h"
#include "core/parallel.h"
#include "kernels/elementwise/activation.h"
#include "kernels/elementwise/cast.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matvec.h"
#include "kernels/reduction/softmax.h"
#include "kernels/simd/math.h"

namespace weft::kernels {
namespace {

using simd::kInfinity;

// Up to this many rows for each head of K and V, packing them would cost more than it saves.
constexpr size_t kMaxDirectRows = 8;
constexpr size_t kDirectTile = 32;
// Rows in a block, and keys in a tile that causal attention may skip. Both are multiples of the GEMM's tile.
constexpr size_t kMaxBlockRows = 48;
constexpr size_t kCausalTile = 96;

bool reads_directly(const Attention& p) {
  const bool is_wanted = p.group * p.queries <= kMaxDirectRows || p.independent_rows || p.kv_type != DType::kFloat32;
  return is_wanted && p.k.column_stride == 1 && p.v.column_stride == 1;
}

size_t rows_per_block(const Attention& p, bool direct) {
  const size_t rows = p.group * p.queries;
  // Direct rows share a block, and so their keys, unless that would leave threads idle.
  if (direct && rows <= kMaxDirectRows) return p.batch * (p.heads / p.group) >= thread_count() ? rows : 1;
  // Small blocks spread better over threads; large ones read less of a head that has outgrown the cache.
  return std::min(rows, p.keys > 512 ? kMaxBlockRows : kMaxBlockRows / 2);
}

[[gnu::noinline]] void fill_row(float* x, size_t count, float value) {
  for (; count >= 4; count -= 4, x += 4) simd::store(x, simd::splat(value));
  if (count != 0) simd::store_partial(x, simd::splat(value), count);
}

// y = x * factor
[[gnu::noinline]] void scale_row(const float* x, size_t x_stride, float factor, float* y, size_t y_stride,
                                 size_t count) {
  if (x_stride == 1 && y_stride == 1) {
    const simd::f32x4 factors = simd::splat(factor);
    simd::map(x, y, count, [=](simd::f32x4 v) { return v * factors; });
    return;
  }
  for (size_t i = 0; i < count; ++i) y[i * y_stride] = x[i * x_stride] * factor;
}

template <class F>
WEFT_INLINE void combine(float* scores, const float* operand, size_t stride, size_t count, F f) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    simd::store(scores + i, f(simd::load(scores + i), stride != 0 ? simd::load(operand + i) : simd::splat(*operand)));
  }
  for (; i < count; ++i) scores[i] = f(scores[i], operand[i * stride]);
}

[[gnu::noinline]] void fill_where(float* scores, const uint8_t* flags, size_t stride, size_t count, uint8_t flag,
                                  float fill) {
  if (stride == 0) return fill_row(scores, *flags == flag ? count : 0, fill);
  // Each lane picks its own byte out of four flags.
  const simd::u32x4 lanes = {1, 1 << 8, 1 << 16, 1 << 24}, wanted = lanes * uint32_t{flag};
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    uint32_t four;
    __builtin_memcpy(&four, flags + i, sizeof four);
    simd::store(scores + i,
                simd::select((simd::splat(four) & lanes) == wanted, simd::splat(fill), simd::load(scores + i)));
  }
  for (; i < count; ++i) scores[i] = flags[i] == flag ? fill : scores[i];
}

[[gnu::noinline]] bool all_finite(const float* x, size_t count) {
  // Infinity and NaN give NaN when multiplied by zero.
  simd::f32x4 zeros = {};
  for (size_t i = 0; i < count; i += 4) {
    const simd::f32x4 v = i + 4 <= count ? simd::load(x + i) : simd::load_partial(x + i, count - i);
    zeros += v * 0;
  }
  return simd::sum_lanes(zeros) == 0;
}

// A row of scores, as its sequence, query head and query.
struct Row {
  size_t sequence, head, query;
};

[[gnu::noinline]] void apply_step(const ScoreStep& step, Row row, KeyRange keys, float* scores) {
  using Kind = ScoreStep::Kind;
  const size_t stride = step.operand.column_stride, count = keys.end - keys.begin;
  scores += keys.begin;
  if (step.kind >= Kind::kFillUnless) {
    const uint8_t* flags = step.operand.row<uint8_t>(row.sequence, row.head, row.query) + keys.begin * stride;
    return fill_where(scores, flags, stride, count, step.kind == Kind::kFillIf ? 1 : 0, step.fill);
  }
  const float* operand = step.operand.row(row.sequence, row.head, row.query) + keys.begin * stride;
  if (step.kind == Kind::kAdd) {
    combine(scores, operand, stride, count, [](auto a, auto b) { return a + b; });
  } else if (step.kind == Kind::kMultiply) {
    combine(scores, operand, stride, count, [](auto a, auto b) { return a * b; });
  } else if (step.kind == Kind::kDivide) {
    combine(scores, operand, stride, count, [](auto a, auto b) { return a / b; });
  } else {
    combine(scores, operand, stride, count, [](auto a, auto b) { return a < b ? b : a; });
  }
}

// Sets the scores that lie in `outer` but not in `inner`.
void fill_around(float* scores, KeyRange outer, KeyRange inner, float value) {
  if (inner.begin > outer.begin) fill_row(scores + outer.begin, inner.begin - outer.begin, value);
  if (outer.end > inner.end) fill_row(scores + inner.end, outer.end - inner.end, value);
}

[[gnu::noinline]] void report(const Attention& p, Row row, const float* scores, float factor = 1) {
  const size_t index = (row.sequence * p.heads + row.head) * p.queries + row.query;
  scale_row(scores, 1, factor, static_cast<float*>(p.scores) + index * p.keys, 1, p.keys);
}

// Turns the `computed` scores of a row into weights, and returns the factor that normalises them.
[[gnu::noinline]] float weigh(const Attention& p, Row row, KeyRange computed, float* scores) {
  const auto reports = [&](ScoreStage stage) { return p.scores != nullptr && p.stage == stage; };
  const KeyRange seen = p.visible(row.sequence, row.query);
  float* const x = scores + seen.begin;
  const size_t count = seen.end - seen.begin;

  if (reports(ScoreStage::kScaled)) report(p, row, scores);
  if (p.softcap > 0) {
    float* const capped = scores + computed.begin;
    const size_t length = computed.end - computed.begin;
    scale_row(capped, 1, 1 / p.softcap, capped, 1, length);
    activate({.kind = Activation::Kind::kTanh}, capped, capped, length);
    scale_row(capped, 1, p.softcap, capped, 1, length);
  }
  if (reports(ScoreStage::kCapped)) report(p, row, scores);
  if (count != 0) {
    for (const ScoreStep& step : p.steps) apply_step(step, row, seen, scores);
  }
  if (reports(ScoreStage::kMasked)) {
    fill_around(scores, computed, seen, p.hidden_score);
    report(p, row, scores);
  }

  float top = row_max(x, count);
  if (p.sinks != nullptr) top = std::max(top, p.sinks[row.head]);
  if (top == -kInfinity && p.undefined_row == UndefinedRow::kZeroIfMasked) top = 0;
  float sum = exp_and_sum(x, x, count, top);
  if (p.sinks != nullptr) sum += std::exp(p.sinks[row.head] - top);
  if (std::isnan(sum) && p.undefined_row == UndefinedRow::kZeroWeights) {
    fill_row(x, count, 0);
    sum = 0;
  }
  fill_around(scores, computed, seen, 0);
  const float factor = sum == 0 ? 1 : 1 / sum;
  if (reports(ScoreStage::kProbabilities)) report(p, row, scores, factor);
  return factor;
}

// The rows that share a head of K and V are ordered by query first, so that those of a block see much the same keys.
// Packed blocks and tiles follow from the shapes alone, which keeps results the same at any thread count.
class Blocks {
 public:
  explicit Blocks(const Attention& problem)
      : p_(problem),
        rows_(p_.group * p_.queries),
        direct_(reads_directly(p_)),
        widen_(find_cast_loop(p_.kv_type, DType::kFloat32)),
        block_rows_(rows_per_block(p_, direct_)),
        blocks_(ceil_div(rows_, block_rows_)),
        tile_(p_.causal ? kCausalTile : std::max<size_t>(p_.keys, 1)),
        // The padding keeps the rows of a block out of one cache set.
        score_stride_(to_size(round_up<int64_t>(p_.keys, 16) | 16)),
        k_tile_size_(direct_ ? 0 : round_up<size_t>(packed_b_size(p_.head_size, tile_), 16)),
        tile_size_(direct_ ? 0 : k_tile_size_ + round_up<size_t>(packed_b_size(tile_, p_.value_size), 16)),
        tiles_(Scratch::of<float>(widen_ != nullptr ? checked_mul(kDirectTile, std::max(p_.head_size, p_.value_size))
                                                    : checked_mul(tile_size_, ceil_div(p_.keys, tile_)) + 1)),
        work_(Scratch::of<float>(checked_mul(block_rows_, int64_t{1} + score_stride_ + p_.head_size + p_.value_size))) {
  }

  void run() {
    const int64_t cost =
        checked_mul(block_rows_ * (static_cast<int64_t>(p_.keys) + 1), (p_.head_size + p_.value_size) / 2 + 8);
    const size_t count = p_.batch * (p_.heads / p_.group) * blocks_;
    parallel_for(count, to_size(std::min<int64_t>(cost, 1 << 24)), [&](size_t begin, size_t end, size_t thread) {
      for (size_t i = begin; i < end; ++i) run_block(i / blocks_, i % blocks_ * block_rows_, thread);
    });
  }

 private:
  // What a thread has in its tiles. It packs a head as it meets it, so the packed form is still in its own cache.
  struct Held {
    size_t head = SIZE_MAX;
    KeyRange keys = {};
  };

  struct Block {
    size_t shared_head, sequence, head, count;  // The head is that of K and V.
    float *scores, *q, *y, *tiles;
    Row rows[kMaxBlockRows];
    float factors[kMaxBlockRows];
  };

  struct FloatRows {
    const float* data;
    size_t stride;
  };

  // Up to kDirectTile rows of K or V, which are valid until the next call.
  FloatRows floats_of(const Heads& x, const Block& b, size_t key, size_t count, size_t size) const {
    if (widen_ == nullptr) return {x.row(b.sequence, b.head, key), x.row_stride};
    const size_t at_once = x.row_stride == size ? count : 1;
    for (size_t i = 0; i < count; i += at_once) {
      widen_(x.row<uint16_t>(b.sequence, b.head, key + i), b.tiles + i * size, at_once * size);
    }
    return {b.tiles, size};
  }

  KeyRange needed(const Row& row) const {
    return p_.scores != nullptr ? KeyRange{0, p_.keys} : p_.visible(row.sequence, row.query);
  }

  [[gnu::noinline]] void run_block(size_t shared_head, size_t first_row, size_t thread) {
    const size_t kv_heads = p_.heads / p_.group;
    Block b;
    b.shared_head = shared_head;
    b.sequence = shared_head / kv_heads;
    b.head = shared_head % kv_heads;
    b.count = std::min(block_rows_, rows_ - first_row);
    b.scores = work_.get<float>(thread);
    b.q = b.scores + block_rows_ * score_stride_;
    b.y = b.q + block_rows_ * p_.head_size;
    b.tiles = tiles_.get<float>(thread);
    for (size_t i = 0; i < b.count; ++i) {
      const Row row =
          b.rows[i] = {b.sequence, b.head * p_.group + (first_row + i) % p_.group, (first_row + i) / p_.group};
      scale_row(p_.q.row(row.sequence, row.head, row.query), p_.q.column_stride, p_.scale, b.q + i * p_.head_size, 1,
                p_.head_size);
    }
    const KeyRange keys = {needed(b.rows[0]).begin, needed(b.rows[b.count - 1]).end};
    direct_ ? multiply_directly(b, keys) : multiply_packed(b, keys, thread);
    for (size_t i = 0; i < b.count; ++i) {
      if (!all_finite(b.y + i * p_.value_size, p_.value_size) && !std::isnan(b.factors[i])) mix_alone(b, i);
      scale_row(b.y + i * p_.value_size, 1, b.factors[i], p_.y.row(b.sequence, b.rows[i].head, b.rows[i].query),
                p_.y.column_stride, p_.value_size);
    }
  }

  // The products give hidden keys a weight of zero, which does not hide an infinity or a NaN, and they may overflow,
  // since their weights are not normalised. This mixes one row's values again, with neither shortcut.
  [[gnu::noinline]] void mix_alone(Block& b, size_t i) const {
    const KeyRange seen = p_.visible(b.sequence, b.rows[i].query);
    float* const weights = b.scores + i * score_stride_ + seen.begin;
    float* const y = b.y + i * p_.value_size;
    const size_t count = seen.end - seen.begin;
    scale_row(weights, 1, std::exchange(b.factors[i], 1), weights, 1, count);
    fill_row(y, p_.value_size, 0);
    for (size_t key = 0; key < count; ++key) {
      const float* value = floats_of(p_.v, b, seen.begin + key, 1, p_.value_size).data;
      for (size_t j = 0; j < p_.value_size; ++j) y[j] += weights[key] * value[j * p_.v.column_stride];
    }
  }

  // The rows take turns on a few keys at a time, so only the first has to fetch them. No row affects another's result.
  [[gnu::noinline]] void multiply_directly(Block& b, KeyRange keys) const {
    for (size_t key = keys.begin; key < keys.end; key += kDirectTile) {
      const size_t n = std::min(kDirectTile, keys.end - key);
      const FloatRows k = floats_of(p_.k, b, key, n, p_.head_size);
      dot_rows_with_each(k.data, k.stride, n, p_.head_size,
                         {b.count, b.q, p_.head_size, b.scores + key, score_stride_});
    }
    for (size_t i = 0; i < b.count; ++i) b.factors[i] = weigh(p_, b.rows[i], keys, b.scores + i * score_stride_);
    fill_row(b.y, b.count * p_.value_size, 0);
    for (size_t key = keys.begin; key < keys.end; key += kDirectTile) {
      const size_t n = std::min(kDirectTile, keys.end - key);
      const FloatRows v = floats_of(p_.v, b, key, n, p_.value_size);
      add_rows(v.data, v.stride, n, p_.value_size, {b.count, b.scores + key, score_stride_, b.y, p_.value_size});
    }
  }

  [[gnu::noinline]] void multiply_packed(Block& b, KeyRange keys, size_t thread) {
    const size_t length = p_.spans != nullptr && p_.scores == nullptr ? p_.spans[b.sequence].length : p_.keys;
    keys = {keys.begin / tile_ * tile_, std::min(round_up(keys.end, tile_), length)};
    Held& held = held_[thread];
    if (held.head != b.shared_head || keys.begin < held.keys.begin) held = {b.shared_head, {keys.begin, keys.begin}};
    float* const tiles = b.tiles;
    for (size_t key = keys.begin; key < keys.end; key += tile_) {
      const size_t n = std::min(tile_, length - key);
      float* const tile = tiles + key / tile_ * tile_size_;
      if (key >= held.keys.end) {
        pack_b(p_.k.row(b.sequence, b.head, key), p_.k.column_stride, p_.k.row_stride, p_.head_size, n, tile);
        pack_b(p_.v.row(b.sequence, b.head, key), p_.v.row_stride, p_.v.column_stride, n, p_.value_size,
               tile + k_tile_size_);
      }
      gemm({b.count, n, p_.head_size, b.q, p_.head_size, tile, b.scores + key, score_stride_});
    }
    held.keys = {keys.begin, std::max(held.keys.end, keys.end)};
    for (size_t i = 0; i < b.count; ++i) b.factors[i] = weigh(p_, b.rows[i], keys, b.scores + i * score_stride_);
    if (keys.begin >= keys.end) fill_row(b.y, b.count * p_.value_size, 0);
    for (size_t key = keys.begin; key < keys.end; key += tile_) {
      gemm({b.count, p_.value_size, std::min(tile_, length - key), b.scores + key, score_stride_,
            tiles + key / tile_ * tile_size_ + k_tile_size_, b.y, p_.value_size,
            Epilogue{.residual = key == keys.begin ? nullptr : b.y}});
    }
  }

  const Attention& p_;
  const size_t rows_;
  const bool direct_;
  CastLoop* const widen_;  // Null for float32.
  const size_t block_rows_, blocks_, tile_, score_stride_, k_tile_size_, tile_size_;
  const Scratch tiles_, work_;
  Held held_[kMaxThreads];
};

}  // namespace

[[gnu::noinline]] KeyRange Attention::visible(size_t sequence, size_t query) const {
  const KeySpan span = spans != nullptr ? spans[sequence] : KeySpan{keys, 0};
  if (!causal) return {0, span.length};
  const auto clamp = [&](int64_t key) { return static_cast<size_t>(std::clamp<int64_t>(key, 0, span.length)); };
  const int64_t end = span.first_query + static_cast<int64_t>(query) + 1;
  return {window == 0 ? 0 : clamp(end - static_cast<int64_t>(window)), clamp(end)};
}

void attend(const Attention& problem) {
  if (problem.batch != 0 && problem.heads != 0 && problem.queries != 0) Blocks(problem).run();
}

}  // namespace weft::kernels
