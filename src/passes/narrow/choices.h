#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "ops/quantized/narrowing.h"

namespace weft {

// How one weight is to be stored.
struct NarrowChoice {
  std::shared_ptr<Constant> constant;
  std::string name;
  DType type = DType::kUnknown;
  // Each result depends on one slice along this axis, which becomes a row of the matrix that is rounded.
  size_t channel_axis = 0;
  kernels::Grid grid = {};
  // Of a weight that layers read, and that becomes integers.
  const kernels::GgmlType* ggml_type = nullptr;
  bool is_read_by_layers = false;
  bool is_table = false;  // Some reader looks rows up in it.
};

// One for each constant that is to change, however many subgraphs share it.
std::vector<NarrowChoice> choose_narrow_forms(const Graph& graph, const Narrowing& narrowing);

}  // namespace weft
