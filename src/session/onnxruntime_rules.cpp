#include "session/onnxruntime_rules.h"

#include <algorithm>

namespace weft {
namespace {

// onnxruntime takes a tensor of any shape for an input that is declared as a scalar, and clients rely on that.
void open_scalar_inputs(Graph& graph) {
  std::vector<Port> inputs = graph.inputs();
  for (Port& port : inputs) {
    ValueType& type = port.declared;
    if (type.kind == ValueKind::kTensor && type.shape.rank() == 0) type.shape = Shape::unknown_rank();
  }
  graph.set_inputs(std::move(inputs));
}

bool has_symbol(const Graph& graph, std::string_view name) {
  const auto names_it = [&](const Port& port) {
    return std::ranges::any_of(port.declared.shape, [&](Dim dim) { return symbol_name(dim) == name; });
  };
  return !name.empty() &&
         (std::ranges::any_of(graph.inputs(), names_it) || std::ranges::any_of(graph.outputs(), names_it));
}

}  // namespace

void load_as_onnxruntime(Graph& graph, LoadOptions& options) {
  open_scalar_inputs(graph);
  std::erase_if(options.dims, [&](const auto& dim) { return !has_symbol(graph, dim.first); });
}

}  // namespace weft
