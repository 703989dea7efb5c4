#include "bridge.h"
#include "core/error.h"
#include "ops/op.h"
#include "train/gradient_rule.h"

// The registry, from which docs/operators.md is generated.
namespace weft::bindings {
namespace {

std::string describe_gradient(const train::GradientRule* rule) {
  if (rule == nullptr) return {};
  if (rule->zero != nullptr) return format("zero: {}", rule->zero);
  return rule->refused != nullptr ? format("error: {}", rule->refused) : "yes";
}

// A line for each operator: its name, the least and most inputs and outputs, its attributes, a bar, and its gradient.
val list_operators() {
  std::string text;
  for (const OpDef* op : all_ops()) {
    text += format("{} {} {} {} {} {}|{}\n", op->name, op->inputs.min, op->inputs.max, op->outputs.min, op->outputs.max,
                   op->attributes, describe_gradient(train::find_rule(op->name)));
  }
  return to_js(text);
}

}  // namespace

EMSCRIPTEN_BINDINGS(operators) { bind<list_operators>("listOperators"); }

}  // namespace weft::bindings
