#include "kernels/attention/attention.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/random.h"
#include "kernels/attention/linear_attention.h"
#include "kernels/attention/rotary.h"
#include "kernels/gemm/matvec.h"

namespace weft::kernels {
namespace {

// Random [2, heads, rows, columns], stored by row or by column.
struct Array {
  Array(Random& random, size_t heads, size_t rows, size_t columns, bool by_column = false)
      : values(2 * heads * rows * columns),
        view{values.data(), heads * rows * columns, rows * columns, by_column ? 1 : columns, by_column ? rows : 1} {
    for (float& value : values) value = static_cast<float>(2 * random.uniform() - 1);
  }
  double operator()(size_t b, size_t h, size_t i, size_t j) const { return view.row(b, h, i)[j * view.column_stride]; }

  std::vector<float> values;
  Heads view;
};

TEST(Attention, MatchesPlainLoops) {
  Random random(1);
  const auto pick = [&](std::initializer_list<size_t> sizes) { return sizes.begin()[random.next() % sizes.size()]; };
  for (int round = 0; round < 40; ++round) {
    const size_t group = pick({1, 3}), queries = pick({1, 2, 9, 101}), keys = pick({1, 7, 96, 199});
    const size_t size = pick({1, 11, 16}), value_size = pick({3, 43});
    const Array q(random, 2 * group, queries, size, round % 5 == 0), k(random, 2, keys, size, round % 7 == 0);
    const Array v(random, 2, keys, value_size), y(random, 2 * group, queries, value_size, round % 3 == 0);
    const Array bias(random, 2 * group, queries, keys);
    const ScoreStep step{.operand = bias.view};
    const KeySpan spans[] = {{keys, static_cast<int64_t>(keys) - static_cast<int64_t>(queries)}, {keys / 2, 0}};
    const Attention p{.batch = 2,
                      .heads = 2 * group,
                      .queries = queries,
                      .keys = keys,
                      .head_size = size,
                      .value_size = value_size,
                      .group = group,
                      .q = q.view,
                      .k = k.view,
                      .v = v.view,
                      .y = y.view,
                      .scale = 0.5F,
                      .steps = {&step, 1},
                      .spans = spans,
                      .causal = round % 2 == 0,
                      .window = pick({0, 0, 5})};
    attend(p);

    for (size_t row = 0; row < 4 * group * queries; ++row) {
      const size_t i = row % queries, h = row / queries % (2 * group), b = row / queries / (2 * group);
      std::vector<double> expected(value_size);
      double sum = 0;
      for (size_t j = 0; j < spans[b].length; ++j) {
        const int64_t age = spans[b].first_query + static_cast<int64_t>(i) - static_cast<int64_t>(j);
        if (p.causal && (age < 0 || (p.window != 0 && age >= static_cast<int64_t>(p.window)))) continue;
        double score = bias(b, h, i, j);
        for (size_t c = 0; c < size; ++c) score += 0.5 * q(b, h, i, c) * k(b, h / group, j, c);
        sum += std::exp(score);
        for (size_t c = 0; c < value_size; ++c) expected[c] += std::exp(score) * v(b, h / group, j, c);
      }
      for (size_t c = 0; c < value_size; ++c)
        ASSERT_NEAR(y(b, h, i, c), sum == 0 ? 0 : expected[c] / sum, 1e-5) << round;
    }
  }
}

TEST(Attention, SquareDistancesMatchPlainLoops) {
  Random random(2);
  const Array matrix(random, 1, 7, 19), x(random, 1, 1, 19);
  float y[7];
  square_distances(matrix.values.data(), 19, 7, 19, x.values.data(), y);
  for (size_t i = 0; i < 7; ++i) {
    double expected = 0;
    for (size_t c = 0; c < 19; ++c) expected += std::pow(matrix(0, 0, i, c) - x(0, 0, 0, c), 2);
    EXPECT_NEAR(y[i], expected, 1e-5);
  }
}

TEST(Attention, RotationMatchesPlainLoops) {
  Random random(3);
  const Array x(random, 1, 1, 23), y(random, 1, 1, 23), cos(random, 1, 1, 10), sin(random, 1, 1, 10);
  const size_t positions[] = {0, 0};
  for (const bool interleaved : {false, true}) {
    rotate({2, 1, 1, 23, x.view, y.view, 10, interleaved, cos.values.data(), sin.values.data(), positions});
    for (size_t i = 0; i < 10; ++i) {
      const size_t a = interleaved ? 2 * i : i, b = interleaved ? a + 1 : a + 10;
      EXPECT_NEAR(y(1, 0, 0, a), x(1, 0, 0, a) * cos.values[i] - x(1, 0, 0, b) * sin.values[i], 1e-6);
      EXPECT_NEAR(y(1, 0, 0, b), x(1, 0, 0, a) * sin.values[i] + x(1, 0, 0, b) * cos.values[i], 1e-6);
    }
    EXPECT_EQ(y(1, 0, 0, 22), x(1, 0, 0, 22));
  }
}

TEST(Attention, GatedDeltaRuleMatchesPlainLoops) {
  Random random(4);
  const size_t rows = 5, columns = 43;
  const Array q(random, 1, 1, rows), k(random, 1, 1, rows), decay(random, 1, 1, rows), beta(random, 1, 1, 1);
  const Array v(random, 1, 1, columns), y(random, 1, 1, columns), past(random, 1, rows, columns);
  std::vector<float> state = past.values;
  attend(LinearAttention{2, 1, 1, 1, rows, columns, q.view, k.view, v.view, y.view, decay.view, beta.view, 1,
                         state.data()});
  for (size_t c = 0; c < columns; ++c) {
    const auto decayed = [&](size_t i) { return std::exp(decay(1, 0, 0, i)) * past(1, 0, i, c); };
    double error = v(1, 0, 0, c), expected = 0;
    for (size_t i = 0; i < rows; ++i) error -= k(1, 0, 0, i) * decayed(i);
    for (size_t i = 0; i < rows; ++i)
      expected += q(1, 0, 0, i) * (decayed(i) + k(1, 0, 0, i) * beta(1, 0, 0, 0) * error);
    EXPECT_NEAR(y(1, 0, 0, c), expected, 1e-5);
  }
}

}  // namespace
}  // namespace weft::kernels
