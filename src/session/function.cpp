#include "session/function.h"

#include <algorithm>
#include <iterator>

#include "graph/algorithms.h"
#include "passes/passes.h"
#include "passes/rewrite/calls.h"
#include "passes/rewrite/rewrite.h"
#include "session/graph_editor.h"

namespace weft {
namespace {

class LastUses final : public Observer {
 public:
  LastUses(const Request& request, std::function<void(size_t)> tell)
      : plan_(request.plan()), graph_(request.session().graph()), tell_(std::move(tell)), slots_(plan_.input_slots) {}

  void before(const Graph& graph, NodeId node, std::span<const Value>) override {
    if (&graph != &graph_) return;
    const Plan::Step& step = plan_.steps[steps_done_++];
    const size_t operands = graph.node(node).inputs.size() + graph.node(node).captures.size();
    for (const Plan::Use& use : std::span(plan_.uses).subspan(step.first_use, operands)) {
      const auto input = use.last ? std::ranges::find(slots_, use.slot) : slots_.end();
      if (input == slots_.end()) continue;
      // The slot goes to another value next.
      *input = kNoId;
      tell_(static_cast<size_t>(input - slots_.begin()));
    }
  }
  void after(const Graph&, NodeId, std::span<const Value>) override {}

 private:
  const Plan& plan_;
  const Graph& graph_;
  std::function<void(size_t)> tell_;
  std::vector<int32_t> slots_;  // Of each input, until its last use.
  size_t steps_done_ = 0;
};

// A file has no control dependencies, so what a barrier only waits for would be dead code there.
void drop_unread_waits(Graph& graph) {
  std::vector<bool> is_read(graph.value_limit());
  for (const NodeId id : graph.node_ids()) {
    const Node& node = graph.node(id);
    for (size_t slot = 0; slot < node.inputs.size() + node.captures.size(); ++slot) {
      if (node.use(slot) != kNoId) is_read[node.use(slot)] = true;
    }
  }
  std::vector<ValueId> unread;
  for (const NodeId id : graph.node_ids()) {
    Node node = graph.node(id);
    if (node.op != "Identity" || node.after.empty()) continue;
    std::ranges::copy_if(node.after, std::back_inserter(unread), [&](ValueId value) { return !is_read[value]; });
    std::erase_if(node.after, [&](ValueId value) { return !is_read[value]; });
    graph.replace_node(id, std::move(node));
  }
  remove_unused(graph, std::move(unread));
}

bool same_attribute(const Attribute& a, const Attribute& b) {
  const bool are_graphs = a.kind() == AttributeKind::kGraph && b.kind() == a.kind();
  return are_graphs ? a.name() == b.name() && same_graph(a.as_graph(), b.as_graph()) : a == b;
}

bool same_node(const Node& a, const Node& b) {
  return a.op == b.op && a.inputs == b.inputs && a.outputs == b.outputs && a.captures == b.captures &&
         a.after == b.after && a.block == b.block &&
         std::equal(a.attributes.begin(), a.attributes.end(), b.attributes.begin(), b.attributes.end(), same_attribute);
}

bool same_constant(const Constant* a, const Constant* b) {
  if (a == b || a == nullptr || b == nullptr) return a == b;
  return (a->source() != nullptr && a->source() == b->source()) || a->tensor().identical(b->tensor());
}

}  // namespace

Function::Function(const Graph& graph) : body_(subgraph_attribute("body", graph)) {}

Session& Function::session(size_t threads, bool own_seeds) {
  if (request_) return request_->session();
  Model model = {.graph = graph()};
  inline_calls(model.graph);
  if (!own_seeds) drop_seeds(model.graph);
  detach_constants(model.graph);
  request_ = std::make_shared<Request>(std::make_shared<Session>(std::move(model), LoadOptions{.threads = threads}));
  return request_->session();
}

Run Function::call(std::vector<Value> inputs, RunOptions options) {
  session(options.threads);
  return {request_, std::move(inputs), std::move(options)};
}

std::shared_ptr<Observer> Function::watch_last_uses(size_t threads, std::function<void(size_t)> tell) {
  session(threads);
  return std::make_shared<LastUses>(*request_, std::move(tell));
}

Model Function::portable(std::span<const std::string> names) const {
  Model model = {.graph = graph()};
  Graph& copy = model.graph;
  std::vector<Port> inputs = copy.inputs();
  std::vector<Port> outputs = copy.outputs();
  if (names.size() != inputs.size() + outputs.size()) {
    fail(ErrorCode::kInvalidInput, "{} names were given for {} ports", names.size(), inputs.size() + outputs.size());
  }
  for (size_t i = 0; i < names.size(); ++i)
    (i < inputs.size() ? inputs[i] : outputs[i - inputs.size()]).name = names[i];
  for (const Port& port : inputs) copy.set_name(port.value, port.name);
  copy.set_inputs(std::move(inputs));
  copy.set_outputs(std::move(outputs));
  inline_calls(copy, true);
  detach_constants(copy);
  sink_constants(copy);
  infer_types(copy);
  edit_each_graph(copy, &drop_unread_waits);
  simplify(copy);
  return model;
}

bool same_graph(const Graph& a, const Graph& b) {
  if (&a == &b) return true;
  const auto same_input = [](const Port& x, const Port& y) { return x.value == y.value && x.declared == y.declared; };
  if (a.value_limit() != b.value_limit() || a.node_limit() != b.node_limit() || a.captures() != b.captures() ||
      values_of(a.outputs()) != values_of(b.outputs()) ||
      !std::equal(a.inputs().begin(), a.inputs().end(), b.inputs().begin(), b.inputs().end(), same_input)) {
    return false;
  }
  for (NodeId id = 0; id < a.node_limit(); ++id) {
    if (a.has_node(id) != b.has_node(id) || (a.has_node(id) && !same_node(a.node(id), b.node(id)))) return false;
  }
  for (ValueId id = 0; id < a.value_limit(); ++id) {
    if (a.has_value(id) != b.has_value(id)) return false;
    if (a.has_value(id) && !same_constant(a.value(id).constant.get(), b.value(id).constant.get())) return false;
  }
  return true;
}

}  // namespace weft
