#pragma once

#include <vector>

#include "formats/spec.h"

namespace weft {

// A model's functions by name. It measures what inlining them would make, so that a small file that stands for
// billions of nodes is refused before any is built.
class FunctionTable {
 public:
  // Throws kLimit for a model that is too large or too deep, and kInvalidModel for recursion.
  explicit FunctionTable(const ModelSpec& model);

  // The function that the node calls, or null.
  const FunctionSpec* find(const NodeSpec& node) const;

 private:
  // Doubles, because products of these may pass any integer before they are checked.
  struct Size {
    double nodes = 0;
    double names = 0;       // That get the label of each call around them as a prefix.
    double references = 0;  // To the caller's attributes, each of which may bring in a graph.
    double bytes = 0;
    double inlined_bytes = 0;  // The part of `bytes` that calls make.

    void add(const Size& other, double times = 1);
  };
  enum class State : uint8_t { kUnmeasured, kMeasuring, kMeasured };
  struct Entry {
    State state = State::kUnmeasured;
    Size size;
  };

  Size measure(const std::vector<NodeSpec>& nodes, size_t depth);
  Size measure_subgraphs(const NodeSpec& node, size_t depth);
  const Size& measure_body(const FunctionSpec& function, size_t depth);

  const ModelSpec& model_;
  NameIndex indices_;
  std::vector<Entry> entries_;
};

}  // namespace weft
