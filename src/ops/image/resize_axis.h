#pragma once

#include <cstddef>
#include <cstdint>

#include "core/shape.h"

// Where Resize's output positions lie in its input, along one axis.
namespace weft {

// Of whole numbers, which doubles hold exactly.
struct Fraction {
  // The simplest fraction that rounds to `value`, and so the one that a model's author meant: 3/5 for 0.6f.
  static Fraction meant_by(float value);
  double value() const { return numerator / denominator; }

  double numerator, denominator;
};

// Up to here, float32 still tells a quarter of a pixel.
inline constexpr Dim kFloatLengthLimit = 1 << 22;

// In the order of kCoordinateModes.
enum class Coordinates : uint8_t {
  kHalfPixel,
  kSymmetric,
  kPytorch,
  kAlignCorners,
  kAsymmetric,
  kCrop,
  kHalfPixelForNearest,
};
inline constexpr const char* kCoordinateModes =
    "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_crop_and_resize "
    "tf_half_pixel_for_nn";

struct ResizeAxis {
  // The position in the input that an output position reads.
  double source(Dim position) const;
  // False where a crop reaches outside the input.
  bool is_inside(double source) const;

  size_t axis;
  Dim input, output;
  Fraction scale;
  Fraction start = {0, 1}, end = {1, 1};  // The region of interest.
  Coordinates coordinates;
  // The nearest element needs exact positions, since the least error can pick its neighbour. Interpolation in float32
  // rounds them as onnxruntime and PyTorch do.
  bool exact;
};

}  // namespace weft
