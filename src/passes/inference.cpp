#include "passes/inference.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "ops/invoke.h"
#include "passes/calls.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace weft {
namespace {

// Proving the ranks of loop-carried values may infer a body twice, which doubles with each level of nesting.
constexpr size_t kMaxDepthForRanks = 3;

void forget_dims(ValueType& type) { std::fill(type.shape.begin(), type.shape.end(), kUnknownDim); }

// A caller may feed a kept value with any sizes.
void set_computed_type(Graph& graph, ValueId id, ValueType type) {
  if (graph.value(id).kept) forget_dims(type);
  set_type_with_symbols(graph, id, type);
}

// Feeds are checked against the declared numbers, but not against symbols, and a fallback is not checked at all.
ValueType type_of_input(const Port& port) {
  ValueType type = port.declared;
  for (Dim& dim : type.shape) {
    if (!is_known(dim)) dim = kUnknownDim;
  }
  if (port.fallback) {
    if (port.fallback->dtype() != type.dtype || type.kind != ValueKind::kTensor) return {};
    if (shapes_conflict(port.fallback->shape(), type.shape)) type.shape = Shape::unknown_rank();
  }
  return type;
}

// The nodes without which some graph output cannot be computed, even if every kept value is fed.
std::vector<bool> needed_nodes(const Graph& graph) {
  const auto is_computed = [&](ValueId id) { return graph.value(id).producer != kNoId && !graph.value(id).kept; };
  std::vector<NodeId> roots;
  for (const Port& port : graph.outputs()) {
    if (is_computed(port.value)) roots.push_back(graph.value(port.value).producer);
  }
  std::vector<bool> needed(graph.node_limit());
  for (const NodeId id : producers_first(graph, roots, is_computed)) needed[id] = true;
  return needed;
}

// A symbol made inside a loop body names a size in one iteration only.
void forget_inner_symbols(const Graph& graph, const Node& node, std::span<ValueType> types) {
  std::vector<Dim> outer;
  for (size_t slot = 0; slot < node.use_count(); ++slot) {
    for (const Dim dim : type_of(graph, node.use(slot)).shape) outer.push_back(dim);
  }
  std::sort(outer.begin(), outer.end());
  for (ValueType& type : types) {
    for (Dim& dim : type.shape) {
      if (is_symbol(dim) && !std::binary_search(outer.begin(), outer.end(), dim)) dim = kUnknownDim;
    }
  }
}

// Only the declared kind and dtype: models often declare the shapes of the first iteration.
void type_subgraph_inputs(const Graph& outer, const Node& node, Graph& subgraph) {
  for (size_t i = 0; i < subgraph.inputs().size(); ++i) {
    const Port& port = subgraph.inputs()[i];
    ValueType type = port.declared;
    type.shape = Shape::unknown_rank();
    const DType given = type_of(outer, node.input(i)).dtype;
    const bool is_omitted = node.input(i) == kNoId && (node.op != "Loop" || i >= 2);
    if (is_omitted || (given != DType::kUnknown && given != type.dtype)) type = {};
    subgraph.set_type(port.value, type);
  }
}

bool is_ranked_tensor(const ValueType& type) {
  return type.kind == ValueKind::kTensor && !type.optional && type.shape.has_rank();
}

void infer_nodes(Graph& graph, size_t depth);

// Assumes that each input of a Loop's or Scan's body keeps the dtype and rank that it starts with. Returns whether the
// body then proves that it does.
bool infer_with_initial_ranks(const Graph& outer, const Node& node, Graph& body, size_t depth) {
  const bool is_loop = node.op == "Loop";
  const size_t count = body.inputs().size();
  // A Loop's iteration number and condition come first, and a Scan's slices last.
  const size_t first = is_loop ? 2 : 0;
  const auto slices = static_cast<size_t>(
      std::clamp<int64_t>(node.attributes.get_int("num_scan_inputs", 0), 0, static_cast<int64_t>(count)));
  if (is_loop && count > 0) {
    const Port& iteration = body.inputs()[0];
    body.set_type(iteration.value, ValueType::tensor(DType::kInt64, Shape::filled(iteration.declared.shape.rank(), 1)));
  }
  for (size_t i = first; i < count; ++i) {
    ValueType type = type_of(outer, node.input(i));
    const bool is_slice = i >= count - slices;
    if (!is_ranked_tensor(type) || (is_slice && type.shape.rank() == 0)) continue;
    if (is_slice) type.shape.erase(0);
    forget_dims(type);
    set_type_with_symbols(body, body.inputs()[i].value, type);
  }
  infer_nodes(body, depth);
  for (size_t i = first; i < count - slices; ++i) {
    const ValueType& before = type_of(body, body.inputs()[i].value);
    if (!is_ranked_tensor(before)) continue;
    const size_t output = i - first / 2;
    if (output >= body.outputs().size()) return false;
    const ValueType& after = type_of(body, body.outputs()[output].value);
    if (!is_ranked_tensor(after) || after.dtype != before.dtype || after.shape.rank() != before.shape.rank()) {
      return false;
    }
  }
  return true;
}

void infer_subgraph(const Graph& outer, const Node& node, Graph& subgraph, size_t depth) {
  type_captures(outer, node, subgraph);
  if (depth <= kMaxDepthForRanks && is_one_of(node.op, "Loop/Scan")) {
    type_subgraph_inputs(outer, node, subgraph);
    if (infer_with_initial_ranks(outer, node, subgraph, depth)) return;
  }
  type_subgraph_inputs(outer, node, subgraph);
  infer_nodes(subgraph, depth);
}

void infer_nodes(Graph& graph, size_t depth) {
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (!graph.has_value(id)) continue;
    if (const Constant* constant = graph.value(id).constant.get()) {
      set_computed_type(graph, id, ValueType::tensor(constant->dtype(), constant->shape()));
    }
  }
  const std::vector<bool> needed = needed_nodes(graph);
  Contents contents(graph);
  for (const NodeId id : topological_order(graph)) {
    check_node(graph, graph.node(id));
    infer_subgraphs(graph, id, depth);
    infer_outputs(graph, id, contents, depth == 0 && needed[id]);
  }
}

}  // namespace

// The tensors of a sequence need not agree in a dimension that is not known, so only a tensor's get symbols.
void set_type_with_symbols(Graph& graph, ValueId id, ValueType type) {
  for (Dim& dim : type.shape) {
    if (dim == kUnknownDim && type.kind == ValueKind::kTensor) dim = fresh_symbol();
  }
  graph.set_type(id, type);
}

// A malformed node is refused wherever it is, so that no pass meets one.
void check_node(const Graph& graph, const Node& node) {
  try {
    check_signature(require_op(node.op), node.attributes, node.inputs.size(), node.outputs.size());
  } catch (Error& error) {
    blame_node(error, graph, node);
    throw;
  }
}

void infer_subgraphs(Graph& graph, NodeId id, size_t depth) {
  const Node& node = graph.node(id);
  if (node.op != kCallOp) {
    return edit_subgraphs(graph, id, [&](Graph& subgraph) { infer_subgraph(graph, node, subgraph, depth + 1); });
  }
  // A body runs whenever its call does, so it is no deeper. A custom gradient rule keeps the types it was traced with.
  Graph& body = graph.edit_attributes(id).find("body")->edit_graph();
  for (size_t i = 0; i < body.inputs().size(); ++i)
    body.set_type(body.inputs()[i].value, type_of(graph, node.input(i)));
  try {
    infer_nodes(body, depth);
  } catch (Error& error) {
    error.node = format("{}/{}", node.name, error.node);
    throw;
  }
}

void type_captures(const Graph& outer, const Node& node, Graph& subgraph) {
  for (size_t i = 0; i < subgraph.captures().size(); ++i) {
    const ValueId inner = subgraph.captures()[i];
    if (inner != kNoId) subgraph.set_type(inner, type_of(outer, node.captures[i]));
  }
}

bool infer_outputs(Graph& graph, NodeId id, Contents& contents, bool must_run) {
  const Node& node = graph.node(id);
  std::vector<Operand> inputs = operands_of(graph, node);
  std::vector<Shape> lists;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor* dims = contents.find(node.inputs[i]);
    if (dims == nullptr || dims->count() > kMaxRank) continue;
    lists.reserve(inputs.size());
    inputs[i].contents = &lists.emplace_back(dims->span<Dim>());
  }

  std::vector<ValueType> outputs(node.outputs.size());
  const auto store_outputs = [&] {
    if (has_subgraphs(node)) forget_inner_symbols(graph, node, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] != kNoId) set_computed_type(graph, node.outputs[i], outputs[i]);
    }
  };
  try {
    infer_op(require_op(node.op), node.attributes, inputs, outputs);
    store_outputs();
    contents.visit(node);
    return true;
  } catch (Error& error) {
    if (must_run) {
      if (error.code == ErrorCode::kOperatorFailed) error.code = ErrorCode::kInvalidModel;
      blame_node(error, graph, node);
      throw;
    }
  }
  std::fill(outputs.begin(), outputs.end(), ValueType{});
  store_outputs();
  return false;
}

void infer_types(Graph& graph) {
  for (const Port& port : graph.inputs()) set_type_with_symbols(graph, port.value, type_of_input(port));
  infer_nodes(graph, 0);
}

}  // namespace weft
