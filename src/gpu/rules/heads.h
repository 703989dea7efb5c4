#pragma once

#include "gpu/rule.h"

// Tensors as attention sees them, [sequence, head, token, element], and their rotary embedding.
namespace weft::gpu {

// From that shape, or from [sequence, token, heads * size].
View split_heads(Step& step, const View& x, Dim heads);

struct Rotation {
  View cosines, sines;
  bool is_interleaved = false;
  // A token's row of those is `first + sequence * sequence_step + token`, or what `positions` has at that index.
  Dim first = 0, sequence_step = 0;
  View positions;
};

// With the tables at that input and the next. `interleaved` is the attribute that says so.
Rotation rotation_at(Step& step, size_t tables, const char* interleaved);
// Checks the ids, as token_positions reads them.
void set_positions(Step& step, Rotation& rotation, const Tensor& ids, const View& heads);

// A kernel with all that rotary.wgsl needs, and no outputs yet.
Kernel rotary_kernel(Step& step, const char* files, const Rotation& rotation, const View& q, const View& y);
// Fills `y`, and returns it.
View rotate(Step& step, const Rotation& rotation, const View& x, const View& y);

}  // namespace weft::gpu
