#pragma once

#include <string>
#include <vector>

#include "gpu/queue.h"
#include "gpu/view.h"

namespace weft::gpu {

// The threads of a workgroup, unless a shader says otherwise.
inline constexpr Dim kGroupSize = 256;
// The most axes in the `Axes` of common.wgsl.
inline constexpr size_t kMostAxes = 8;

enum class Access : uint8_t {
  kElements,  // `x(i)` gives element i as a float, and `x4(i)` four from there.
  kQuads,     // The same, and `x4` is only asked for multiples of four along the last axis, so it can be one load.
  kWords,     // `x(i)` gives a u32.
};

// One dispatch of a shader. Each call declares something that the shader's files may use, and they chain:
//
//   Kernel(queue, "scale").real("factor", 2).count("size", n).input("x", x).output("y", y).dispatch_threads(n);
//
// Constants, code and the types of the tensors choose the pipeline. Sizes belong among the parameters, so that a new
// size compiles nothing. Every name and text must outlive the queue.
class Kernel {
 public:
  Kernel(Queue& queue, const char* files);

  Kernel& include(const char* files);
  Kernel& code(const char* wgsl);
  Kernel& constant(const char* name, Dim value);
  Kernel& flag(const char* name, bool value);

  // These are fields of `params`. A negative number wraps, which sums and products of u32 undo.
  Kernel& count(const char* name, Dim value);
  Kernel& real(const char* name, float value);
  // Up to four as a vec4u, in their order.
  Kernel& list(const char* name, const Shape& values);
  // As `Axes`, the last first. Throws kLimit for more than kMostAxes.
  Kernel& axes(const char* name, const Shape& values, Dim filler = 0);

  // Indices count from the view's offset. `has_x` says whether there is a view; if not, `x(i)` is zero.
  Kernel& input(const char* name, const View& view, Access access = Access::kElements);
  // `set_y(i, value)` writes a float, a u32 or an aligned quad, if there is a view. Outputs come after all inputs.
  // Quads may be stored as float16, which needs math.wgsl. `y4(i)` reads one back, and `as_in_y(quad)` rounds it so.
  Kernel& output(const char* name, const View& view, Access access = Access::kElements);

  // `work` is as Queue::dispatch counts it.
  void dispatch(Dim groups, double work);
  // With a thread for each of `count` results.
  void dispatch_threads(Dim count, Dim work_each = 1);

 private:
  Kernel& declare(uint8_t kind, const char* name, uintptr_t value = 0);
  void add_parameter(uint32_t bits);
  void add_vector(const Shape& values, size_t length, Dim filler);
  Shader describe() const;

  Queue& queue_;
  std::string key_;  // A series of Declarations.
  std::string parameters_;
  std::vector<BufferId> buffers_;
};

// Some views of one shape, with their axes merged as far as the strides of all allow.
struct Walk {
  Walk(const Shape& shape, std::initializer_list<const Shape*> strides) : Walk(shape, std::span(strides)) {}
  Walk(const Shape& shape, std::span<const Shape* const> strides);

  static constexpr size_t kMostViews = 7;
  Shape sizes;
  Shape strides[kMostViews];
};

}  // namespace weft::gpu
