#include "train/rules/idioms.h"

namespace weft::train {
namespace {

// The transpose of a Fourier transform is the opposite one, but for a factor of its length.
void dft_vjp(Backward& g) {
  const Var x = g.input(), axis = g.input(2) ? flatten(cast(g.input(2), DType::kInt64)) : ints({-2});
  const bool inverse = flag(g, "inverse"), onesided = flag(g, "onesided");
  const Var given = gather(shape_of(x), axis);
  Var length = gather(shape_of(g.output()), axis);
  if (onesided && !inverse) length = g.input(1) ? flatten(cast(g.input(1), DType::kInt64)) : given;
  Var dx = op("DFT", {g.dy(), squeeze(length, 0), g.input(2)},
              {{"inverse", inverse ? 0 : 1}, {"onesided", inverse && onesided ? 1 : 0}});
  const Var factor = cast_like(length, x);
  dx = inverse ? dx / factor : dx * factor;
  if (inverse && onesided) {
    // Each bin also stood for its mirror image, unless it is its own.
    const Var bins = iota(length / 2 + 1), copies = cast_like(both(bins > 0, bins * 2 < length), x) + 1;
    dx = dx * op("Unsqueeze", copies, ints(axis_range(1, x.rank() - x.axis(known_ints(g, axis, "an axis")[0])).dims()));
  }
  const Var axes = concat({axis, ints({-1})});
  g.set(0, extend(dx, axes, gather(shape_of(x) - shape_of(dx), axes)));
}

constexpr GradientRule kRules[] = {{"DFT", dft_vjp}};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
