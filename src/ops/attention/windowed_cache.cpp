#include "ops/attention/windowed_cache.h"

namespace weft {

WindowedCache::WindowedCache(size_t capacity, size_t window, std::span<const kernels::KeySpan> spans)
    : capacity_(capacity), window_(window), spans_(spans) {
  for (size_t i = 0; i < spans.size(); ++i) {
    const size_t gone = dropped_before(i);
    held_.push_back({spans[i].length - gone, spans[i].first_query - static_cast<int64_t>(gone)});
  }
}

size_t WindowedCache::dropped(size_t length) const {
  return length <= capacity_ ? 0 : round_up(length - capacity_, capacity_ - window_ + 1);
}

HeadView WindowedCache::append(RunContext& ctx, size_t input, const HeadView& fresh, size_t output,
                               Tensor& storage) const {
  const Tensor& past = ctx.input(input);
  Shape shape = past.shape();
  shape[2] += static_cast<Dim>(fresh.length);
  storage = Tensor(past.dtype(), shape);
  const Tensor present(past.dtype(), past.shape());
  for (size_t i = 0; i < held_.size(); ++i) {
    const HeadView all = view_heads(storage).slice_batch(i, 1);
    extend_cache(view_heads(past).slice_batch(i, 1), static_cast<size_t>(held_[i].first_query), fresh.slice_batch(i, 1),
                 all);
    const size_t leaving = dropped(spans_[i].length) - dropped_before(i);
    extend_cache({}, 0, all.slice_rows(leaving, held_[i].length - leaving), view_heads(present).slice_batch(i, 1));
  }
  ctx.set_output(output, present);
  return view_heads(storage);
}

}  // namespace weft
