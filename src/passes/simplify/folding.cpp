#include <algorithm>

#include "graph/algorithms.h"
#include "passes/analysis/inference.h"
#include "passes/graph_passes.h"
#include "passes/rewrite/captures.h"
#include "passes/rewrite/rewrite.h"
#include "passes/simplify/fold_budget.h"

namespace weft {
namespace {

// The target as a constant, in which 0 copies a dimension and -1 takes what is left. Without a rank unless that means
// the same for every input, empty ones too.
Shape constant_target(const Shape& input, std::span<const Dim> target, bool allow_zero) {
  if (!input.has_rank() || target.size() > kMaxRank) return Shape::unknown_rank();
  Shape result(target);
  Dim* moved = nullptr;
  for (size_t i = 0; i < result.rank(); ++i) {
    Dim& dim = result[i];
    if (dim == 0 && allow_zero) return Shape::unknown_rank();
    if (is_known(dim)) continue;
    if (i < input.rank() && dims_equal(dim, input[i])) {
      dim = 0;
    } else if (moved == nullptr && is_symbol(dim)) {
      moved = &dim;
    } else {
      return Shape::unknown_rank();
    }
  }
  if (moved == nullptr) return result;

  // One dimension changes place. It is what is left if all the others, on both sides, are numbers with one product.
  Shape rest = input;
  Dim* source = std::find(rest.begin(), rest.end(), *moved);
  if (source == rest.end()) return Shape::unknown_rank();
  *source = *moved = 1;
  const bool positive = std::all_of(result.begin(), result.end(), [](Dim dim) { return dim > 0; });
  if (!positive || !rest.is_static() || rest.product() != result.product()) return Shape::unknown_rank();
  *moved = -1;
  return result;
}

// Replaces a node whose inputs are constant by its results, if the budget allows.
bool fold(Graph& graph, NodeId id, FoldBudget& budget, FoldBudget::Growth growth) {
  const std::vector<Value> results = budget.evaluate(graph, id, growth);
  if (results.empty()) return false;
  const Node folded = graph.remove_node(id);
  for (size_t i = 0; i < results.size(); ++i) {
    if (folded.outputs[i] == kNoId) continue;
    graph.set_constant(folded.outputs[i], std::make_shared<Constant>(results[i].tensor()));
  }
  return true;
}

// One walk over a graph that infers each node again, with what folding has revealed so far, and then folds it.
class Folder {
 public:
  Folder(Graph& graph, FoldBudget& budget) : graph_(graph), contents_(graph), budget_(budget) {}

  void run() {
    remove_dead_code(graph_);
    schedule(topological_order(graph_));
    while (!pending_.empty()) {
      const NodeId id = pending_.back();
      pending_.pop_back();
      if (graph_.has_node(id)) visit(id);
    }
  }

 private:
  void schedule(const std::vector<NodeId>& nodes) { pending_.insert(pending_.end(), nodes.rbegin(), nodes.rend()); }

  void visit(NodeId id) {
    if (inline_branch(id)) return;
    sink_captured_constants(graph_, id);
    sink_captured_dequantization(graph_, id);
    edit_subgraphs(graph_, id, [&](Graph& subgraph) {
      type_captures(graph_, graph_.node(id), subgraph);
      Folder(subgraph, budget_).run();
    });
    resolve_cast_like(id);
    if (!infer_outputs(graph_, id, contents_, false)) return;
    std::vector<ValueId> inputs = graph_.node(id).inputs;
    try {
      if (!fold_contents(id) && !fold_node(id) && !fold_reshape_target(id) && !fold_expand(id)) return;
    } catch (const Error&) {
      return;  // A size overflowed. The run reports it, if it gets there.
    }
    for (const ValueId input : inputs) {
      if (graph_.constant(input) != nullptr) graph_.set_unfeedable(input);
    }
    remove_unused(graph_, std::move(inputs));
  }

  bool inline_branch(NodeId id) {
    const Node& node = graph_.node(id);
    if (node.op != "If" || type_of(graph_, node.input(0)).dtype != DType::kBool) return false;
    const std::optional<double> condition = scalar_of(graph_, node.input(0));
    if (!condition) return false;
    const Attribute* branch = node.attributes.find(*condition != 0 ? "then_branch" : "else_branch");
    if (branch == nullptr) return false;
    const Graph& subgraph = branch->as_graph();
    if (!subgraph.inputs().empty() || subgraph.outputs().size() != node.outputs.size()) return false;
    graph_.set_unfeedable(node.input(0));
    schedule(inline_subgraph(graph_, id, subgraph));
    return true;
  }

  // Its second input is rarely a constant, but only its type matters.
  void resolve_cast_like(NodeId id) {
    const Node& node = graph_.node(id);
    const DType to = type_of(graph_, node.input(1)).dtype;
    if (node.op != "CastLike" || to == DType::kUnknown) return;
    replace_op(graph_, id, "Cast", std::span(node.inputs).first(1),
               Attributes(node.attributes).set_int("to", static_cast<int64_t>(to)));
  }

  bool fold_contents(NodeId id) {
    const ValueId output = graph_.node(id).output();
    if (contents_.find(output) == nullptr) return false;
    // Later nodes may be rewritten on the strength of these contents, and would then ignore a feed.
    graph_.set_unfeedable(output);
    Tensor tensor = contents_.exact(output);
    if (!tensor) return false;
    graph_.remove_node(id);
    graph_.set_constant(output, std::make_shared<Constant>(std::move(tensor)));
    return true;
  }

  bool is_foldable(const Node& node) const {
    if (has_subgraphs(node) || has_trait(node, kRandom) || has_trait(node, kDequantizes)) return false;
    if (!node.after.empty()) return false;
    for (const ValueId input : node.inputs) {
      if (input != kNoId && graph_.constant(input) == nullptr) return false;
    }
    return std::all_of(node.outputs.begin(), node.outputs.end(), [&](ValueId output) {
      const ValueType& type = type_of(graph_, output);
      return output == kNoId || (type.kind == ValueKind::kTensor && !type.optional && !graph_.value(output).kept);
    });
  }

  bool fold_node(NodeId id) {
    const Node& node = graph_.node(id);
    if (!is_foldable(node)) return false;
    if (node.op == "Identity") {
      // One weight under two names must stay one Constant, to be packed once.
      const ValueId output = node.output();
      if (!forward_value(graph_, output, node.input(0))) return false;
      graph_.remove_node(id);
      graph_.remove_value(output);
      return true;
    }

    return fold(graph_, id, budget_, FoldBudget::Growth::kBounded);
  }

  bool fold_reshape_target(NodeId id) {
    const Node& node = graph_.node(id);
    const Tensor* dims = node.op == "Reshape" ? contents_.find(node.input(1)) : nullptr;
    if (dims == nullptr) return false;
    const Shape target = constant_target(type_of(graph_, node.input(0)).shape, dims->span<Dim>(),
                                         node.attributes.get_int("allowzero", 0) != 0);
    if (!target.has_rank()) return false;
    // The constant comes first, since its failure is caught and must leave the node as it was.
    graph_.set_input(id, 1, add_ints(graph_, target.dims()));
    graph_.edit_attributes(id).erase("allowzero");
    infer_outputs(graph_, id, contents_, false);
    return true;
  }

  // The result's shape does not show that the node does nothing: it is the same for a target that would be refused.
  bool fold_expand(NodeId id) {
    const Node& node = graph_.node(id);
    const Tensor* dims = node.op == "Expand" ? contents_.find(node.input(1)) : nullptr;
    const Shape& shape = type_of(graph_, node.input(0)).shape;
    if (dims == nullptr || !shape.has_rank() || dims->count() > shape.rank()) return false;
    const Dim* size = shape.end() - dims->count();
    for (const Dim dim : dims->span<Dim>()) {
      if (!dims_equal(dim, *size++) && dim != 1) return false;
    }
    replace_op(graph_, id, "Identity", std::span(node.inputs).first(1));
    return true;
  }

  Graph& graph_;
  Contents contents_;
  FoldBudget& budget_;
  std::vector<NodeId> pending_;
};

// A convolution uses each weight many times, so it gains nothing from reading fewer bytes. Large matrices and tables
// stay quantised, since they may be most of a model that would not fit as floats.
bool is_worth_dequantizing(const Graph& graph, const Node& node) {
  const Tensor& quants = *graph.constant(node.input(0));
  if (quants.count() <= kSmallCount || quants.dtype() == DType::kInt32) return true;
  ValueId weight = node.output();
  // A float16 weight is widened on its way.
  if (const NodeId reader = only_consumer(graph, weight); reader != kNoId && graph.node(reader).op == "Cast") {
    weight = graph.node(reader).output();
  }
  return weight != kNoId && std::ranges::all_of(graph.value(weight).consumers, [&](NodeId id) {
           return is_one_of(graph.node(id).op, {"Conv", "ConvTranspose"});
         });
}

}  // namespace

void fold_constants(Graph& graph) {
  FoldBudget budget(graph);
  Folder(graph, budget).run();
}

// The copy lasts only until its reader has packed it, whereas leaving the node would make it again in every run.
void fold_tied_weights(Graph& graph) {
  FoldBudget budget(graph);
  edit_each_graph(graph, [&](Graph& current) {
    for (const NodeId id : topological_order(current)) {
      const Node& node = current.node(id);
      const ValueId weight = node.input(0);
      if (!is_one_of(node.op, {"Transpose", "Cast"}) || current.constant(weight) == nullptr) continue;
      if (node.output() == kNoId || current.value(node.output()).kept) continue;
      if (fold(current, id, budget, FoldBudget::Growth::kAny)) remove_unused(current, {weight});
    }
  });
}

void fold_dequantized_constants(Graph& graph) {
  FoldBudget budget(graph);
  edit_each_graph(graph, [&](Graph& current) {
    // Returns the node's result, if it is now a constant.
    const auto fold_one = [&](NodeId id) {
      const Node node = current.node(id);
      if (node.output() == kNoId || current.value(node.output()).kept || !node.after.empty()) return kNoId;
      if (!fold(current, id, budget, FoldBudget::Growth::kBounded)) return kNoId;
      for (const ValueId input : node.inputs) {
        if (input != kNoId) current.set_unfeedable(input);
      }
      remove_unused(current, node.inputs);
      return node.output();
    };
    const auto is_fixed = [&](ValueId id) { return id == kNoId || current.constant(id) != nullptr; };
    for (const NodeId id : current.node_ids()) {
      if (!current.has_node(id)) continue;
      const Node& node = current.node(id);
      if (!has_trait(node, kDequantizes) || !std::ranges::all_of(node.inputs, is_fixed)) continue;
      if (!is_worth_dequantizing(current, node)) continue;
      const NodeId reader = only_consumer(current, fold_one(id));
      if (reader != kNoId && current.node(reader).op == "Cast") fold_one(reader);
    }
  });
}

}  // namespace weft
