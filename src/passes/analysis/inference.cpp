#include "passes/analysis/inference.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "ops/control/join_types.h"
#include "ops/invoke.h"
#include "passes/passes.h"
#include "passes/rewrite/calls.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// Proving the types of loop-carried values may infer a body three times, which multiplies with each level of nesting.
constexpr size_t kMaxDepthForGuesses = 3;
// Keeps inference linear in a long chain.
constexpr size_t kMostStepsToMerge = 16;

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

// The shape whose axes a Reshape or a Flatten merged into the first axis of `id`, or else one with no axes. If any of
// its sizes is 0, then so is the merged one.
Shape shape_before_merge(const Graph& graph, ValueId id) {
  const Dim merged = type_of(graph, id).shape.dim(0);
  for (size_t steps = 0; steps < kMostStepsToMerge && is_symbol(merged); ++steps) {
    const Node* node = graph.producer(id);
    if (node == nullptr || graph.value(id).kept) break;
    const Shape& after = graph.value(id).type.shape;
    id = node->input(0);
    const Shape& before = type_of(graph, id).shape;
    if (before.dim(0) == merged) continue;
    const bool has_one_open_size = std::count_if(after.begin(), after.end(), [](Dim dim) { return dim <= 0; }) == 1;
    return is_one_of(node->op, {"Reshape", "Flatten"}) && has_one_open_size ? before : Shape();
  }
  return {};
}

// Reshape's own inference doubts a symbol in its target, since a size of 0 copies the input's. Where [a * b, 8] is
// split into the [a, b, 8] that it came from, a 0 empties the input. So the first size is right even if it is copied.
// A later one that is copied is not 0, and then the run fails, unless the first is 0 too: that gives [0, 8, 8].
void restore_split_axes(const Graph& graph, const Node& reshape, const Shape& target, Shape& result) {
  const Shape source = shape_before_merge(graph, reshape.input(0));
  const auto is_positive = [](Dim dim) { return dim > 0; };
  const auto is_restored = [&](Dim dim) {
    return is_positive(dim) || (is_symbol(dim) && std::ranges::contains(source, dim));
  };
  if (source.rank() == 0 || target.rank() == 0 || !std::ranges::all_of(target, is_restored)) return;
  result[0] = target[0];
  if (is_positive(target[0]) && std::ranges::all_of(type_of(graph, reshape.input(0)).shape.slice(1), is_positive))
    result = target;
}

// What a body's input holds in the first iteration. The body's own declaration is not used, since nothing checks it.
ValueType initial_type(const Graph& outer, const Node& node, const Graph& body, size_t index, bool is_slice) {
  if (node.op == "Loop" && index < 2) {
    if (index == 1) return ValueType::tensor(DType::kBool);
    return ValueType::tensor(DType::kInt64, Shape::filled(body.inputs()[0].declared.shape.rank(), 1));
  }
  ValueType type = type_of(outer, node.input(index));
  forget_dims(type);
  if (is_slice && type.shape.rank() > 0) type.shape.erase(0);
  if (node.op != "SequenceMap" || type.kind != ValueKind::kSequence) return type;
  return type.key == DType::kUnknown && type.dtype != DType::kUnknown ? ValueType::tensor(type.dtype) : ValueType{};
}

void infer_nodes(Graph& graph, size_t depth);

// Assumes that each loop-carried value keeps the kind, dtype and rank that it starts with, and then less and less,
// until the body proves the assumption.
void infer_subgraph(const Graph& outer, const Node& node, Graph& body, size_t depth) {
  type_captures(outer, node, body);
  const std::vector<Port>& inputs = body.inputs();
  const bool is_loop = node.op == "Loop";
  const bool is_scan = node.op == "Scan";
  // The carried values follow a Loop's iteration number and condition, and come before a Scan's slices.
  const size_t first = is_loop ? 2 : 0;
  size_t last = is_loop || is_scan ? inputs.size() : 0;
  if (is_scan) last -= std::clamp<int64_t>(node.attributes.get_int("num_scan_inputs", 0), 0, std::ssize(inputs));
  for (size_t i = 0; i < inputs.size(); ++i) {
    set_type_with_symbols(body, inputs[i].value, initial_type(outer, node, body, i, is_scan && i >= last));
  }
  bool is_proven = false;
  for (size_t guesses = depth <= kMaxDepthForGuesses ? 2 : 0; !is_proven; --guesses) {
    for (size_t i = first; i < last && guesses == 0; ++i) body.set_type(inputs[i].value, {});
    infer_nodes(body, depth);
    is_proven = true;
    for (size_t i = first; i < last; ++i) {
      const size_t output = i - first / 2;
      ValueType assumed = type_of(body, inputs[i].value);
      forget_dims(assumed);
      const ValueId next = output < body.outputs().size() ? body.outputs()[output].value : kNoId;
      const ValueType joined = join_types(assumed, type_of(body, next));
      if (assumed.kind == ValueKind::kNone || joined == assumed) continue;
      set_type_with_symbols(body, inputs[i].value, joined);
      is_proven = false;
    }
  }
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

// A call may come from a file, and is inlined whether or not it would run.
Graph& body_of_call(Graph& graph, NodeId id) {
  const Node& call = graph.node(id);
  Attribute* body = graph.edit_attributes(id).find("body");
  if (body == nullptr || body->as_graph().inputs().size() != call.inputs.size() ||
      body->as_graph().outputs().size() < call.outputs.size() ||
      std::find(call.inputs.begin(), call.inputs.end(), kNoId) != call.inputs.end()) {
    fail(ErrorCode::kInvalidModel, "the body of {} does not fit it", describe_node(graph, call));
  }
  return body->edit_graph();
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
  Graph& body = body_of_call(graph, id);
  for (size_t i = 0; i < body.inputs().size(); ++i)
    body.set_type(body.inputs()[i].value, type_of(graph, node.input(i)));
  try {
    edit_subgraphs(graph, id, [&](Graph& subgraph) {
      type_captures(graph, node, subgraph);
      // A body runs whenever its call does, so it is no deeper. A rule's inputs keep the types that they have.
      infer_nodes(subgraph, &subgraph == &body ? depth : depth + 1);
    });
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
    if (node.op == "Reshape" && inputs[1].contents != nullptr)
      restore_split_axes(graph, node, *inputs[1].contents, outputs[0].shape);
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
