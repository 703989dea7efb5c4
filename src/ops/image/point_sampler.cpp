#include "ops/image/point_sampler.h"

#include "ops/expr/idioms.h"

namespace weft::expr {

Var PointSampler::length() const { return cast_like(size_of(image_, axis_), image_); }

void PointSampler::add_axis(Var positions) {
  // As in the operators, so that an infinite position is only a distant one.
  constexpr double kFar = 0x1p40;
  const Var x = op("Clip", unsqueeze(positions, {-1}), scalar(positions, -kFar), scalar(positions, kFar));
  const Var below = op("Floor", x), last = length() - 1, zero = scalar(x, 0);
  const Var offsets = cast_like(cubic_ ? ints({-1, 0, 1, 2}) : ints({0, 1}), x);
  // Far from the image, neighbouring taps round to one number, so distances come from the offsets. Abs would give no
  // slope to a tap that is exactly under its point.
  const Var d = (offsets - (x - below)) * cast_like(cubic_ ? ints({-1, -1, 1, 1}) : ints({-1, 1}), x);
  Var weights = cubic_ ? where(d < 1, (d * 1.25 - 2.25) * d * d + 1, (d - 1) * (d - 2) * (d - 2) * -0.75) : 1 - d;
  Var taps = below + offsets;
  if (padding_ == Padding::kReflection) {
    const Var span = one_if_zero(last + 2 * margin_);
    taps = span - op("Abs", op("Mod", {op("Abs", taps + margin_), span * 2}, {{"fmod", 1}}) - span) - margin_;
  }
  const Var inside = where(taps > 0, op("Min", taps, last), zero);
  if (padding_ == Padding::kZeros) weights = where(equal(inside, taps), weights);
  add_taps(cast(inside, DType::kInt64), weights);
}

void PointSampler::add_taps(Var pixels, Var weights) {
  const auto combine = [](const char* how, Var earlier, Var own) {
    const Var pairs = op(how, unsqueeze(earlier, {3}), unsqueeze(own, {2}));
    return reshape(pairs, {shape_of(pairs, 0, 2), size_of(pairs, 2) * size_of(pairs, 3)});
  };
  pixels_ = pixels_ ? combine("Add", pixels_ * size_of(image_, axis_), pixels) : pixels;
  weights_ = weights_ ? combine("Mul", weights_, weights) : weights;
  ++axis_;
}

Var PointSampler::read() const {
  const Var planes = shape_of(image_, 0, 2);
  const Var rows = transposed(reshape(image_, {planes, op("ReduceProd", shape_of(image_, 2))}));
  const Var starts = unsqueeze(iota(size_of(rows, 0)) * size_of(rows, 1), {1, 2});
  const Var taps = gather(op("Flatten", {rows}, {{"axis", 2}}), starts + pixels_);
  return transposed(reduce_sum(taps * unsqueeze(weights_, {-1}), ints({2}), false));
}

}  // namespace weft::expr
