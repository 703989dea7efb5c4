#pragma once

#include <memory>

#include "formats/reader.h"
#include "formats/spec.h"
#include "formats/writer.h"

// What open_model and write_model choose between.
namespace weft {

std::unique_ptr<ModelReader> open_onnx(ByteSource& source);

}  // namespace weft
