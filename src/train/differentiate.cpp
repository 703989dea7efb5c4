#include "train/differentiate.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "passes/analysis/inference.h"
#include "passes/graph_passes.h"
#include "passes/passes.h"
#include "passes/rewrite/calls.h"
#include "passes/rewrite/rewrite.h"
#include "passes/rewrite/typed_scope.h"
#include "passes/simplify/empty_loops.h"
#include "train/activity.h"
#include "train/backpropagate.h"
#include "train/block_chooser.h"
#include "train/loss_in_parts.h"
#include "train/recompute.h"
#include "train/replay.h"

namespace weft::train {
namespace {

// Inlines the calls that have no rule of their own, and marks the nodes of checkpoints. Returns whether one was nested.
bool inline_and_mark(Graph& graph, int32_t& blocks) {
  bool is_nested = false;
  expand_in_order(graph, [&](NodeId id) {
    const Node& call = graph.node(id);
    if (call.op != kCallOp || call.attributes.has("vjp")) return std::vector<NodeId>();
    const int64_t wish = call.attributes.get_int("recompute", 0);
    is_nested |= wish > 0 && call.block > 0;
    const int32_t block = wish < 0 ? -1 : wish > 0 && call.block == 0 ? ++blocks : call.block;
    std::vector<NodeId> added = inline_call(graph, id);
    for (const NodeId copy : added) {
      Node node = graph.node(copy);
      node.block = block;
      graph.replace_node(copy, std::move(node));
    }
    return added;
  });
  return is_nested;
}

void separate_dropouts(Graph& graph, bool everywhere) {
  std::vector<NodeId> dropouts = graph.node_ids();
  std::erase_if(dropouts, [&](NodeId id) {
    return graph.node(id).op != "Dropout" || (!everywhere && graph.node(id).block <= 0);
  });
  if (dropouts.empty()) return;
  const TypedScope scope(graph);
  for (const NodeId id : dropouts) separate_dropout(id);
}

// Sizes that loops keep are proven first, so that folding can use them, and again after it.
void simplify_through_loops(Graph& graph) {
  for (const bool is_first : {true, false}) {
    Contents contents(graph);
    infer_nodes(graph, contents, false);
    if (is_first) simplify(graph);
  }
}

bool has_open_sizes(const Graph& graph) {
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (graph.has_value(id) && !graph.value(id).type.shape.is_static()) return true;
  }
  return false;
}

// Makes the output wait for `awaited`, which is then computed although nothing reads it.
void wait_for(Graph& graph, Port& output, ValueId awaited) {
  const ValueId held = graph.add_value({}, type_of(graph, output.value));
  graph.add_node(
      {.op = "Identity", .name = "barrier", .inputs = {output.value}, .outputs = {held}, .after = {awaited}});
  output.value = held;
}

Port port_of(const Graph& graph, ValueId id) { return {.value = id, .declared = type_of(graph, id)}; }

std::vector<int32_t> only_forced(std::vector<int32_t> marks) {
  std::ranges::replace_if(marks, [](int32_t mark) { return mark < kFirstForcedBlock; }, 0);
  return marks;
}

// For each value, whether it depends on the elements of the inputs, and not only on their shapes.
std::vector<bool> find_data(const Graph& graph) {
  std::vector<bool> is_data(graph.value_limit());
  for (const Port& port : graph.inputs()) is_data[port.value] = true;
  for (const NodeId id : topological_order(graph)) {
    const Node& node = graph.node(id);
    const bool reads_data =
        std::ranges::any_of(node.inputs, [&](ValueId input) { return input != kNoId && is_data[input]; });
    for (const ValueId output : node.outputs) {
      if (output != kNoId) is_data[output] = reads_data && !has_trait(node, kReadsOnlyShape);
    }
  }
  return is_data;
}

// Inference may fail to prove a size that follows from other sizes, but a dry run finds that.
bool has_sizes_from_data(const Graph& graph, const Node& node, const std::vector<bool>& is_data) {
  const auto is_static = [&](ValueId id) {
    return id == kNoId || (type_of(graph, id).kind == ValueKind::kTensor && type_of(graph, id).shape.is_static());
  };
  if (std::ranges::all_of(node.outputs, is_static)) return false;
  const InputSet deciding = require_op(node.op).infer_reads;
  const bool is_own_doing = deciding.empty() && std::ranges::all_of(node.inputs, is_static);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kNoId && is_data[node.inputs[i]] && (is_own_doing || deciding.contains(i))) return true;
  }
  return false;
}

}  // namespace

Shape sized_shape(Shape shape, Sizes sizes) {
  for (Dim& dim : shape) {
    const auto found = std::ranges::find(sizes, symbol_name(dim), &Sizes::value_type::first);
    if (is_symbol(dim) && found != sizes.end()) dim = found->second;
  }
  return shape;
}

Derivative::Derivative(Graph function, std::span<const int64_t> sources, GradientForm form, bool may_choose_blocks)
    : graph_(std::move(function)),
      form_(form),
      input_count_(graph_.inputs().size()),
      output_count_(graph_.outputs().size()) {
  for (const int64_t index : sources) {
    if (index < 0 || index >= static_cast<int64_t>(input_count_))
      fail(ErrorCode::kInvalidInput, "there is no input {}", index);
    sources_.push_back(graph_.inputs()[static_cast<size_t>(index)].value);
  }
  int32_t blocks = 0;
  edit_each_graph(graph_, [&](Graph& graph) { had_nested_marks_ |= inline_and_mark(graph, blocks); });
  infer_types(graph_);
  settle_empty_loops(graph_);
  simplify_through_loops(graph_);
  if (form != GradientForm::kPullback && split_losses(graph_)) simplify_through_loops(graph_);
  // A subgraph is always replayed.
  edit_each_graph(graph_, [&](Graph& graph) { separate_dropouts(graph, may_choose_blocks || &graph != &graph_); });

  add_backward_pass();
  // Common subexpressions are merged before any node is copied, so no copy is made twice.
  simplify_through_loops(graph_);
  std::vector<ValueId> results;
  for (size_t i = 0; i < output_count_; ++i) results.push_back(graph_.outputs()[i].value);
  first_backward_ = separate_passes(graph_, results);
}

// Seeds are inputs, even one that is always 1, so that it stays plain which values are gradients.
void Derivative::add_backward_pass() {
  TypedScope scope(graph_);
  scope.purpose = "gradient";
  std::vector<Port> inputs = graph_.inputs(), outputs = graph_.outputs();
  Vars sources, results, seeds;
  for (const ValueId id : sources_) sources.push_back(scope.var(id));
  for (size_t i = 0; i < output_count_; ++i) {
    const Var result = scope.var(outputs[i].value);
    ValueType type = result.type();
    const bool is_float = type.kind == ValueKind::kTensor && is_in(type.dtype, kFloatTypes);
    if (form_ == GradientForm::kPullback) {
      if (!is_in(outputs[i].declared.dtype, kFloatTypes)) continue;
      if (!is_float) fail(ErrorCode::kInvalidInput, "result {} is {}: expected a tensor", i, type);
    } else {
      if (i > 0) break;
      if (!is_float || (type.shape.is_static() && type.shape.product() != 1)) {
        fail(ErrorCode::kInvalidInput, "the function returns {}: expected one float, or else use vjp", type);
      }
      type.shape = {};
    }
    seeds_.push_back(graph_.add_value({}, type));
    inputs.push_back(port_of(graph_, seeds_.back()));
    results.push_back(result);
    seeds.push_back(reshape_like(scope.var(seeds_.back()), result));
  }
  graph_.set_inputs(std::move(inputs));

  const Vars gradients = backpropagate(sources, results, seeds);
  for (size_t i = 0; i < sources.size(); ++i) {
    outputs.push_back({.value = scope.id(gradients[i] ? gradients[i] : zeros_like(sources[i]))});
    outputs.back().declared = sources[i].type();
  }
  graph_.set_outputs(std::move(outputs));
}

std::vector<int32_t> Derivative::own_marks() const { return marks_of(graph_); }

// A copy with the same ids.
Graph Derivative::with_sizes(Sizes sizes) const {
  Graph graph = graph_;
  if (sizes.empty()) return graph;
  std::vector<Port> inputs = graph.inputs();
  for (Port& port : inputs) port.declared.shape = sized_shape(port.declared.shape, sizes);
  graph.set_inputs(std::move(inputs));
  infer_types(graph);
  return graph;
}

std::vector<int32_t> Derivative::leanest_marks(Sizes sizes) const {
  const BlockChooser chooser(with_sizes(sizes), first_backward_, sources_, own_marks());
  return chooser.marks(chooser.least());
}

void Derivative::require_bounded_memory(const Graph& sized) const {
  for (const Port& port : std::span(sized.inputs()).first(input_count_)) {
    if (port.declared.kind == ValueKind::kTensor && port.declared.shape.is_static()) continue;
    fail(ErrorCode::kUnsupported,
         "memoryBudget cannot bound an argument that is {}, whose memory is not known before a run: name its sizes, "
         "and give "
         "the largest in the option dims",
         port.declared);
  }
  const std::vector<bool> is_data = find_data(sized);
  for_each_graph(sized, [&](const Graph& graph) {
    for (const NodeId id : graph.node_ids()) {
      const Node& node = graph.node(id);
      const bool is_forward = &graph == &sized && id < first_backward_;
      if (!has_trait(node, kDynamicControlFlow) && !(is_forward && has_sizes_from_data(graph, node, is_data))) continue;
      fail(ErrorCode::kUnsupported,
           "memoryBudget cannot bound {}, whose memory is not known before a run: use "
           "recompute: 'auto'",
           describe_node(graph, node));
    }
  });
}

std::vector<int32_t> Derivative::marks_within(int64_t budget, Sizes sizes,
                                              FunctionRef<int64_t(const Graph&)> measure) const {
  const Graph sized = with_sizes(sizes);
  require_bounded_memory(sized);
  const auto peak_with = [&](const std::vector<int32_t>& marks) { return measure(build(marks)[0]); };
  std::vector<int32_t> fewest = only_forced(own_marks());
  int64_t over = peak_with(fewest);
  if (over <= budget) return fewest;
  const BlockChooser chooser(sized, first_backward_, sources_, own_marks());
  const double low = chooser.least();
  std::vector<int32_t> leanest = chooser.marks(low);
  const int64_t under = peak_with(leanest);
  if (under > budget) {
    fail(ErrorCode::kLimit, "a memoryBudget of {} bytes is too small: the least that would do is {}", budget,
         std::min(under, over));
  }
  // Estimates and measurements are close to linear in each other. Each guess aims a little low.
  double high = chooser.most();
  for (int attempt = 0; attempt < 3; ++attempt) {
    high = low + (high - low) * 0.95 * static_cast<double>(budget - under) / static_cast<double>(over - under);
    std::vector<int32_t> marks = chooser.marks(high);
    if (marks == leanest) break;
    over = peak_with(marks);
    if (over <= budget) return marks;
  }
  return leanest;
}

std::vector<Graph> Derivative::build(std::vector<int32_t> marks) const {
  Graph graph = graph_;
  if (seeds_.empty()) marks.clear();
  marks.resize(graph.node_limit());
  const NodeId first_backward = recompute(graph, first_backward_, marks, seeds_);
  if (form_ == GradientForm::kPullback) return split(std::move(graph), first_backward);

  std::vector<Port> inputs = graph.inputs(), outputs = graph.outputs();
  inputs.resize(input_count_);
  if (form_ == GradientForm::kGradients) {
    const ValueId value = outputs[0].value;
    outputs.erase(outputs.begin());
    // Rules trust their operators to have checked the sizes. Those that are open can be checked only by a run.
    if (has_open_sizes(graph)) {
      for (Port& port : outputs) wait_for(graph, port, value);
    }
  }
  graph.set_inputs(std::move(inputs));
  graph.set_outputs(std::move(outputs));
  graph.set_constant(seeds_[0], std::make_shared<Constant>(Tensor::scalar(type_of(graph, seeds_[0]).dtype, 1)));
  remove_dead_code(graph);
  std::vector<Graph> graphs;
  graphs.push_back(std::move(graph));
  return graphs;
}

std::vector<Graph> Derivative::split(Graph graph, NodeId first_backward) const {
  remove_dead_code(graph);
  std::vector<Graph> halves(2, graph);
  Graph &forward = halves[0], &backward = halves[1];
  for (const NodeId id : graph.node_ids()) (id < first_backward ? backward : forward).remove_node(id);

  std::vector<Port> inputs = graph.inputs(), outputs = graph.outputs();
  backward.set_outputs({outputs.begin() + static_cast<ptrdiff_t>(output_count_), outputs.end()});
  outputs.resize(output_count_);
  std::vector<Port> residuals;
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (!graph.has_value(id) || !is_used(backward, id) || backward.producer(id) != nullptr ||
        graph.value(id).constant || std::find(seeds_.begin(), seeds_.end(), id) != seeds_.end()) {
      continue;
    }
    residuals.push_back(port_of(graph, id));
    outputs.push_back(residuals.back());
  }
  residuals.insert(residuals.end(), inputs.begin() + static_cast<ptrdiff_t>(input_count_), inputs.end());
  inputs.resize(input_count_);
  backward.set_inputs(std::move(residuals));
  forward.set_inputs(std::move(inputs));
  forward.set_outputs(std::move(outputs));
  for (Graph& half : halves) remove_dead_code(half);
  return halves;
}

}  // namespace weft::train
