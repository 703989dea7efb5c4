#include "passes/rewrite/typed_scope.h"

#include "ops/nodes.h"
#include "passes/analysis/inference.h"

namespace weft {

TypedScope::TypedScope(Graph& graph) : BuilderScope(graph), contents_(graph) { infer_nodes(graph, contents_, false); }

void TypedScope::infer(NodeId id) {
  infer_subgraphs(graph, id, false);
  infer_outputs(graph, id, contents_, true);
}

bool TypedScope::is_wanted(ValueId id) const { return is_used(graph, id); }

Tensor TypedScope::known_output(const Node& node) const {
  Tensor known = contents_.exact(node.output());
  return known ? known : fold(node);
}

std::unique_ptr<expr::BuilderScope> TypedScope::open(Graph& subgraph) const {
  return std::make_unique<TypedScope>(subgraph);
}

}  // namespace weft
