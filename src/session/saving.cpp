#include "session/saving.h"

#include "passes/passes.h"
#include "passes/rewrite/calls.h"

namespace weft {

void save_model(Model& model, Format format, ByteSink& sink) {
  // No other runtime knows these operators.
  if (format == Format::kOnnx && has_calls(model.graph)) {
    inline_calls(model.graph);
    infer_types(model.graph);
  }
  write_model(model, format, sink);
}

}  // namespace weft
