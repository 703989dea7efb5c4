#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/function_ref.h"
#include "graph/graph.h"

namespace weft::train {

enum class GradientForm : uint8_t {
  // Output 0 is one number. The result has the function's inputs, and as outputs the function's others and then a
  // gradient for each source.
  kGradients,
  // The same with output 0 kept.
  kValueAndGradients,
  // Two graphs. The first gives the function's outputs and then what the second needs. That takes those, and then a
  // gradient for each float output, and gives a gradient for each source.
  kPullback,
};

using Sizes = std::span<const std::pair<std::string, int64_t>>;

// The shape, with these for the symbols that they name.
Shape sized_shape(Shape shape, Sizes sizes);

// A function and its backward pass, from which graphs are made that recompute more or less.
class Derivative {
 public:
  // `sources` are indices of inputs. With `may_choose_blocks`, any part of the function may come to be recomputed.
  Derivative(Graph function, std::span<const int64_t> sources, GradientForm form, bool may_choose_blocks);

  // A checkpoint lay inside another, and was ignored.
  bool had_nested_marks() const { return had_nested_marks_; }

  // Recompute marks, for `build`: the function's own, and those that need the least memory.
  std::vector<int32_t> own_marks() const;
  // `sizes` are those to expect for symbolic dimensions of the inputs.
  std::vector<int32_t> leanest_marks(Sizes sizes) const;
  // Those that recompute little, and for which `measure` gives at most `budget`. Throws kLimit, with the least that
  // would do, if there are none.
  std::vector<int32_t> marks_within(int64_t budget, Sizes sizes, FunctionRef<int64_t(const Graph&)> measure) const;

  // One graph, or the two of a pullback. No marks recompute nothing.
  std::vector<Graph> build(std::vector<int32_t> marks) const;

 private:
  void add_backward_pass();
  Graph with_sizes(Sizes sizes) const;
  void require_bounded_memory(const Graph& sized) const;
  std::vector<Graph> split(Graph graph, NodeId first_backward) const;

  Graph graph_;
  GradientForm form_;
  size_t input_count_, output_count_;
  std::vector<ValueId> sources_, seeds_;
  NodeId first_backward_ = 0;
  bool had_nested_marks_ = false;
};

}  // namespace weft::train
