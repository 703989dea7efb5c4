#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

// ONNX's node cases, from the folder that WEFTNN_ONNX_DATA names.
namespace weft::testing {

struct NodeCase {
  Graph graph;
  std::vector<Value> feeds;  // One for each of the graph's first inputs.
  std::vector<Value> expected;
};

// Sorted. Throws kIo if the variable is not set.
const std::vector<std::string>& node_case_names();
NodeCase read_node_case(const std::string& name);

}  // namespace weft::testing
