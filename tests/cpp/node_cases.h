#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/model.h"

// ONNX's node cases, from the folder that WEFTNN_ONNX_DATA names.
namespace weft::testing {

std::optional<std::string> read_file(const std::string& path);
// Sorted.
std::vector<std::string> list_folder(const std::string& path);
// In any format. External data is made up.
Model read_model(std::string_view bytes);

struct NodeCase {
  Graph graph;
  std::vector<Value> feeds;  // One for each of the graph's first inputs.
  std::vector<Value> expected;
};

// Sorted. Throws kIo if the variable is not set.
const std::vector<std::string>& node_case_names();
NodeCase read_node_case(const std::string& name);

}  // namespace weft::testing
