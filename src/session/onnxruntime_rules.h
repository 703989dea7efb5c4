#pragma once

#include "session/session.h"

namespace weft {

// Relaxes a load to what onnxruntime accepts: any shape for a scalar input, and sizes for symbols that the model lacks.
void load_as_onnxruntime(Graph& graph, LoadOptions& options);

}  // namespace weft
