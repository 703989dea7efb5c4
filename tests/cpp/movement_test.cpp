// The copying and ranking kernels against plain loops.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/random.h"
#include "core/shape.h"
#include "kernels/movement/copy.h"
#include "kernels/reduction/rank.h"

namespace weft {
namespace {

std::vector<uint8_t> random_bytes(Random& random, size_t count) {
  std::vector<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random.next());
  return bytes;
}

size_t offset_of(const Shape& index, const Shape& strides, Dim first) {
  return static_cast<size_t>(std::inner_product(index.begin(), index.end(), strides.begin(), first));
}

TEST(Copy, StridedMatchesAPlainLoop) {
  constexpr Dim kSizes[] = {1, 2, 3, 4, 5, 17, 33};
  constexpr Dim kSteps[] = {1, 1, 1, 1, 2, 0, -1};
  Random random(1);
  for (int round = 0; round < 600; ++round) {
    const size_t width = size_t{1} << random.next() % 4;
    const size_t rank = random.next() % 4;
    Shape sizes;
    Shape order;
    Shape padded;
    for (size_t i = 0; i < rank; ++i) {
      sizes.push_back(kSizes[random.next() % 7]);
      padded.push_back(sizes[i] + (random.next() % 4 == 0 ? 1 : 0));
      order.insert(random.next() % (i + 1), static_cast<Dim>(i));
    }
    Shape strides = sizes;
    Dim extent = 1;
    Dim first = 0;
    for (const Dim listed : order) {
      const auto axis = static_cast<size_t>(listed);
      const Dim step = kSteps[random.next() % 7];
      strides[axis] = step * extent;
      if (step < 0) first += (sizes[axis] - 1) * extent;
      if (step != 0) extent *= sizes[axis] * std::abs(step);
    }

    const std::vector<uint8_t> source = random_bytes(random, static_cast<size_t>(extent) * width);
    std::vector<uint8_t> actual = random_bytes(random, padded.count() * width);
    std::vector<uint8_t> expected = actual;
    const Shape target_strides = padded.strides();
    Shape index = Shape::filled(rank, 0);
    do {
      std::memcpy(&expected[offset_of(index, target_strides, 0) * width],
                  &source[offset_of(index, strides, first) * width], width);
    } while (next_index(index, sizes));
    kernels::copy_strided(&source[static_cast<size_t>(first) * width], strides.dims(), actual.data(),
                          target_strides.dims(), sizes.dims(), width);
    ASSERT_EQ(actual, expected) << "round " << round;
  }
}

TEST(Copy, TransposesAcrossTiles) {
  constexpr size_t kPlanes[][2] = {{2, 2051}, {2051, 2}, {3, 5477}, {5477, 3},
                                   {4, 4099}, {4099, 4}, {67, 263}, {263, 67}};
  Random random(2);
  for (const size_t width : {1, 2, 4, 8}) {
    for (const auto [rows, columns] : kPlanes) {
      const std::vector<uint8_t> source = random_bytes(random, rows * columns * width);
      std::vector<uint8_t> actual(source.size());
      std::vector<uint8_t> expected(source.size());
      for (size_t i = 0; i < rows * columns; ++i) {
        std::memcpy(&expected[(i % columns * rows + i / columns) * width], &source[i * width], width);
      }
      kernels::transpose(source.data(), actual.data(), 1, rows, columns, width);
      ASSERT_EQ(actual, expected) << rows << " by " << columns << " of width " << width;
    }
  }
}

TEST(Rank, TopKMatchesAStableSort) {
  Random random(3);
  for (int round = 0; round < 200; ++round) {
    const size_t length = 1 + random.next() % 1500;
    const size_t k = 1 + random.next() % (round % 2 == 0 ? length : std::min<size_t>(length, 40));
    const bool largest = round % 3 != 0;
    std::vector<float> row(length);
    for (float& value : row) value = static_cast<float>(random.next() % 301) / 7 - 20;
    std::vector<int64_t> expected(length);
    std::iota(expected.begin(), expected.end(), 0);
    std::stable_sort(expected.begin(), expected.end(), [&](int64_t a, int64_t b) {
      return row[static_cast<size_t>(largest ? b : a)] < row[static_cast<size_t>(largest ? a : b)];
    });
    expected.resize(k);
    std::vector<float> values(k);
    std::vector<int64_t> indices(k);
    kernels::top_k(row.data(), DType::kFloat32, {1, length, 1}, k, largest, values.data(), indices.data());
    ASSERT_EQ(indices, expected) << "round " << round;
    ASSERT_EQ(values.back(), row[static_cast<size_t>(expected.back())]);
  }
}

}  // namespace
}  // namespace weft
