#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "graph/model.h"

namespace weft {

// Where a file's bytes go, in order. They are valid only during the call. Throws kIo.
class ByteSink {
 public:
  virtual ~ByteSink() = default;
  virtual void write(std::span<const std::byte> bytes) = 0;
};

enum class Format : uint8_t { kWeft, kOnnx, kJson, kDot };

// "weft", "onnx", "json" or "dot". Throws kInvalidInput for another name.
Format format_from_name(std::string_view name);

// Weights are fetched and written one at a time, so the heap never holds the file. If the format cannot hold the model
// (an operator of the `weft` domain, ONNX past 2 GB), this throws before it writes anything. Only DOT takes any graph.
void write_model(const Model& model, Format format, ByteSink& sink);

}  // namespace weft
