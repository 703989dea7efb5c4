#include "train/subgraph_paths.h"

#include "passes/rewrite/rewrite.h"
#include "train/activity.h"

namespace weft::train {
namespace {

Ids inner_operands(const Node& node, const Graph& subgraph) {
  Ids inner;
  for (const Port& port : subgraph.inputs()) inner.push_back(port.value);
  inner.resize(node.inputs.size(), kNoId);
  inner.insert(inner.end(), subgraph.captures().begin(), subgraph.captures().end());
  inner.resize(operand_count(node), kNoId);
  return inner;
}

}  // namespace

const Graph& subgraph_of(const Node& node, const char* name) { return node.attributes.find(name)->as_graph(); }

Paths::Paths(const Backward& g, const Graph& subgraph, size_t first_output)
    : operands(inner_operands(g.node(), subgraph)), sources(operands) {
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!g.needs(i)) sources[i] = kNoId;
  }
  for (size_t i = first_output; i < subgraph.outputs().size(); ++i) {
    sinks.push_back(g.has_dy(i - first_output) ? subgraph.outputs()[i].value : kNoId);
  }
}

void Paths::trim(const Graph& subgraph) {
  const Activity activity(subgraph, sources, sinks);
  for (Ids* ends : {&sources, &sinks}) {
    for (ValueId& id : *ends) {
      if (!activity.is_active(id)) id = kNoId;
    }
  }
}

void insert_output(Graph& subgraph, size_t index, ValueId id) {
  std::vector<Port> ports = subgraph.outputs();
  ports.insert(ports.begin() + static_cast<ptrdiff_t>(index), {.value = id, .declared = subgraph.value(id).type});
  subgraph.set_outputs(std::move(ports));
}

Var insert_output(Node& node, size_t index) {
  BuilderScope& scope = BuilderScope::current();
  const ValueId id = scope.graph.add_value();
  node.outputs.insert(node.outputs.begin() + static_cast<ptrdiff_t>(index), id);
  return scope.var(id);
}

Var restored(Var value, const Graph& subgraph, ValueId original) {
  const Var copy = op("Identity", value);
  assume_type(copy, type_of(subgraph, original));
  return copy;
}

void bind_captures(Replay& replay, const BuilderScope& outer, const Node& node, const Graph& subgraph) {
  for (size_t i = 0; i < subgraph.captures().size(); ++i)
    replay.bind(subgraph.captures()[i], outer.var(node.captures[i]));
}

}  // namespace weft::train
