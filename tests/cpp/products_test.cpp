// The float32 GEMM and convolutions against plain loops, with every epilogue, on one thread and on three.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "kernels/conv/convolution.h"
#include "kernels/gemm/gemm_tiles.h"
#include "ops/conv/filters.h"
#include "processors.h"
#include "support.h"

namespace weft::testing {
namespace {

using kernels::Activation;
using kernels::Convolution;
using Kind = Activation::Kind;

double activated(const Activation& f, double x) {
  const double ramp = std::clamp(f.alpha * x + f.beta, 0.0, 1.0);
  switch (f.kind) {
    case Kind::kNone: return x;
    case Kind::kClamp: return std::clamp<double>(x, f.alpha, f.beta);
    case Kind::kLeakyRelu: return x < 0 ? f.alpha * x : x;
    case Kind::kSigmoid: return 1 / (1 + std::exp(-x));
    case Kind::kTanh: return std::tanh(x);
    case Kind::kHardSigmoid: return ramp;
    case Kind::kHardSwish: return x * ramp;
    case Kind::kSwish: return x / (1 + std::exp(-f.alpha * x));
    case Kind::kGelu: return x * (1 + std::erf(x / std::sqrt(2.0))) / 2;
    case Kind::kGeluTanh: return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
  }
  return NAN;
}

// Draws an epilogue, and checks that `compute` gives the plain `sums` under it. The last axis of `shape` has the bias.
void check_product(Dice& dice, const Shape& shape, const std::vector<double>& sums, double tolerance,
                   FunctionRef<void(float*, const kernels::Epilogue&)> compute, bool may_accumulate = false) {
  const Tensor bias = dice.floats({shape.dim(-1)});
  const Tensor residual = dice.floats(shape);
  const auto kind = static_cast<Kind>(dice.below(dice.one_in(2) ? 2 : 10));
  kernels::Epilogue epilogue = {dice.one_in(2) ? bias.data<float>() : nullptr,
                                dice.one_in(2) ? residual.data<float>() : nullptr,
                                {kind, kind == Kind::kClamp ? -0.5F : 0.25F, 0.75F}};
  const bool accumulates = may_accumulate && epilogue.residual != nullptr && dice.one_in(2);
  start_threads(3);
  Tensor results[2];
  for (Tensor& y : results) {
    const ThreadLimit limit(&y == results ? 1 : 3);
    y = accumulates ? residual.clone() : dice.floats(shape);
    if (accumulates) epilogue.residual = y.data<float>();
    compute(y.data<float>(), epilogue);
  }
  ASSERT_TRUE(results[0].identical(results[1]));
  for (size_t i = 0; i < sums.size(); ++i) {
    const double sum = sums[i] + (epilogue.bias != nullptr ? epilogue.bias[i % bias.count()] : 0) +
                       (epilogue.residual != nullptr ? residual.data<float>()[i] : 0);
    ASSERT_NEAR(results[0].data<float>()[i], activated(epilogue.activation, sum), tolerance)
        << "element " << i << ", activation " << static_cast<int>(kind);
  }
}

void check_gemm_of(Dice& dice, Dim m, Dim k, Dim n) {
  SCOPED_TRACE(format("{} by {} by {}", m, k, n));
  const Tensor a = dice.floats({m, k + dice.between(0, 1)});
  const Tensor b = dice.floats({k, n});
  const size_t rows = a.size(0), depth = b.size(0), columns = b.size(1), a_stride = a.size(1);
  const bool transposed = dice.one_in(2);
  const size_t k_stride = transposed ? 1 : columns;
  const size_t n_stride = transposed ? depth : 1;
  const float* x = a.data<float>();
  const float* w = b.data<float>();
  std::vector<double> sums(rows * columns);
  for (size_t i = 0; i < sums.size(); ++i) {
    double sum = 0;
    for (size_t j = 0; j < depth; ++j)
      sum += double{x[i / columns * a_stride + j]} * w[j * k_stride + i % columns * n_stride];
    sums[i] = sum;
  }
  const Buffer packed = Buffer::of<float>(static_cast<int64_t>(kernels::packed_b_size(depth, columns)));
  const auto multiply = [&](float* c, const kernels::Epilogue& epilogue) {
    kernels::pack_b(w, k_stride, n_stride, depth, columns, packed.data<float>());
    kernels::gemm({rows, columns, depth, x, a_stride, packed.data<float>(), c, columns, epilogue});
  };
  check_product(dice, {m, n}, sums, 1e-4, multiply, true);
}

void check_gemm() {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const Dim m = dice.pick({0, 1, 1, 2, 3, 4, 5, 6, 7, 13, 37, 263});
    const Dim n = dice.pick({1, 2, 3, 4, 5, 8, 9, 12, 17, 20, 31, 67, 131});
    const Dim k = m * n > 2000 ? dice.pick({1, 29}) : dice.pick({0, 1, 2, 3, 4, 7, 64, 385, 1031});
    check_gemm_of(dice, m, k, n);
  }
}

TEST(Gemm, MatchesPlainLoops) {
  const kernels::PanelForm chosen = kernels::panel_form;
  for (const kernels::PanelForm form : {kernels::kFusedForm, kernels::kUnfusedForm}) {
    SCOPED_TRACE(format("panels of {}", form.width));
    kernels::panel_form = form;
    on_each_processor(check_gemm);
  }
  kernels::panel_form = chosen;
}

// These are large enough for the tiles to load ahead, and the sanitizer checks that they stay within B.
TEST(Gemm, PrefetchesWithinB) {
  on_each_processor([] {
    Dice dice(0);
    for (const Dim m : {2, 4, 7, 8, 29, 67}) {
      for (const Dim n : {96, 100, 103}) check_gemm_of(dice, m, 697, n);
    }
  });
}

// Channels-last images, with the weights as ONNX has them.
struct Problem {
  Convolution conv;
  size_t groups = 1;
  bool transposed = false;
  Tensor x, weights;

  Shape image(const Shape& spatial, size_t channels) const {
    Shape shape = {static_cast<Dim>(conv.batch)};
    shape.append(spatial.dims());
    shape.push_back(static_cast<Dim>(channels));
    return shape;
  }

  void add_axis(Dice& dice, Dim input, Dim kernel, Dim stride, Dim dilation) {
    const Dim extent = (kernel - 1) * dilation + 1;
    const Dim before = dice.between(0, extent);
    const Dim after = dice.between(0, extent);
    conv.input.push_back(input);
    conv.kernel.push_back(kernel);
    conv.strides.push_back(stride);
    conv.dilations.push_back(dilation);
    conv.pads_begin.push_back(before);
    const Dim output = transposed ? (input - 1) * stride + extent - before - after + dice.between(0, stride - 1)
                                  : (input + before + after - extent) / stride + 1;
    conv.output.push_back(std::max<Dim>(output, 1));
  }

  void fill(Dice& dice) {
    Shape shape = {static_cast<Dim>(transposed ? conv.input_channels : conv.output_channels),
                   static_cast<Dim>((transposed ? conv.output_channels : conv.input_channels) / groups)};
    shape.append(conv.kernel.dims());
    weights = dice.floats(shape);
    x = dice.floats(image(conv.input, conv.input_channels));
    conv.x = x.data<float>();
  }

  // Adds what one input pixel gives one output pixel through a tap.
  void connect(size_t source, size_t target, size_t tap, double* sums) const {
    const size_t inputs = conv.input_channels / groups;
    const size_t outputs = conv.output_channels / groups;
    const size_t taps = conv.kernel.count();
    const float* w = weights.data<float>() + tap;
    for (size_t o = 0; o < conv.output_channels; ++o) {
      for (size_t i = 0; i < inputs; ++i) {
        const size_t channel = o / outputs * inputs + i;
        const size_t filter = transposed ? channel * outputs + o % outputs : o * inputs + i;
        sums[target * conv.output_channels + o] +=
            double{conv.x[source * conv.input_channels + channel]} * w[filter * taps];
      }
    }
  }

  // A transposed convolution has the same connections, with the two images in each other's place.
  std::vector<double> plain_sums() const {
    std::vector<double> sums(image(conv.output, conv.output_channels).count());
    const Shape& coarse = transposed ? conv.input : conv.output;
    const Shape& fine = transposed ? conv.output : conv.input;
    Shape at = Shape::filled(coarse.rank(), 0);
    Shape tap = at;
    const size_t pixels = coarse.count();
    const size_t taps = conv.kernel.count();
    for (size_t pixel = 0; pixel < conv.batch * pixels; ++pixel, next_index(at, coarse)) {
      for (size_t t = 0; t < taps; ++t, next_index(tap, conv.kernel)) {
        auto other = static_cast<Dim>(pixel / pixels);
        for (size_t axis = 0; axis < at.rank() && other >= 0; ++axis) {
          const Dim position = at[axis] * conv.strides[axis] + tap[axis] * conv.dilations[axis] - conv.pads_begin[axis];
          other = position >= 0 && position < fine[axis] ? other * fine[axis] + position : -1;
        }
        if (other < 0) continue;
        connect(transposed ? pixel : static_cast<size_t>(other), transposed ? static_cast<size_t>(other) : pixel, t,
                sums.data());
      }
    }
    return sums;
  }

  void check(Dice& dice, double tolerance, FunctionRef<void(const Convolution&)> apply) {
    SCOPED_TRACE(format("X {}, W {}, strides {}, dilations {}, pads {}, output {}", x.shape(), weights.shape(),
                        conv.strides, conv.dilations, conv.pads_begin, conv.output));
    check_product(dice, image(conv.output, conv.output_channels), plain_sums(), tolerance,
                  [&](float* y, const kernels::Epilogue& epilogue) {
                    conv.y = y;
                    conv.epilogue = epilogue;
                    apply(conv);
                  });
  }
};

enum class Family : uint8_t { kGeneral, kDepthwise, kTransposed };

void check_filters(Family family) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    Dice dice(seed);
    const bool depthwise = family == Family::kDepthwise;
    const size_t rank = dice.pick({1, 2, 2, 3});
    Problem p = {.transposed = family == Family::kTransposed};
    p.groups = depthwise ? dice.pick({1, 3, 4, 8, 13, 16, 37}) : dice.pick({1, 1, 2, 3});
    p.conv.batch = dice.pick({1, 1, 2});
    p.conv.input_channels = p.groups * (depthwise ? 1 : dice.pick({1, 2, 3, 8, rank == 1 ? 401 : 5}));
    p.conv.output_channels = p.groups * (depthwise ? 1 : dice.pick({1, 2, 5, 9, 17}));
    // Square filters with no dilation may have kernels of their own.
    const Dim square = rank == 2 && dice.one_in(2) ? dice.pick({1, 3, 3, 5}) : 0;
    const Dim square_stride = dice.between(1, 2);
    for (size_t axis = 0; axis < rank; ++axis) {
      const Dim input = dice.between(1, rank == 3 ? 4 : depthwise ? 23 : 11);
      if (square > 0) {
        p.add_axis(dice, input, square, square_stride, 1);
      } else {
        p.add_axis(dice, input, dice.between(1, rank == 3 ? 3 : 5), dice.pick({1, 1, 2, 3, 4}),
                   dice.pick({1, 1, 2, 3}));
      }
    }
    p.fill(dice);
    const auto filters = pack_filters(p.weights, {p.groups, p.conv.strides, p.conv.dilations, p.transposed, false});
    EXPECT_TRUE(filters->unpack(1).identical(p.weights));
    p.check(dice, 1e-4, [&](const Convolution& conv) { filters->apply(conv); });
  }
}

TEST(Convolution, GeneralMatchesPlainLoops) { check_filters(Family::kGeneral); }
TEST(Convolution, DepthwiseMatchesPlainLoops) { check_filters(Family::kDepthwise); }
TEST(Convolution, TransposedMatchesPlainLoops) { check_filters(Family::kTransposed); }

// Padding wider than the filter gives windows of zeros, so the direct form has tiles to compute too.
void check_winograd(Dice& dice, Problem& p, double tolerance) {
  p.fill(dice);
  const size_t taps = p.conv.kernel.count();
  ASSERT_TRUE(kernels::winograd_gains(p.weights.data<float>(), taps, p.conv.input_channels, p.conv.output_channels));
  const auto filters = pack_filters(p.weights, {1, p.conv.strides, p.conv.dilations, false, true});
  EXPECT_TRUE(filters->unpack(1).identical(p.weights));
  p.check(dice, tolerance, [&](const Convolution& conv) { filters->apply(conv); });
}

TEST(Convolution, WinogradMatchesPlainLoopsAtBothTileSizes) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    Problem p;
    const bool small_tiles = seed >= 38;
    p.conv.batch = small_tiles ? 1 : dice.pick({1, 1, 3});
    p.conv.input_channels = small_tiles ? 388 : dice.pick({16, 20});
    p.conv.output_channels = small_tiles ? 340 : dice.pick({16, 28});
    for (int axis = 0; axis < 2; ++axis)
      p.add_axis(dice, seed < 2 ? 29 : dice.between(1, small_tiles ? 5 : 13), 3, 1, 1);
    check_winograd(dice, p, 5e-4);
  }
}

TEST(Convolution, WinogradAlongLinesMatchesPlainLoops) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    Problem p;
    p.conv.batch = dice.pick({1, 1, 3});
    p.conv.input_channels = dice.pick({16, 20});
    p.conv.output_channels = dice.pick({16, 28});
    const Dim dilation = dice.between(1, 3);
    p.add_axis(dice, dilation * dice.between(72, 90) + dice.between(0, 2), dice.pick({3, 5, 6, 7, 8}), 1, dilation);
    check_winograd(dice, p, 1e-4);
  }
}

TEST(Convolution, WinogradSkipsOnlyTheTilesThatReadABadPixel) {
  Dice dice(1);
  Problem p;
  p.conv.batch = 1;
  p.conv.input_channels = p.conv.output_channels = 16;
  p.conv.input = {14, 14};
  p.conv.output = {12, 12};
  p.conv.kernel = {3, 3};
  p.conv.strides = p.conv.dilations = {1, 1};
  p.conv.pads_begin = {0, 0};
  p.fill(dice);
  const Buffer gains = kernels::winograd_gains(p.weights.data<float>(), 9, 16, 16);
  const std::vector<float> transformed(kernels::winograd_weights_size(4, 16, 16));
  std::vector<float> y(size_t{12} * 12 * 16);
  p.conv.y = y.data();
  const auto skipped_pixels = [&] {
    std::vector<uint8_t> skipped(size_t{12} * 12);
    kernels::winograd(p.conv, 4, {transformed.data(), gains.data<float>()}, skipped.data());
    return std::ranges::count(skipped, 1);
  };
  EXPECT_EQ(skipped_pixels(), 0);
  p.x.data<float>()[0] = NAN;
  EXPECT_EQ(skipped_pixels(), 16);
}

}  // namespace
}  // namespace weft::testing
