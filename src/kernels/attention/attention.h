#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/dtype.h"
#include "kernels/attention/heads.h"

// Y = softmax(scale * Q K^T, capped and masked) V in float32, a few rows of scores at a time.
namespace weft::kernels {

// Something done to the scores before the softmax, with an operand of shape [batch, heads, queries, keys].
struct ScoreStep {
  enum class Kind : uint8_t {
    kAdd,
    kMultiply,
    kDivide,
    kMaximum,     // The operand is never NaN.
    kFillUnless,  // The operand is bool, and the score becomes `fill` where it is false,
    kFillIf,      // or where it is true.
  };
  Kind kind = Kind::kAdd;
  float fill = 0;
  Heads operand;  // Its column stride is 0 or 1.
};

// The keys of one sequence in the batch.
struct KeySpan {
  size_t length;        // Those after it are padding, and are never read.
  int64_t first_query;  // Where query 0 stands among them, for causal attention. May be negative.
};

enum class ScoreStage : uint8_t { kScaled, kCapped, kMasked, kProbabilities };

// What a query gets if its softmax is not defined. One that may see no key at all always gets zeros.
enum class UndefinedRow : uint8_t {
  kNaN,
  kZeroIfMasked,  // Zeros if every score is minus infinity.
  kZeroWeights,   // Weights of zero, whatever made the softmax NaN.
};

struct KeyRange {
  size_t begin, end;
};

struct Attention {
  size_t batch = 0, heads = 0, queries = 0, keys = 0, head_size = 0, value_size = 0;
  size_t group = 1;  // Consecutive query heads that share one head of K and V.
  Heads q, k, v, y;
  DType kv_type = DType::kFloat32;  // K and V may be 16-bit floats, if their column strides are one.
  // Each query gets the same bits however many others there are, so that it makes no difference how a text was cut into
  // runs. It needs those strides too, and is slower for many queries.
  bool independent_rows = false;
  float scale = 1;
  float softcap = 0;  // If positive, a score s becomes softcap * tanh(s / softcap) before the steps.
  std::span<const ScoreStep> steps;
  const KeySpan* spans = nullptr;  // One per sequence. Without them all keys count, and query 0 stands at key 0.
  bool causal = false;
  size_t window = 0;             // If not zero, a causal query sees only this many keys, its own included.
  const float* sinks = nullptr;  // For each head, one more score, whose key has a value of zero.
  UndefinedRow undefined_row = UndefinedRow::kZeroIfMasked;
  // If set, receives the dense [batch, heads, queries, keys] scores. Padding is then read after all.
  void* scores = nullptr;
  ScoreStage stage = ScoreStage::kScaled;
  float hidden_score = -__builtin_inff();  // Reported at kMasked for a key that the query may not see.

  // The keys that a query may see. Neither bound falls as the query rises.
  KeyRange visible(size_t sequence, size_t query) const;
};

// Parallel. It allocates, so it may not be called from a parallel body.
void attend(const Attention& problem);

}  // namespace weft::kernels
