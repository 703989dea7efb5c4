// Shapes, sizes, conversions and memory.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "core/checked.h"
#include "core/convert.h"
#include "core/small_float.h"
#include "support.h"

namespace weft::testing {
namespace {

constexpr Dim k32 = Dim{1} << 32;

TEST(Shapes, BroadcastWithoutGuessing) {
  const Dim a = named_symbol("a");
  const Dim b = named_symbol("b");
  const Shape cases[][3] = {
      {{2, 1, 3}, {4, 1}, {2, 4, 3}},
      {{}, {5}, {5}},
      {{0, 1}, {1, 7}, {0, 7}},
      {{a, 1}, {a, b}, {a, b}},
      {{a}, {3}, {3}},
      {{a}, {b}, {kUnknownDim}},
      {{a}, Shape::unknown_rank(), Shape::unknown_rank()},
  };
  for (const auto& [x, y, expected] : cases) {
    EXPECT_EQ(format("{}", broadcast_shapes(x, y)), format("{}", expected));
    EXPECT_EQ(format("{}", broadcast_shapes(y, x)), format("{}", expected));
  }
  EXPECT_EQ(failure_of([] { broadcast_shapes({2, 0}, {2, 3}); }), ErrorCode::kOperatorFailed);
  EXPECT_FALSE(shapes_equal({kUnknownDim}, {kUnknownDim}));
  EXPECT_TRUE(shapes_equal({a, 2}, {a, 2}));
  EXPECT_FALSE(shapes_conflict({a, 2}, {b, 2}));
  EXPECT_EQ((Shape{a, 0}).product(), 0);
  EXPECT_EQ((Shape{a, 2}).product(), kUnknownDim);
}

TEST(Shapes, StepThroughElementsInTheOrderOfTheirStrides) {
  const Shape shape = {3, 1, 2, 5};
  const Shape strides = shape.strides();
  Shape index = Shape::filled(4, 0);
  Dim visited = 0;
  do {
    EXPECT_EQ(index[0] * strides[0] + index[2] * strides[2] + index[3] * strides[3], visited++);
  } while (next_index(index, shape));
  EXPECT_EQ(visited, 30);
}

TEST(Sizes, FailInsteadOfWrapping) {
  EXPECT_EQ(checked_mul(-3, k32), -3 * k32);
  EXPECT_EQ(failure_of([] { checked_mul(k32, k32); }), ErrorCode::kLimit);
  EXPECT_EQ(failure_of([] { checked_add(INT64_MAX, 1); }), ErrorCode::kLimit);
  EXPECT_EQ(failure_of([] { checked_add(kUnknownDim + 1, -1); }), ErrorCode::kLimit);
  EXPECT_EQ(failure_of([] { to_size(k32); }), ErrorCode::kLimit);
  EXPECT_EQ(failure_of([] { to_size(-1); }), ErrorCode::kLimit);
  EXPECT_EQ(failure_of([] { Shape::filled(kMaxRank, 1).push_back(1); }), ErrorCode::kLimit);
  for (const Shape& shape :
       {Shape{k32 / 4}, Shape{k32, k32}, Shape{1 << 16, 1 << 16}, Shape{0, k32}, Shape{k32 / 2, 0, 2}}) {
    EXPECT_EQ(failure_of([&] { Tensor::placeholder(DType::kFloat32, shape); }), ErrorCode::kLimit)
        << format("{}", shape);
  }
  EXPECT_EQ(failure_of([] { Tensor::zeros(DType::kInt8, {6}).view({2, 2}, 3); }), ErrorCode::kOperatorFailed);
}

TEST(Conversions, RoundToFloat16AsTheCompilerDoes) {
  Dice dice(1);
  for (int i = 0; i < 20000; ++i) {
    // Few enough bits that ties are common.
    const double value =
        std::ldexp(static_cast<double>(dice.between(-8192, 8192)), static_cast<int>(dice.between(-40, 5)));
    uint16_t bits = 0;
    convert(DType::kFloat64, &value, DType::kFloat16, &bits, 1);
    ASSERT_EQ(bits, std::bit_cast<uint16_t>(static_cast<_Float16>(value))) << value;
    ASSERT_EQ(decode_small_float(DType::kFloat16, bits), static_cast<float>(std::bit_cast<_Float16>(bits)));
  }
}

TEST(Conversions, KeepEveryFiniteSmallFloat) {
  for (const DType dtype : {DType::kFloat8E4M3FN, DType::kFloat8E4M3FNUZ, DType::kFloat8E5M2, DType::kFloat8E5M2FNUZ,
                            DType::kFloat8E8M0, DType::kFloat4E2M1}) {
    for (unsigned bits = 0; bits < 1U << bits_of(dtype); ++bits) {
      const auto byte = static_cast<uint8_t>(bits);
      const Tensor original = Tensor::from_data(dtype, {}, &byte);
      if (!std::isfinite(original.real_at(0))) continue;
      EXPECT_TRUE(convert(convert(original, DType::kFloat32), dtype).identical(original))
          << format("{} {}", dtype, bits);
    }
  }
}

TEST(Conversions, GiveAnIntegerForEveryFloat) {
  const struct {
    double value;
    DType to;
    int64_t expected;
  } cases[] = {{-2.9, DType::kInt32, -2},
               {NAN, DType::kInt64, 0},
               {INFINITY, DType::kInt32, INT32_MAX},
               {-1e300, DType::kInt64, INT64_MIN},
               {300, DType::kUint8, 44},
               {9, DType::kInt4, -7},
               {0.25, DType::kBool, 1}};
  for (const auto& [value, to, expected] : cases) EXPECT_EQ(Tensor::scalar(to, value).int_at(0), expected) << value;
}

TEST(Conversions, PackNarrowElementsLowestBitsFirst) {
  const Tensor values = convert(Tensor::from_ints(Shape{1, -2, 7, -8, -1}.dims()), DType::kInt4);
  Tensor packed = Tensor::zeros(DType::kInt4, {5});
  pack_elements(values, packed.data());
  EXPECT_EQ(packed_bytes(DType::kInt4, 5), 3);
  EXPECT_EQ(std::vector(packed.data<uint8_t>(), packed.data<uint8_t>() + 3), (std::vector<uint8_t>{0xe1, 0x87, 0x0f}));
  unpack_elements_in_place(packed);
  EXPECT_TRUE(packed.identical(values));
}

TEST(Strings, OutliveTheTensorTheyWereCopiedFrom) {
  const Tensor copy = Tensor::from_strings({3}, std::vector<std::string>{"one", "", "three"}).view({2}, 1).clone();
  EXPECT_EQ(copy.string_at(0), "");
  EXPECT_EQ(copy.string_at(1), "three");
}

TEST(BufferPool, ReusesATightFitAndForgetsWhatGoesUnused) {
  drain_pool();
  const std::byte* address = nullptr;
  {
    const PoolScope scope;
    address = Buffer(4096).data();
    EXPECT_EQ(reinterpret_cast<uintptr_t>(address) % kBufferAlignment, 0U);
    EXPECT_NE(Buffer(100).data(), address);
    const Buffer again(4000);
    EXPECT_EQ(again.data(), address);
    EXPECT_NE(Buffer(4000).data(), address);
    EXPECT_TRUE(again.unique());
    EXPECT_FALSE(Buffer(again).unique());
  }
  age_pool();
  EXPECT_GT(memory_stats().pooled_bytes, 0U);
  for (int run = 0; run < 8; ++run) age_pool();
  EXPECT_EQ(memory_stats().pooled_bytes, 0U);
}

TEST(BufferPool, CountsAsLiveOnlyWhatWasAskedFor) {
  drain_pool();
  const PoolScope scope;
  const uint64_t live = memory_stats().live_bytes;
  const std::byte* address = Buffer(4096).data();
  const Buffer smaller(3072);
  EXPECT_EQ(smaller.data(), address);
  EXPECT_EQ(memory_stats().live_bytes - live, 3072U);
  EXPECT_EQ(memory_stats().pooled_bytes, 1024U);
}

TEST(BufferPool, BalancesItsBooksThroughFailures) {
  const uint64_t live = memory_stats().live_bytes;
  {
    const ScarceMemory memory(1 << 16, 0);
    const PoolScope scope;
    Dice dice(2);
    std::vector<Buffer> held(600);
    for (int i = 0; i < 3000; ++i) held[dice.below(held.size())] = Buffer(dice.between(0, 5000));
    EXPECT_EQ(failure_of([] { Buffer::of<float>(1 << 20); }), ErrorCode::kOutOfMemory);
    EXPECT_EQ(failure_of([] { Buffer::of<float>(k32); }), ErrorCode::kLimit);
  }
  drain_pool();
  EXPECT_EQ(memory_stats().live_bytes, live);
  EXPECT_EQ(memory_stats().pooled_bytes, 0U);
}

}  // namespace
}  // namespace weft::testing
