#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/json/document.h"
#include "graph/graph.h"

// The pieces of the JSON format, for hosts that pass graphs around. docs/formats.md describes each. The readers throw
// kInvalidModel with a line number.
namespace weft {

inline constexpr int64_t kJsonVersion = 1;

ValueType type_from_json(const Json& json);
Tensor tensor_from_json(const Json& json);
// A graph is read on its own, and so can capture nothing.
Attribute attribute_from_json(std::string_view name, const Json& json);
Graph graph_from_json(const Json& json);

std::string type_to_json(const ValueType& type);
std::string tensor_to_json(const Tensor& tensor);
std::string attribute_to_json(const Attribute& attribute);
std::string graph_to_json(const Graph& graph);

}  // namespace weft
