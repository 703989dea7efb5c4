#include "gpu/rules/cache.h"

namespace weft::gpu {
namespace {

constexpr Dim kCapacityStep = 256;

}  // namespace

bool is_kv_cache(const Value& value) {
  const View* view = view_of(value);
  return view != nullptr ? view->memory->cache_shape.rank() > 0 : value.is_kv_cache();
}

View extend_cache(Step& step, size_t input, const Shape& shape, DType stored) {
  const size_t axis = shape.rank() - 2;
  const Dim rows = shape[axis], kept = step.has_input(input) ? step.shape(input)[axis] : 0;
  const bool grows = step.has_input(input) && is_kv_cache(step.value(input));
  Shape roomy = shape;
  if (const View* past = grows ? view_of(step.value(input)) : nullptr) {
    Allocation& memory = *past->memory;
    roomy[axis] = memory.cache_shape.dim(-2);
    const bool is_whole = past->offset == 0 && roomy == memory.cache_shape && past->strides == roomy.strides();
    if (is_whole && past->stored == stored && rows <= roomy[axis] &&
        (memory.taken == kept || past->memory.use_count() == 1)) {
      memory.taken = rows;
      return past->sliced(axis, 0, rows);
    }
  }
  roomy[axis] = grows ? round_up(rows + rows / 4, kCapacityStep) : rows;
  const View cache = step.allocate(roomy, stored);
  if (grows) {
    cache.memory->cache_shape = roomy;
    cache.memory->taken = rows;
  }
  if (kept > 0) step.copy(step.view(input), cache.sliced(axis, 0, kept));
  return cache.sliced(axis, 0, rows);
}

}  // namespace weft::gpu
