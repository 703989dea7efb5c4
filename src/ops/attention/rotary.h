#pragma once

#include <cstddef>
#include <vector>

#include "ops/attention/head_view.h"

namespace weft {

// Checks that the cosines at `input` and the sines after them have the given rank and fit heads of this size.
void check_rotary_tables(const InferContext& ctx, size_t input, size_t rank, Dim head_size);
// `shape` must start with [batch or 1, length], for heads of shape `x`.
void check_tokens(const Shape& shape, const Shape& x, const char* name);

// The position of each token of `x`, from ids of shape [batch or 1, length], or from one id that is the first token's.
std::vector<int64_t> token_positions(const Tensor& ids, const HeadView& x);

// y = x rotated by the rows of the tables at `input` that `positions` choose. Rejects a position outside them.
void rotate_heads(const RunContext& ctx, size_t input, const std::vector<int64_t>& positions, bool interleaved,
                  const HeadView& x, const HeadView& y);

}  // namespace weft
