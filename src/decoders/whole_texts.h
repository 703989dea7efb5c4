#pragma once

#include "graph/graph.h"

namespace weft::decoders {

// Whether it has `input_ids` and a KV cache.
bool is_decoder(const Graph& graph);

// For an input of a decoder, computes what says that `input_ids` are whole texts: an empty cache, a mask of ones or the
// positions from zero. Returns false, and changes nothing, for any other input.
bool supply_for_whole_texts(Graph& graph, const Port& input);

}  // namespace weft::decoders
