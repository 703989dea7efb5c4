#pragma once

#include <memory>
#include <string>

#include "formats/reader.h"
#include "ops/quantized/narrowing.h"

// Decoders that are published as settings and named weights, with no graph.
namespace weft::decoders {

struct ReadOptions {
  std::string name;          // Of the file, without its folder, if that is known.
  Narrowing narrowing = {};  // For matrices of floats, as they are read.
};

// `source` is a checkpoint's config.json. Its weights are the parts.
std::unique_ptr<ModelReader> open_checkpoint(ByteSource& source, const ReadOptions& options);

// The later files of a split one are the parts.
std::unique_ptr<ModelReader> open_gguf(ByteSource& source, const ReadOptions& options);

}  // namespace weft::decoders
