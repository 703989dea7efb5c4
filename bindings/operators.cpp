#include "bridge.h"
#include "core/error.h"
#include "ops/op.h"
#include "train/gradient_rule.h"

// The registry, from which docs/operators.md and the tables of web/ops are generated.
namespace weft::bindings {
namespace {

std::string describe_gradient(const OpDef& op) {
  const train::GradientRule* rule = train::find_rule(op.name);
  if (rule == nullptr) return op.expand != nullptr ? "yes" : "";
  if (rule->zero != nullptr) return format("zero: {}", rule->zero);
  return rule->refused != nullptr ? format("error: {}", rule->refused) : "yes";
}

const char* describe_input_type(const InputTypes& types, size_t index) {
  if (types.int64_list.contains(index)) return "sizes";
  if (types.int64.contains(index)) return "int64";
  if (types.int32.contains(index)) return "int32";
  if (types.uint8.contains(index)) return "uint8";
  if (types.float32.contains(index)) return "float32";
  if (types.float64.contains(index)) return "float64";
  return types.boolean.contains(index) ? "bool" : "data";
}

std::string describe_input_types(const OpDef& op) {
  std::string text;
  for (size_t i = 0; i < std::min<size_t>(op.inputs.max, InputSet::kSize); ++i) {
    text += format("{} ", describe_input_type(op.input_types, i));
  }
  return text;
}

// A line for each operator, of three parts with bars between: its name, the least and most inputs and outputs, and its
// attributes; its gradient; and the types of its inputs.
val list_operators() {
  std::string text;
  for (const OpDef* op : all_ops()) {
    text += format("{} {} {} {} {} {}|{}|{}\n", op->name, op->inputs.min, op->inputs.max, op->outputs.min,
                   op->outputs.max, op->attributes, describe_gradient(*op), describe_input_types(*op));
  }
  return to_js(text);
}

}  // namespace

EMSCRIPTEN_BINDINGS(operators) { bind<list_operators>("listOperators"); }

}  // namespace weft::bindings
