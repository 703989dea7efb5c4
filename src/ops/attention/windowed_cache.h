#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/attention/head_view.h"

namespace weft {

// GroupQueryAttention's `sliding_window_cache`: a cache of fixed capacity that holds the latest keys from its first row
// on. When it is full, it drops all that the window no longer needs at once.
class WindowedCache {
 public:
  // `spans` count from the start of each sequence.
  WindowedCache(size_t capacity, size_t window, std::span<const kernels::KeySpan> spans);

  // The same spans, counted from the first key that the past holds.
  std::span<const kernels::KeySpan> held_spans() const { return held_; }
  // How many keys a sequence had dropped before this run.
  size_t dropped_before(size_t sequence) const { return dropped(static_cast<size_t>(spans_[sequence].first_query)); }

  // Returns what the past at `input` holds with `fresh` after it, in `storage`, and sets the present at `output`.
  HeadView append(RunContext& ctx, size_t input, const HeadView& fresh, size_t output, Tensor& storage) const;

 private:
  size_t dropped(size_t length) const;

  size_t capacity_, window_;
  std::span<const kernels::KeySpan> spans_;
  std::vector<kernels::KeySpan> held_;
};

}  // namespace weft
