#pragma once

#include <cstdint>
#include <string_view>

#include "graph/graph.h"

namespace weft {

// Adds nodes of the newest opset that compute what `node` does in version `opset` of its domain.
void add_upgraded(Graph& graph, Node node, int64_t opset);

// Whether `word` is one of the space-separated `words`.
bool has_word(std::string_view words, std::string_view word);

}  // namespace weft
