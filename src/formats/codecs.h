#pragma once

#include <memory>

#include "formats/reader.h"
#include "formats/spec.h"
#include "formats/writer.h"

// What open_model and write_model choose between.
namespace weft {

std::unique_ptr<ModelReader> open_onnx(ByteSource& source);
ModelSpec read_weft(ByteSource& source);
ModelSpec read_json(ByteSource& source);

void write_onnx(const Model& model, ByteSink& sink);
void write_weft(const ModelSpec& model, ByteSink& sink);
void write_json(const ModelSpec& model, ByteSink& sink);
void write_dot(const Graph& graph, ByteSink& sink);

}  // namespace weft
