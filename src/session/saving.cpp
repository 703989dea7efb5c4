#include "session/saving.h"

#include "passes/passes.h"
#include "passes/rewrite/calls.h"
#include "passes/standard_layers.h"

namespace weft {

void save_model(Model& model, Format format, ByteSink& sink) {
  // No other runtime knows these operators.
  if (format == Format::kOnnx) {
    const bool had_calls = has_calls(model.graph);
    if (had_calls) inline_calls(model.graph);
    if (standardize_layers(model.graph) || had_calls) infer_types(model.graph);
  }
  write_model(model, format, sink);
}

}  // namespace weft
