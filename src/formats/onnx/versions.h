#pragma once

#include <cstdint>
#include <vector>

#include "formats/spec.h"

namespace weft::onnx {

// The opsets to export a graph with, the default domain first: as low as its nodes allow, so that older runtimes can
// load it.
std::vector<Opset> lowest_opsets(const Graph& graph);

// The IR version that came with a version of the default opset.
int64_t ir_version_for(int64_t opset);

}  // namespace weft::onnx
