#pragma once

#include "decoders/config.h"
#include "decoders/weights.h"
#include "graph/model.h"

namespace weft::decoders {

// Keys of the model's metadata, whose values are numbers.
inline constexpr const char* kContextLengthKey = "weftnn.context_length";
// With LongRoPE, a KV cache that was made for a text of at most this many tokens is of no use to a longer one.
inline constexpr const char* kShortLengthKey = "weftnn.short_length";

// An optional input of such a model: how long the text will be, if this run has only a part of it.
inline constexpr const char* kTextLengthInput = "text_length";

// The graph of any family, with the ports of an ONNX decoder.
Model build_decoder(const Config& config, Weights& weights);

}  // namespace weft::decoders
