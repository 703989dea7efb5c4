#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "core/limits.h"

namespace weft {

// A dimension is a number, kUnknownDim, or a symbol: not known, but equal to every other use of the same symbol.
// The last two live far below any real size, axis or -1, so the integers of a shape computation use the same form.
using Dim = int64_t;

inline constexpr Dim kUnknownDim = -(int64_t{1} << 62);
inline constexpr int64_t kSymbolCount = int64_t{1} << 40;

constexpr bool is_symbol(Dim dim) { return dim < kUnknownDim && dim >= kUnknownDim - kSymbolCount; }
constexpr bool is_known(Dim dim) { return dim != kUnknownDim && !is_symbol(dim); }

// Proven different, and proven equal. Neither holds for dimensions of which too little is known.
constexpr bool dims_conflict(Dim a, Dim b) { return is_known(a) && is_known(b) && a != b; }
constexpr bool dims_equal(Dim a, Dim b) { return a == b && a != kUnknownDim; }

// The more informative of two dimensions that must be equal.
constexpr Dim merge_dims(Dim a, Dim b) { return is_known(a) || (!is_known(b) && a != kUnknownDim) ? a : b; }

// Checked arithmetic that gives kUnknownDim unless the result follows from what is known.
Dim add_dims(Dim a, Dim b);
Dim mul_dims(Dim a, Dim b);

// The same name always gives the same symbol.
Dim named_symbol(std::string_view name);
// A nameless symbol that equals no other.
Dim fresh_symbol();
// Empty for anything but a named symbol.
std::string_view symbol_name(Dim dim);

// Up to kMaxRank dimensions, held inline. It also serves for strides, permutations and other per-axis lists.
// A tensor's shape is always fully known; the shape of a value in a graph may lack even its rank.
class Shape {
 public:
  Shape() = default;  // A scalar.
  Shape(std::initializer_list<Dim> dims);
  explicit Shape(std::span<const Dim> dims);
  static Shape filled(size_t rank, Dim dim);
  static Shape unknown_rank();

  bool has_rank() const { return has_rank_; }
  size_t rank() const { return rank_; }  // Zero without a rank.
  bool is_static() const;                // The rank and every dimension are known.

  Dim operator[](size_t axis) const { return dims_[axis]; }
  Dim& operator[](size_t axis) { return dims_[axis]; }
  // Counts from the end if negative. kUnknownDim if there is no such axis, or no rank.
  Dim dim(int64_t axis) const;
  // The same for a tensor, whose sizes are known to fit.
  size_t size(int64_t axis) const { return static_cast<size_t>(dim(axis)); }

  const Dim* begin() const { return dims_; }
  const Dim* end() const { return dims_ + rank_; }
  Dim* begin() { return dims_; }
  Dim* end() { return dims_ + rank_; }
  std::span<const Dim> dims() const { return {dims_, rank_}; }

  // These throw kLimit past kMaxRank.
  void push_back(Dim dim);
  void append(std::span<const Dim> dims);
  void insert(size_t axis, Dim dim);
  void erase(size_t axis);

  // Axes [first, last), with `last` clamped to the rank.
  Shape slice(size_t first, size_t last = kMaxRank) const;
  // The checked product of those axes: kUnknownDim if it does not follow from what is known.
  Dim product(size_t first = 0, size_t last = kMaxRank) const;
  // The same for a tensor.
  size_t count(size_t first = 0, size_t last = kMaxRank) const { return static_cast<size_t>(product(first, last)); }
  // Row-major strides, in elements, of a static shape.
  Shape strides() const;

  // Written the same way, which for shapes with unknown dimensions does not prove them equal.
  bool operator==(const Shape& other) const;

 private:
  Dim dims_[kMaxRank];
  uint32_t rank_ = 0;
  bool has_rank_ = true;
};

// Proven to differ in rank or in a dimension, and proven equal.
bool shapes_conflict(const Shape& a, const Shape& b);
bool shapes_equal(const Shape& a, const Shape& b);

// NumPy broadcasting. Throws kOperatorFailed, with both shapes, if it is impossible.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// Strides that read a tensor of `shape` as if broadcast to `target`: zero along repeated axes.
Shape broadcast_strides(const Shape& shape, const Shape& target);

// An axis in [-rank, rank) as an index. Throws kOperatorFailed otherwise.
size_t resolve_axis(int64_t axis, size_t rank);

// A tensor seen as [outer, length, inner] around one axis.
struct AxisSplit {
  size_t outer, length, inner;
};
AxisSplit split_at_axis(const Shape& shape, size_t axis);

// Steps `index` through `shape` in row-major order. Returns false once it has wrapped to all zeros.
bool next_index(Shape& index, const Shape& shape);

void append_to(std::string& out, const Shape& shape);

}  // namespace weft
