#include "kernels/elementwise/optimizer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

constexpr size_t kBlock = 2048;

// `count` is a whole number of vectors.
template <class T>
[[gnu::noinline]] void update_vectors(const Update& u, T* p, const T* gradient, T* first, T* second, size_t count) {
  using V = Vector<T>;
  const auto of = [](double x) { return splat(static_cast<T>(x)); };
  // A moment whose gradient stays zero decays into the subnormals and sticks there, and x86 is many times slower on
  // them.
  const V least = of(std::numeric_limits<T>::min() * 0x1p20);
  const auto flushed = [&](V x) { return select(__builtin_elementwise_abs(x) < least, V{}, x); };
  const V scale = of(u.scale), high = of(u.limit), low = -high;
  const auto clipped = [&](size_t i) {
    const V g = load(gradient + i) * scale;
    const V raised = g < low ? low : g;
    return high < raised ? high : raised;
  };
  const V beta1 = of(u.beta1);
  if (second == nullptr) {
    const V rate = of(u.rate), decay = of(u.weight_decay);
#pragma nounroll
    for (size_t i = 0; i < count; i += sizeof(V) / sizeof(T)) {
      const V x = load(p + i);
      V g = clipped(i) + decay * x;
      if (first != nullptr) {
        const V velocity = flushed(beta1 * load(first + i) + g);
        store(first + i, velocity);
        g = u.nesterov ? g + beta1 * velocity : velocity;
      }
      store(p + i, x - rate * g);
    }
    return;
  }
  const double root = std::sqrt(u.correction2);
  const V rate = of(u.rate * root / u.correction1), epsilon = of(u.epsilon * root);
  const V kept = of(1 - u.rate * u.weight_decay), beta2 = of(u.beta2), rest1 = of(1 - u.beta1), rest2 = of(1 - u.beta2);
#pragma nounroll
  for (size_t i = 0; i < count; i += sizeof(V) / sizeof(T)) {
    const V g = clipped(i);
    const V mean = flushed(beta1 * load(first + i) + rest1 * g);
    const V square = flushed(beta2 * load(second + i) + rest2 * g * g);
    store(first + i, mean);
    store(second + i, square);
    store(p + i, kept * load(p + i) - rate * mean / (__builtin_elementwise_sqrt(square) + epsilon));
  }
}

}  // namespace

[[clang::minsize]] void update_parameter(const Update& update, const UpdateData& data) {
  const size_t width = data.doubles ? sizeof(double) : sizeof(float);
  void* const arrays[] = {data.parameter, const_cast<void*>(data.gradient), data.moments[0], data.moments[1]};
  const auto run = [&](void* const* at, size_t offset, size_t count) {
    const auto as_type = [&]<class T>(T) {
      const auto part = [&](size_t i) { return arrays[i] == nullptr ? nullptr : static_cast<T*>(at[i]) + offset; };
      update_vectors<T>(update, part(0), part(1), part(2), part(3), count);
    };
    data.doubles ? as_type(0.0) : as_type(0.0F);
  };
  const size_t whole = data.count / 4 * 4;
  parallel_for(ceil_div(whole, kBlock), 4 * kBlock, [&](size_t begin, size_t end) {
    for (size_t i = begin * kBlock; i < end * kBlock; i += kBlock) run(arrays, i, std::min(kBlock, whole - i));
  });

  // The last few elements go through copies that have room for a whole vector.
  const size_t rest = (data.count - whole) * width;
  if (rest == 0) return;
  double padded[4][4] = {};
  void* const copies[] = {padded[0], padded[1], padded[2], padded[3]};
  const auto tail = [&](size_t i) { return static_cast<std::byte*>(arrays[i]) + whole * width; };
  for (size_t i = 0; i < 4; ++i) {
    if (arrays[i] != nullptr) std::memcpy(copies[i], tail(i), rest);
  }
  run(copies, 0, 4);
  for (const size_t i : {0, 2, 3}) {
    if (arrays[i] != nullptr) std::memcpy(tail(i), copies[i], rest);
  }
}

}  // namespace weft::kernels
