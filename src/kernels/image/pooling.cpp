#include "kernels/image/pooling.h"

#include <limits>

#include "core/parallel.h"
#include "kernels/simd/simd.h"

// A window is reduced down its rows first and then along the one row that results. The first step is contiguous in
// any layout, and neighbouring windows share its work.
namespace weft::kernels {
namespace {

using namespace simd;

struct Average {
  using T = float;
  static constexpr float kEmpty = 0;
  WEFT_INLINE static f32x4 combine(f32x4 a, f32x4 b) { return a + b; }
  // A product with the reciprocal would round twice, and the average of a window of ones would not be 1.
  WEFT_INLINE static f32x4 finish(f32x4 a, float divisor) { return a / divisor; }
};

struct FloatMax {
  using T = float;
  static constexpr float kEmpty = -std::numeric_limits<float>::infinity();
  // A mask of all ones is a NaN.
  WEFT_INLINE static f32x4 combine(f32x4 a, f32x4 b) { return as<f32x4>(as<i32x4>(max(a, b)) | (b != b)); }
  WEFT_INLINE static f32x4 finish(f32x4 a, float /*divisor*/) { return a; }
};

template <class Byte>
struct ByteMax {
  using T = Byte;
  static constexpr T kEmpty = std::numeric_limits<T>::min();
  WEFT_INLINE static Vector<T> combine(Vector<T> a, Vector<T> b) { return __builtin_elementwise_max(a, b); }
  WEFT_INLINE static Vector<T> finish(Vector<T> a, float /*divisor*/) { return a; }
};

// y[i] is the reduction of x[i + tap * step], for i < count.
template <class Op>
void reduce_taps(const void* source, size_t step, size_t taps, float divisor, void* target, size_t count) {
  using T = Op::T;
  const auto* x = static_cast<const T*>(source);
  auto* y = static_cast<T*>(target);
  constexpr size_t kLanes = 16 / sizeof(T);
  if (count < kLanes || taps == 0) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (size_t i = 0; i < count; ++i) {
      auto a = splat(Op::kEmpty);
#pragma nounroll
      for (size_t tap = 0; tap < taps; ++tap) a = Op::combine(a, splat(x[i + tap * step]));
      y[i] = Op::finish(a, divisor)[0];
    }
    return;
  }
  size_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    const T* p = x + i;
    auto a = load(p), b = load(p + kLanes), c = load(p + 2 * kLanes), d = load(p + 3 * kLanes);
#pragma nounroll
    for (size_t tap = 1; tap < taps; ++tap) {
      p += step;
      a = Op::combine(a, load(p));
      b = Op::combine(b, load(p + kLanes));
      c = Op::combine(c, load(p + 2 * kLanes));
      d = Op::combine(d, load(p + 3 * kLanes));
    }
    store(y + i, Op::finish(a, divisor));
    store(y + i + kLanes, Op::finish(b, divisor));
    store(y + i + 2 * kLanes, Op::finish(c, divisor));
    store(y + i + 3 * kLanes, Op::finish(d, divisor));
  }
  for (; i < count; i += kLanes) {
    // The last vector overlaps the one before it.
    const size_t at = i + kLanes <= count ? i : count - kLanes;
    auto a = load(x + at);
#pragma nounroll
    for (size_t tap = 1; tap < taps; ++tap) a = Op::combine(a, load(x + at + tap * step));
    store(y + at, Op::finish(a, divisor));
  }
}

using ReduceTaps = void (*)(const void* x, size_t step, size_t taps, float divisor, void* y, size_t count);

constexpr ReduceTaps kReducers[] = {reduce_taps<Average>, reduce_taps<FloatMax>, reduce_taps<ByteMax<uint8_t>>,
                                    reduce_taps<ByteMax<int8_t>>};

template <class T>
void pick_pixels(const std::byte* source, size_t stride, std::byte* target, size_t pixels, size_t channels) {
  const auto* x = reinterpret_cast<const T*>(source);
  auto* y = reinterpret_cast<T*>(target);
  for (size_t c = 0; c < channels; ++c) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (size_t i = 0; i < pixels; ++i) y[i * channels + c] = x[i * stride * channels + c];
  }
}

class RowPooler {
 public:
  explicit RowPooler(const Pool& problem)
      : p_(problem),
        reduce_(kReducers[static_cast<size_t>(problem.kind)]),
        width_(problem.kind <= Pool::Kind::kMax ? sizeof(float) : 1),
        pixel_bytes_(problem.channels * width_) {
    // Where pixels are too narrow to fill vectors, it pays to pool at every position and keep those that are wanted.
    if (p_.columns.stride == 1 || p_.columns.stride <= 16 / pixel_bytes_) find_regular_columns();
  }

  size_t row_bytes() const { return p_.columns.input * pixel_bytes_; }

  // `scratch` has room for two input rows.
  [[gnu::noinline]] void run(size_t row, std::byte* scratch) const {
    const PoolSpan span = p_.rows.spans[row % p_.rows.output];
    const auto* x =
        static_cast<const std::byte*>(p_.x) + (row / p_.rows.output * p_.rows.input + span.first) * row_bytes();
    auto* y = static_cast<std::byte*>(p_.y) + row * p_.columns.output * pixel_bytes_;
    if (span.taps != 1) {
      const size_t count = p_.columns.input * p_.channels;
      reduce_(x, p_.rows.dilation * count, span.taps, 1, scratch, count);
      x = scratch;
    }
    for (size_t column = 0; column < p_.columns.output;) {
      const size_t pixels = column == regular_begin_ ? regular_count_ : 1;
      pool_columns(x, p_.columns.spans[column], static_cast<float>(span.divisor), pixels, y + column * pixel_bytes_,
                   scratch + row_bytes());
      column += pixels;
    }
  }

 private:
  // The longest run of windows that are the same but for their position.
  void find_regular_columns() {
    const PoolSpan* spans = p_.columns.spans;
    for (size_t begin = 0, end = 1; end < p_.columns.output; ++end) {
      const PoolSpan &a = spans[end - 1], &b = spans[end];
      if (a.taps != b.taps || a.divisor != b.divisor || a.first + p_.columns.stride != b.first || b.taps == 0) {
        begin = end;
      } else if (end + 1 - begin > regular_count_) {
        regular_begin_ = begin;
        regular_count_ = end + 1 - begin;
      }
    }
  }

  void pool_columns(const std::byte* row, PoolSpan span, float row_divisor, size_t pixels, std::byte* y,
                    std::byte* scratch) const {
    const size_t stride = p_.columns.stride;
    const bool direct = pixels == 1 || stride == 1;
    reduce_(row + span.first * pixel_bytes_, p_.columns.dilation * p_.channels, span.taps,
            row_divisor * static_cast<float>(span.divisor), direct ? y : scratch,
            ((pixels - 1) * stride + 1) * p_.channels);
    if (!direct) (width_ == 1 ? pick_pixels<uint8_t> : pick_pixels<float>)(scratch, stride, y, pixels, p_.channels);
  }

  const Pool& p_;
  ReduceTaps reduce_;
  size_t width_, pixel_bytes_;
  size_t regular_begin_ = 0, regular_count_ = 1;
};

}  // namespace

void pool(const Pool& problem) {
  const RowPooler pooler(problem);
  const Scratch scratch = Scratch::of<std::byte>(2 * static_cast<int64_t>(pooler.row_bytes()));
  parallel_for(problem.batch * problem.rows.output, pooler.row_bytes() / 2 + 32,
               [&](size_t begin, size_t end, size_t thread) {
                 for (size_t row = begin; row < end; ++row) pooler.run(row, scratch.get<std::byte>(thread));
               });
}

}  // namespace weft::kernels
