// From names to ids: scopes, captures and function calls.
#include <algorithm>
#include <utility>

#include "core/error.h"
#include "formats/functions.h"
#include "formats/spec.h"
#include "formats/upgrade.h"
#include "graph/algorithms.h"
#include "ops/movement/constant_value.h"
#include "ops/op.h"

namespace weft {
namespace {

// A graph under construction.
struct Frame {
  Graph& graph;
  Frame* outer = nullptr;
  std::vector<ValueId>* node_captures = nullptr;  // Of the node in `outer` that will hold this graph.
  std::vector<ValueId> captures = {};
  // For each value, its place among the captures of the last node that had it as one.
  std::vector<int32_t> capture_places = {};
};

// The names of one graph or of one inlined call. A function's body sees none of its caller's names, while a graph that
// is passed to it does, so scopes do not nest as frames do.
struct Scope {
  Frame& frame;
  const Scope* enclosing = nullptr;
  // The call that these nodes are part of, if any.
  const FunctionSpec* function = nullptr;
  const NodeSpec* call = nullptr;
  const Scope* caller = nullptr;
  std::string prefix = {};
  NameIndex values = {};
};

// A value of `owner` as `frame`, which lies inside it, sees it.
ValueId capture(Frame& frame, const Frame& owner, ValueId id) {
  if (&frame == &owner || id == kNoId) return id;
  const ValueId outer = capture(*frame.outer, owner, id);
  std::vector<ValueId>& shared = *frame.node_captures;
  std::vector<int32_t>& places = frame.outer->capture_places;
  places.resize(frame.outer->graph.value_limit());
  if (places[outer] >= std::ssize(shared) || shared[places[outer]] != outer) {
    places[outer] = static_cast<int32_t>(shared.size());
    shared.push_back(outer);
  }
  const int32_t index = places[outer];
  frame.captures.resize(shared.size(), kNoId);
  if (frame.captures[index] == kNoId) {
    const std::string& name = frame.outer->graph.value(outer).name;
    frame.captures[index] = frame.graph.add_value(frame.graph.find_value(name) == kNoId ? name : std::string_view());
  }
  return frame.captures[index];
}

ValueId resolve(const Scope& scope, const std::string& name) {
  if (name.empty()) return kNoId;
  for (const Scope* s = &scope; s != nullptr; s = s->enclosing) {
    if (const auto found = s->values.find(name); found != s->values.end()) {
      return capture(scope.frame, s->frame, found->second);
    }
  }
  fail(ErrorCode::kInvalidModel, "\"{}\" is read, but is not an input, a constant or the output of a node", name);
}

ValueId declare(Scope& scope, const std::string& name) {
  if (name.empty()) fail(ErrorCode::kInvalidModel, "an input or a constant has no name");
  if (scope.values.contains(name)) fail(ErrorCode::kInvalidModel, "\"{}\" is defined more than once", name);
  Graph& graph = scope.frame.graph;
  const std::string full = scope.prefix + name;
  return scope.values[name] = graph.add_value(graph.find_value(full) == kNoId ? full : std::string_view());
}

void trim(std::vector<ValueId>& ids) {
  while (!ids.empty() && ids.back() == kNoId) ids.pop_back();
}

// Where an operator takes any number of outputs, as Split does, that number is part of the meaning. An unused one then
// cannot be left out.
bool counts_outputs(std::string_view name) {
  const OpDef* op = find_op(name);
  return op != nullptr && op->outputs.max == kVariadic;
}

class Builder {
 public:
  explicit Builder(const ModelSpec& model) : model_(model), functions_(model) {}

  void build(Graph& graph) {
    Frame frame{graph};
    Scope scope{frame};
    add_graph(model_.graph, scope, 0);
  }

 private:
  int64_t opset_of(const Scope& scope, std::string_view op) const {
    int64_t version = kNewestOpset;
    const auto look = [&](const std::vector<Opset>& opsets) {
      // Each node searches the list.
      constexpr size_t kMostOpsets = 1024;
      if (opsets.size() > kMostOpsets) fail(ErrorCode::kLimit, "the model imports more than {} opsets", kMostOpsets);
      for (const Opset& opset : opsets) {
        if (opset.domain == domain_of(op)) version = std::min(opset.version, kNewestOpset);
      }
    };
    look(model_.opsets);
    if (scope.function != nullptr) look(scope.function->opsets);
    return version;
  }

  void add_graph(const GraphSpec& spec, Scope& scope, size_t depth) {
    Graph& graph = scope.frame.graph;
    graph.name = spec.name;
    std::vector<Port> inputs;
    for (const PortSpec& port : spec.inputs) inputs.push_back({declare(scope, port.name), port.name, port.type, {}});
    for (const auto& [name, constant] : spec.constants) {
      const auto found = scope.values.find(name);
      const ValueId id = found == scope.values.end() ? declare(scope, name) : found->second;
      // The inputs have the first ids. Of two constants with one name the last counts, as in onnxruntime.
      if (static_cast<size_t>(id) < inputs.size()) {
        inputs[id].fallback = constant;
      } else {
        graph.set_constant(id, constant);
      }
    }
    graph.set_inputs(std::move(inputs));
    declare_outputs(spec.nodes, scope);
    add_nodes(spec.nodes, scope, depth);
    std::vector<Port> outputs;
    for (const PortSpec& port : spec.outputs) {
      const ValueId id = resolve(scope, port.value.empty() ? port.name : port.value);
      if (id == kNoId)
        fail(ErrorCode::kInvalidModel, "output {} of graph \"{}\" has no value", outputs.size(), spec.name);
      outputs.push_back({id, port.name, port.type, {}});
    }
    graph.set_outputs(std::move(outputs));
  }

  // Names are declared before any is read, because nodes may come in any order.
  static void declare_outputs(const std::vector<NodeSpec>& nodes, Scope& scope, NameIndex given = {}) {
    for (const NodeSpec& node : nodes) {
      for (const std::string& name : node.outputs) {
        if (name.empty()) continue;
        const auto found = given.find(name);
        if (found == given.end() || scope.values.contains(name)) {
          declare(scope, name);
        } else {
          scope.values[name] = found->second;
        }
      }
    }
  }

  void add_nodes(const std::vector<NodeSpec>& nodes, const Scope& scope, size_t depth) {
    check_nesting(depth);
    check_node_count(node_count_ += nodes.size() + 1);
    // Constants go first, so that upgrades can see them.
    for (const bool constants : {true, false}) {
      for (const NodeSpec& node : nodes) {
        if ((node.op == "Constant") != constants) continue;
        try {
          add_node(node, scope, depth);
        } catch (Error& error) {
          if (error.node.empty()) {
            error.node = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
            error.message = format("node \"{}\" ({}): {}", error.node, node.op, error.message);
            if (node.line > 0) error.message = format("line {}: {}", node.line, error.message);
          }
          throw;
        }
      }
    }
  }

  void add_node(const NodeSpec& spec, const Scope& scope, size_t depth) {
    Graph& graph = scope.frame.graph;
    Node node;
    node.op = spec.op;
    if (!spec.name.empty()) node.name = scope.prefix + spec.name;
    for (const std::string& name : spec.inputs) node.inputs.push_back(resolve(scope, name));
    for (const std::string& name : spec.outputs) {
      node.outputs.push_back(name.empty() && counts_outputs(spec.op) ? graph.add_value() : resolve(scope, name));
    }
    trim(node.inputs);
    trim(node.outputs);
    if (const FunctionSpec* function = functions_.find(spec))
      return inline_call(*function, spec, node, scope, depth + 1);
    if (spec.op.empty()) fail(ErrorCode::kInvalidModel, "it has no operator");
    require_portable(spec.op);

    node.attributes = spec.attributes;
    for (const GraphSpec& subgraph : spec.subgraphs) {
      add_subgraph(node, subgraph.attribute, subgraph, scope, scope.frame, depth + 1);
    }
    for (const auto& [name, target] : spec.references) add_reference(node, name, target, scope, scope.frame, depth + 1);
    pad_captures(node);

    if (node.op != "Constant") return add_upgraded(graph, std::move(node), opset_of(scope, spec.op));
    if (node.outputs.size() != 1) fail(ErrorCode::kInvalidModel, "expected one output, got {}", node.outputs.size());
    graph.set_constant(node.output(), std::make_shared<Constant>(constant_value(node.attributes)));
  }

  // `scope` is where the subgraph was written, and `outer` is where its node goes.
  void add_subgraph(Node& node, const std::string& name, const GraphSpec& spec, const Scope& scope, Frame& outer,
                    size_t depth) {
    auto graph = std::make_shared<Graph>();
    Frame frame{*graph, &outer, &node.captures};
    Scope inner{frame, &scope, scope.function, scope.call, scope.caller};
    add_graph(spec, inner, depth);
    graph->set_captures(std::move(frame.captures));
    node.attributes.set(Attribute::of_graph(name, std::move(graph)));
  }

  // Gives `node` the attribute `target` of the call that `scope` is part of, or its default. Returns whether it did.
  bool add_reference(Node& node, const std::string& name, const std::string& target, const Scope& scope, Frame& outer,
                     size_t depth) {
    if (scope.function == nullptr)
      fail(ErrorCode::kInvalidModel, "attribute \"{}\" is a reference outside a function", name);
    const auto take = [&](const NodeSpec& source, const Scope& home) {
      if (const Attribute* attribute = source.attributes.find(target)) {
        node.attributes.set(attribute->renamed(name));
        return true;
      }
      for (const GraphSpec& subgraph : source.subgraphs) {
        if (subgraph.attribute != target) continue;
        add_subgraph(node, name, subgraph, home, outer, depth);
        return true;
      }
      return false;
    };
    for (const auto& [own, next] : scope.call->references) {
      if (own == target && add_reference(node, name, next, *scope.caller, outer, depth)) return true;
    }
    return take(*scope.call, *scope.caller) || take(scope.function->signature, scope);
  }

  void inline_call(const FunctionSpec& function, const NodeSpec& spec, const Node& call, const Scope& caller,
                   size_t depth) {
    const NodeSpec& formal = function.signature;
    if (call.inputs.size() > formal.inputs.size() || call.outputs.size() > formal.outputs.size()) {
      fail(ErrorCode::kInvalidModel, "the function has {} inputs and {} outputs, but the call has {} and {}",
           formal.inputs.size(), formal.outputs.size(), call.inputs.size(), call.outputs.size());
    }
    Graph& graph = caller.frame.graph;
    Scope scope{caller.frame, nullptr, &function, &spec, &caller, format("{}/", node_label(graph, call))};
    for (size_t i = 0; i < formal.inputs.size(); ++i) scope.values[formal.inputs[i]] = call.input(i);
    NameIndex results;
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i] != kNoId) results[formal.outputs[i]] = call.outputs[i];
    }
    declare_outputs(function.nodes, scope, std::move(results));
    add_nodes(function.nodes, scope, depth);
    // An output that is also an input, or another output, has no node of its own.
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i] == kNoId) continue;
      const ValueId result = resolve(scope, formal.outputs[i]);
      if (result != call.outputs[i]) graph.add_node({"Identity", {}, {result}, {call.outputs[i]}, {}, {}});
    }
  }

  const ModelSpec& model_;
  FunctionTable functions_;
  size_t node_count_ = 0;
};

}  // namespace

void pad_captures(Node& node) {
  for (Attribute& attribute : node.attributes) {
    if (attribute.kind() != AttributeKind::kGraph) continue;
    std::vector<ValueId> captures = attribute.as_graph().captures();
    captures.resize(node.captures.size(), kNoId);
    attribute.edit_graph().set_captures(std::move(captures));
  }
}

Model build_model(const ModelSpec& spec) {
  Model model;
  model.metadata = spec.metadata;
  Builder(spec).build(model.graph);
  validate(model.graph);
  return model;
}

}  // namespace weft
