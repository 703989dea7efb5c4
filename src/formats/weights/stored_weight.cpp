#include "formats/weights/stored_weight.h"

#include <map>

#include "core/checked.h"
#include "core/error.h"

namespace weft {

Shape StoredWeight::stored_shape() const {
  if (ggml_type == nullptr) return shape;
  Shape stored = shape;
  Dim& last = stored[stored.rank() - 1];
  last = checked_mul(last / static_cast<Dim>(ggml_type->block_size()), static_cast<Dim>(ggml_type->block_bytes));
  return stored;
}

int64_t StoredWeight::bytes() const {
  return checked_mul(stored_shape().product(), static_cast<int64_t>(width_of(dtype)));
}

void check_extents(std::span<const StoredWeight> weights, uint64_t file_size) {
  std::multimap<uint64_t, const StoredWeight*> by_offset;
  for (const StoredWeight& weight : weights) by_offset.emplace(weight.offset, &weight);
  const StoredWeight* previous = nullptr;
  for (const auto& [offset, weight] : by_offset) {
    const auto bytes = static_cast<uint64_t>(weight->bytes());
    if (offset > file_size || bytes > file_size - offset) {
      fail(ErrorCode::kInvalidModel,
           "the file is truncated or damaged: it has {} bytes, and \"{}\" needs {} from {} on", file_size, weight->name,
           bytes, offset);
    }
    if (bytes == 0) continue;
    if (previous != nullptr && previous->offset + static_cast<uint64_t>(previous->bytes()) > offset) {
      fail(ErrorCode::kInvalidModel, "the file is damaged: \"{}\" overlaps \"{}\"", weight->name, previous->name);
    }
    previous = weight;
  }
}

}  // namespace weft
