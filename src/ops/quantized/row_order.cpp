#include "ops/quantized/row_order.h"

#include "core/checked.h"
#include "core/parallel.h"

namespace weft {

RowOrder::RowOrder(std::span<const int32_t> groups, size_t group_count, size_t block_size) : block_size_(block_size) {
  std::vector<size_t> sizes(group_count);
  for (const int32_t group : groups) ++sizes[static_cast<size_t>(group)];
  std::vector<size_t> next_place(group_count);
  for (uint32_t group = 0; group < group_count; ++group) {
    next_place[group] = block_count() * block_size;
    group_of_block_.insert(group_of_block_.end(), ceil_div(sizes[group], block_size), group);
  }

  std::vector<uint8_t> taken(block_count() * block_size);
  for (const int32_t group : groups) {
    places_.push_back(static_cast<uint32_t>(next_place[static_cast<size_t>(group)]++));
    taken[places_.back()] = 1;
  }
  // The stored rows beyond K meet only zeros, but must be given back too.
  for (uint32_t place = 0; places_.size() < group_count * block_size; ++place) {
    if (taken[place] == 0) places_.push_back(place);
  }
}

Tensor RowOrder::move_quants(const Tensor& source, size_t bits, bool restores) const {
  const size_t bytes = (restores ? places_.size() : block_count() * block_size_) / (8 / bits);
  Tensor target = Tensor::zeros(DType::kUint8, {source.shape()[0], static_cast<Dim>(bytes)});
  const unsigned mask = (1U << bits) - 1;
  parallel_for(source.size(0), 4 * places_.size(), [&](size_t begin, size_t end) {
    for (size_t column = begin; column < end; ++column) {
      const uint8_t* read = source.data<uint8_t>() + column * source.size(1);
      uint8_t* written = target.data<uint8_t>() + column * bytes;
      for (size_t row = 0; row < places_.size(); ++row) {
        const uint64_t from = uint64_t{restores ? places_[row] : row} * bits;
        const uint64_t to = uint64_t{restores ? row : places_[row]} * bits;
        written[to / 8] |= static_cast<uint8_t>((read[from / 8] >> from % 8 & mask) << to % 8);
      }
    }
  });
  return target;
}

Tensor RowOrder::arrange_weights(const Tensor& weights, size_t bits) const { return move_quants(weights, bits, false); }

Tensor RowOrder::restore_weights(const Tensor& arranged, size_t bits) const {
  return move_quants(arranged, bits, true);
}

Tensor RowOrder::arrange_parameters(const Tensor& parameters) const {
  Tensor arranged(DType::kFloat32, {parameters.shape()[0], static_cast<Dim>(block_count())});
  auto* target = arranged.data<float>();
  for (size_t column = 0; column < parameters.size(0); ++column) {
    const float* source = parameters.data<float>() + column * parameters.size(1);
    for (const uint32_t group : group_of_block_) *target++ = source[group];
  }
  return arranged;
}

Tensor RowOrder::arrange_activations(const Tensor& a) const {
  const size_t k = a.size(-1);
  const size_t depth = block_count() * block_size_;
  Tensor arranged = Tensor::zeros(DType::kFloat32, {a.shape().product(0, a.rank() - 1), static_cast<Dim>(depth)});
  parallel_for(arranged.size(0), 2 * k, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      const float* source = a.data<float>() + row * k;
      float* target = arranged.data<float>() + row * depth;
      for (size_t i = 0; i < k; ++i) target[places_[i]] = source[i];
    }
  });
  return arranged;
}

}  // namespace weft
