#pragma once

#include <cstddef>

#include "kernels/attention/attention.h"
#include "ops/context.h"

// What the attention operators share: tensors seen as heads, the checks on them, and key-value caches.
namespace weft {

// The types of the operators that are defined for nothing wider than float32.
inline constexpr TypeSet kAttentionTypes = kHalfTypes | types(DType::kFloat32);

// Part of a tensor, as [batch, heads, length, size]. It does not keep the tensor alive.
struct HeadView : kernels::Heads {
  size_t batch = 0, heads = 0, length = 0, size = 0;
  size_t width = 0;  // Of an element.

  HeadView slice_batch(size_t first, size_t count) const;
  HeadView slice_heads(size_t first, size_t count) const;
  HeadView slice_rows(size_t first, size_t count) const;
};

// A tensor of shape [batch, heads, length, size], or [batch, length, heads * size] with the given number of heads.
HeadView view_heads(const Tensor& tensor, size_t heads = 1);
// The shape of that view, as far as it is known. Rejects an input that does not fit.
Shape infer_heads(const InferContext& ctx, size_t input, Dim heads);
// A tensor of rank up to 4, broadcast to any sizes.
kernels::Heads broadcast_heads(const Tensor& tensor);

// An attribute that counts heads. Rejects any that is not positive.
int64_t head_count(const OpContext& ctx, const char* name);
// `whole / parts`. Rejects a remainder.
Dim divide_among_heads(Dim whole, Dim parts);
// Rejects views of Q, K and V that do not belong together.
void check_heads(const Shape& q, const Shape& k, const Shape& v);
// Checks the past keys at `input` and the past values after them against the new ones, and returns their length.
Dim infer_past(const InferContext& ctx, size_t input, const Shape& k, const Shape& v);
// Element `index` of an input that holds lengths, which must lie in [min, max].
size_t length_at(const Tensor& lengths, size_t index, int64_t min, int64_t max, const char* name);

// Copies `from` to the start of `to`.
void copy_heads(const HeadView& from, const HeadView& to);
// Writes `kept` rows of `past` and then all of `fresh` to `present`, which may be `past` itself, and clears the rest.
void extend_cache(const HeadView& past, size_t kept, const HeadView& fresh, const HeadView& present);
// Keys or values of float32 in the type of a cache. `storage` may hold `x`, and keeps the result alive.
HeadView as_cached(const HeadView& x, DType cache_type, Tensor& storage);
// Returns the type in which the kernel will read the past keys at `input` and the past values after them, which are
// optional. 16-bit floats become float32, unless both are KV caches of one type and `may_append` is set.
DType settle_past(RunContext& ctx, size_t input, bool may_append);
// The rows of the past at `input`, which is optional.
size_t past_length(RunContext& ctx, size_t input);
// Returns `fresh` after `kept` rows of the past at `input`, which is optional, and gives the same to `output` if there
// is one. `storage` keeps the result alive, and may have more rows.
HeadView append_to_past(RunContext& ctx, size_t input, size_t kept, const HeadView& fresh, size_t output,
                        Tensor& storage);

// The attribute "scale", or 1 / sqrt(head_size) if it is absent or zero.
float attention_scale(const OpContext& ctx, size_t head_size);
// Sizes, layouts and the scale. The rest has its defaults.
kernels::Attention attention_problem(const OpContext& ctx, const HeadView& q, const HeadView& k, const HeadView& v,
                                     const HeadView& y);

}  // namespace weft
