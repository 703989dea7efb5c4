#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace weft::generate {

// An input that adapt_decoder may add: where the logits start among the new tokens, counted from their end.
inline constexpr const char* kFirstLogitInput = "weftnn.first_logit";
// Ports that it adds for kSampleOp.
inline constexpr const char* kSamplerInputs[] = {"weftnn.sampling", "weftnn.biases", "weftnn.text"};
inline constexpr const char* kNextTokenOutput = "weftnn.next_token";

// One part of a decoder's KV cache, by the names of its ports.
struct CachePorts {
  std::string past, present;
};

// Throws kUnsupported, with what is missing, unless the graph has the ports of a decoder with a KV cache.
std::vector<CachePorts> find_caches(const Graph& graph);

// Readies a decoder for generating. It then computes logits only where they are asked for, keeps every key, so that it
// can go back to any length, can choose the next token, and has a cache of `cache_type` if that is not kUnknown.
void adapt_decoder(Graph& graph, DType cache_type);

}  // namespace weft::generate
