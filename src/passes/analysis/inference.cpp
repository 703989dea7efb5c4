#include "passes/analysis/inference.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "ops/control/join_types.h"
#include "ops/control/loop_layout.h"
#include "ops/invoke.h"
#include "passes/passes.h"
#include "passes/rewrite/calls.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// A loop's body is inferred again each time that it disproves a guess, and that multiplies with each level of nesting.
// So a node and all the loops inside it share this many repeats.
constexpr size_t kMostRepeats = 128;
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

void infer_in_order(Graph& graph, Contents& contents, bool must_run, FunctionRef<void(NodeId)> infer_inside) {
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (!graph.has_value(id)) continue;
    if (const Constant* constant = graph.value(id).constant.get()) {
      set_computed_type(graph, id, ValueType::tensor(constant->dtype(), constant->shape()));
    }
  }
  const std::vector<bool> needed = must_run ? needed_nodes(graph) : std::vector<bool>(graph.node_limit());
  for (const NodeId id : topological_order(graph)) {
    check_node(graph, graph.node(id));
    infer_inside(id);
    infer_outputs(graph, id, contents, needed[id]);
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

// A SequenceMap's body gets an item of each sequence, and any other input whole.
ValueType item_type(const ValueType& type) {
  if (type.kind != ValueKind::kSequence) return type;
  return type.key == DType::kUnknown && type.dtype != DType::kUnknown ? ValueType::tensor(type.dtype) : ValueType{};
}

// What a body's inputs hold in the first iteration. Its own declarations are not used, since nothing checks them.
std::vector<ValueType> initial_types(const Graph& outer, const Node& loop, const Graph& body) {
  const LoopLayout layout(loop);
  const size_t first_scanned = layout.first_input + layout.states;
  std::vector<ValueType> types;
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    const ValueType& given = type_of(outer, loop.input(i));
    types.push_back(i < first_scanned ? given : slice_type(loop, i - first_scanned, given));
  }
  if (loop.op != "Loop") return types;
  // The Loop itself makes these, in the rank that the body declares.
  const auto counter = [&](size_t input, DType dtype) {
    return ValueType::tensor(dtype, Shape::filled(body.inputs()[input].declared.shape.rank(), 1));
  };
  types[0] = counter(0, DType::kInt64);
  types[1] = loop.input(1) == kNoId ? counter(1, DType::kBool) : ValueType::tensor(DType::kBool, types[1].shape);
  return types;
}

// The next guess at a value that the body turned from `guess` into `next`.
ValueType weaker_guess(const ValueType& guess, const ValueType& next) {
  if (guess.kind == ValueKind::kNone) return guess;
  ValueType without_sizes = guess;
  forget_dims(without_sizes);
  // A branch that is meant for later iterations may be certain to fail at the first one's sizes, and so have no type.
  if (next.kind == ValueKind::kNone && without_sizes != guess) return without_sizes;
  return join_types(guess, next);
}

// Infers the subgraphs of one node, to any depth.
class SubgraphInference {
 public:
  void infer(Graph& graph, NodeId id, bool must_run) {
    const Node& node = graph.node(id);
    if (node.op == kCallOp) return infer_call(graph, id, must_run);
    edit_subgraphs(graph, id, [&](Graph& subgraph) {
      type_captures(graph, node, subgraph);
      if (is_one_of(node.op, {"Loop", "Scan"}) && LoopLayout::fits(node, subgraph))
        return infer_loop(graph, node, subgraph);
      for (size_t i = 0; i < subgraph.inputs().size(); ++i) {
        const ValueType type = node.op == "SequenceMap" ? item_type(type_of(graph, node.input(i))) : ValueType{};
        set_type_with_symbols(subgraph, subgraph.inputs()[i].value, type);
      }
      infer_subgraph(subgraph, false);
    });
  }

 private:
  void infer_subgraph(Graph& subgraph, bool must_run) {
    Contents contents(subgraph);
    infer_in_order(subgraph, contents, must_run, [&](NodeId id) { infer(subgraph, id, must_run); });
  }

  void infer_call(Graph& graph, NodeId id, bool must_run) {
    const Node& node = graph.node(id);
    Graph& body = body_of_call(graph, id);
    for (size_t i = 0; i < body.inputs().size(); ++i)
      set_type_with_symbols(body, body.inputs()[i].value, type_of(graph, node.input(i)));
    try {
      edit_subgraphs(graph, id, [&](Graph& subgraph) {
        type_captures(graph, node, subgraph);
        // A body runs whenever its call does. A rule's inputs keep the types that they have.
        infer_subgraph(subgraph, must_run && &subgraph == &body);
      });
    } catch (Error& error) {
      error.node = format("{}/{}", node.name, error.node);
      throw;
    }
  }

  // Guesses that each carried value keeps the type and the sizes that it starts with, and forgets whatever the body
  // contradicts until the rest is proven. A gradient needs those sizes, to know what was broadcast and what can be
  // stacked.
  void infer_loop(const Graph& outer, const Node& loop, Graph& body) {
    const LoopLayout layout(loop);
    // A Loop's condition is carried as its states are.
    const size_t carried_count = layout.first_output + layout.states;
    std::vector<ValueType> inputs = initial_types(outer, loop, body);
    const std::span<ValueType> carried =
        std::span(inputs).subspan(layout.first_input - layout.first_output, carried_count);
    while (true) {
      if (repeats_ >= kMostRepeats) std::ranges::fill(carried, ValueType{});
      for (size_t i = 0; i < inputs.size(); ++i) set_type_with_symbols(body, body.inputs()[i].value, inputs[i]);
      infer_subgraph(body, false);
      bool is_proven = true;
      for (size_t i = 0; i < carried.size(); ++i) {
        const ValueType guess = weaker_guess(carried[i], type_of(body, body.outputs()[i].value));
        is_proven &= guess == carried[i];
        carried[i] = guess;
      }
      if (is_proven) return;
      ++repeats_;
    }
  }

  size_t repeats_ = 0;
};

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

void infer_subgraphs(Graph& graph, NodeId id, bool must_run) { SubgraphInference().infer(graph, id, must_run); }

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

void infer_nodes(Graph& graph, Contents& contents, bool must_run) {
  infer_in_order(graph, contents, must_run, [&](NodeId id) { infer_subgraphs(graph, id, must_run); });
}

void infer_types(Graph& graph) {
  for (const Port& port : graph.inputs()) set_type_with_symbols(graph, port.value, type_of_input(port));
  Contents contents(graph);
  infer_nodes(graph, contents, true);
}

}  // namespace weft
