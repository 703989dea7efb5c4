#include "ops/ml/key_index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string_view>

#include "ops/invoke.h"

namespace weft {
namespace {

// A form in which equal elements have equal bytes.
Tensor canonical(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return tensor;
  if (!is_in(tensor.dtype(), kFloatTypes)) return convert_fast(tensor, DType::kInt64);
  Tensor reals = convert_fast(tensor, DType::kFloat64).clone();
  for (double& real : reals.span<double>()) {
    real = std::isnan(real) ? std::numeric_limits<double>::quiet_NaN() : real + 0.0;  // -0 + 0 is 0.
  }
  return reals;
}

std::string_view bytes_at(const Tensor& tensor, size_t index) {
  return tensor.dtype() == DType::kString ? tensor.string_at(index)
                                          : std::string_view(tensor.data<char>() + 8 * index, 8);
}

}  // namespace

KeyIndex::KeyIndex(const Tensor& keys)
    : keys_(canonical(keys)), mask_(std::bit_ceil(2 * keys.count() + 1) - 1), slots_(Buffer::of<uint32_t>(mask_ + 1)) {
  std::fill_n(slots_.data<uint32_t>(), mask_ + 1, static_cast<uint32_t>(keys_.count()));
  for (size_t i = 0; i < keys_.count(); ++i) slot_for(keys_, i) = static_cast<uint32_t>(i);
}

uint32_t& KeyIndex::slot_for(const Tensor& tensor, size_t index) const {
  const std::string_view key = bytes_at(tensor, index);
  for (size_t hash = std::hash<std::string_view>()(key);; ++hash) {
    uint32_t& slot = slots_.data<uint32_t>()[hash & mask_];
    if (slot == keys_.count() || bytes_at(keys_, slot) == key) return slot;
  }
}

Tensor KeyIndex::find(const Tensor& queries) const {
  const Tensor wanted = canonical(queries);
  Tensor positions(DType::kInt64, queries.shape());
  for (size_t i = 0; i < wanted.count(); ++i) positions.data<int64_t>()[i] = slot_for(wanted, i);
  return positions;
}

}  // namespace weft
