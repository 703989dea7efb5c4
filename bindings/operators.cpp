#include "bridge.h"
#include "core/error.h"
#include "ops/op.h"

// The registry, from which docs/operators.md is generated.
namespace weft::bindings {
namespace {

// A line for each operator: its name, the least and most inputs and outputs, and its attributes.
std::string list_operators() {
  std::string text;
  for (const OpDef* op : all_ops()) {
    text += format("{} {} {} {} {} {}\n", op->name, op->inputs.min, op->inputs.max, op->outputs.min, op->outputs.max,
                   op->attributes);
  }
  return text;
}

}  // namespace

EMSCRIPTEN_BINDINGS(operators) { bind<list_operators>("listOperators"); }

}  // namespace weft::bindings
