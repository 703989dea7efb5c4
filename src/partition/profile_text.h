#pragma once

#include <string>
#include <string_view>

#include "partition/cost_graph.h"

// PipeDream's profile format: a line for each node, and an indented line for each edge.
namespace weft::partition {

// Takes UTF-8. An Error names the line and the cause.
CostGraph parse_profile(std::string_view text);

// Reads back as the same graph, except that a description becomes one trimmed line. Refuses an id that would not.
std::string write_profile(const CostGraph& graph);

}  // namespace weft::partition
