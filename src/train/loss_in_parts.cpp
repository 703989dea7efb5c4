#include "train/loss_in_parts.h"

#include <algorithm>
#include <optional>

#include "ops/expr/idioms.h"
#include "passes/rewrite/rewrite.h"
#include "passes/rewrite/typed_scope.h"

namespace weft::train {
namespace {

using namespace expr;

constexpr Dim kLeastClasses = 4096;
// Each part reads all the weights, so a short text has only one that is not empty.
constexpr int64_t kParts = 8, kLeastRows = 64;

// From a product to a loss.
struct Chain {
  std::vector<NodeId> nodes;  // The product first.
  Dim classes;
};

bool is_last_axis(int64_t axis, const Shape& shape) { return resolve_axis(axis, shape.rank()) + 1 == shape.rank(); }

// It rearranges or picks whole rows of its input 0.
bool moves_rows(const Graph& graph, const Node& node) {
  const Shape& from = type_of(graph, node.inputs[0]).shape;
  if (!from.has_rank() || type_of(graph, node.output()).shape.dim(-1) != from.dim(-1)) return false;
  if (node.op == "Gather") return !is_last_axis(int_attribute(node, "axis"), from);
  if (node.op != "Slice") return is_one_of(node.op, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"});
  const Tensor* axes = graph.constant(node.input(3));
  return axes != nullptr &&
         std::ranges::none_of(axes->to_ints(), [&](int64_t axis) { return is_last_axis(axis, from); });
}

// The input whose rows the node treats one by one, or kNoId.
ValueId row_input(const Graph& graph, const Node& node) {
  if (node.op == "LogSoftmax")
    return is_last_axis(int_attribute(node, "axis"), type_of(graph, node.output()).shape) ? node.inputs[0] : kNoId;
  if (!has_trait(node, kElementwise)) return !node.inputs.empty() && moves_rows(graph, node) ? node.inputs[0] : kNoId;
  const auto has_rows = [&](ValueId id) {
    return id != kNoId && (!type_of(graph, id).shape.has_rank() || type_of(graph, id).shape.rank() > 1);
  };
  return std::ranges::count_if(node.inputs, has_rows) == 1 ? *std::ranges::find_if(node.inputs, has_rows) : kNoId;
}

bool is_product_by_matrix(const Graph& graph, const Node& node) {
  const Work work = require_op(node.op).work;
  if (work == Work::kPackedMatrixProduct) return true;
  return node.op == "MatMul" && type_of(graph, node.inputs[1]).shape.rank() == 2;
}

std::optional<Chain> chain_before(const Graph& graph, const Node& loss) {
  Chain chain = {.classes = type_of(graph, loss.inputs[0]).shape.dim(-1)};
  if (type_of(graph, loss.inputs[0]).shape.rank() != 2 || chain.classes < kLeastClasses || loss.input(2) != kNoId)
    return std::nullopt;
  const auto reads_elements = [&](NodeId reader) { return graph.node(reader).op != "Shape"; };
  for (ValueId id = loss.inputs[0]; graph.producer(id) != nullptr; id = row_input(graph, *graph.producer(id))) {
    const GraphValue& value = graph.value(id);
    const bool is_private = !graph.is_exposed(id) && std::ranges::count_if(value.consumers, reads_elements) == 1;
    if (!is_private || value.type.shape.rank() < 2 || value.type.shape.dim(-1) != chain.classes) break;
    chain.nodes.insert(chain.nodes.begin(), value.producer);
    if (is_product_by_matrix(graph, *graph.producer(id))) return chain;
  }
  return std::nullopt;
}

class Splitter {
 public:
  explicit Splitter(Graph& graph) : graph_(graph), scope_(graph) {}

  void split(NodeId id, const Chain& chain) {
    const Node loss = graph_.node(id);
    scope_.name = loss.name;
    const Var rows = op("Flatten", {move_rows(chain)}, {{"axis", -1}}), labels = scope_.var(loss.inputs[1]);
    const Var length = op("Max", (size_of(rows, 0) + integer(kParts - 1)) / integer(kParts), integer(kLeastRows));
    const Attribute* ignored = loss.attributes.find("ignore_index");
    Vars losses;
    for (int64_t part = 0; part < kParts; ++part) {
      const Var start = length * integer(part), end = part + 1 < kParts ? start + length : Var();
      const Var own_rows = slice(rows, 0, start, end), own_labels = slice(labels, 0, start, end);
      scope_.block = next_block_++;
      const Var inputs[] = {treat_rows(chain, own_rows), own_labels};
      losses.push_back(
          op_outputs("NegativeLogLikelihoodLoss", inputs, 1, {{"reduction", "none"}}, &loss.attributes)[0]);
      scope_.block = 0;
    }
    Var result = join(losses, 0);
    const std::string_view reduction = loss.attributes.get_string("reduction", "mean");
    if (reduction != "none")
      result = cast_like(reduce_sum(widen(result), {}, false), reduction == "sum" ? result : widen(result));
    if (reduction == "mean") {
      const Var counted =
          ignored == nullptr
              ? count_of(labels)
              : reduce_sum(
                    cast(op("Not", equal(cast(labels, DType::kInt64), integer(ignored->as_int()))), DType::kInt64), {},
                    false);
      result = cast_like(result / cast_like(counted, result), losses[0]);
    }
    graph_.remove_node(id);
    redefine(loss.output(), result);
  }

 private:
  // A copy of the node that reads `rows` instead.
  Var repeat(const Node& node, Var rows, ValueId replaced) {
    Vars inputs;
    for (const ValueId input : node.inputs) inputs.push_back(input == replaced ? rows : scope_.var(input));
    return op_outputs(node.op.c_str(), inputs, 1, {}, &node.attributes)[0];
  }

  // Moves the rows of the product's input as the chain moves the logits, and has whatever asks for their shape ask
  // those.
  Var move_rows(const Chain& chain) {
    Var rows = scope_.var(graph_.node(chain.nodes[0]).inputs[0]);
    for (const NodeId id : chain.nodes) {
      const Node node = graph_.node(id);
      if (node.op == "Reshape") {
        const Var sizes = concat({slice(scope_.var(node.inputs[1]), 0, ints({0}), ints({-1})), size_of(rows, -1)});
        rows = op("Reshape", {rows, sizes}, {{"allowzero", int_attribute(node, "allowzero")}});
      } else if (id != chain.nodes[0] && moves_rows(graph_, node)) {
        rows = repeat(node, rows, node.inputs[0]);
      }
      for (const NodeId reader : std::vector(graph_.value(node.output()).consumers)) {
        if (graph_.node(reader).op != "Shape") continue;
        const Node question = graph_.remove_node(reader);
        const Var shape = concat({shape_of(rows, 0, -1), ints({chain.classes})});
        redefine(question.output(), slice(shape, 0, ints({question.attributes.get_int("start", 0)}),
                                          ints({question.attributes.get_int("end", kMaxRank)})));
      }
    }
    return rows;
  }

  Var treat_rows(const Chain& chain, Var rows) {
    rows = repeat(graph_.node(chain.nodes[0]), rows, graph_.node(chain.nodes[0]).inputs[0]);
    for (const NodeId id : std::span(chain.nodes).subspan(1)) {
      const Node node = graph_.node(id);
      if (node.op == "LogSoftmax") {
        rows = op("LogSoftmax", rows);
      } else if (!moves_rows(graph_, node)) {
        rows = repeat(node, rows, row_input(graph_, node));
      }
    }
    return rows;
  }

  Graph& graph_;
  TypedScope scope_;
  int32_t next_block_ = kFirstForcedBlock;
};

}  // namespace

bool split_losses(Graph& graph) {
  std::optional<Splitter> splitter;
  for (const NodeId id : graph.node_ids()) {
    if (!graph.has_node(id) || graph.node(id).op != "NegativeLogLikelihoodLoss") continue;
    const std::optional<Chain> chain = chain_before(graph, graph.node(id));
    if (chain) (splitter ? *splitter : splitter.emplace(graph)).split(id, *chain);
  }
  return splitter.has_value();
}

}  // namespace weft::train
