#include <new>

#include "attributes.h"
#include "bridge.h"
#include "formats/json/graph_json.h"
#include "graph/algorithms.h"
#include "session/graph_refs.h"
#include "session/session.h"

// Editable graphs; web/model/graph/graph.ts is the other side.
namespace weft::bindings {
namespace {

Ref ref_of(const val& ref) { return ref.isString() ? Ref(text_from_js(ref)) : Ref(from_js<int64_t>(ref)); }

OptionalRefs refs_of(const val& list) {
  OptionalRefs refs;
  for (const val& ref : from_js<std::vector<val>>(list)) {
    refs.push_back(ref.isNull() ? std::nullopt : std::optional(ref_of(ref)));
  }
  return refs;
}

val id_or_null(int32_t id) { return id == kNoId ? val::null() : to_js(id); }
val describe_ids(std::span<const int32_t> ids) { return list_to_js(ids, id_or_null); }
val describe_port(const Port& port) { return Record().set("name", port.name).set("value", port.value); }

const Graph& graph_of(Handle graph) { return get<GraphEditor>(graph).graph(); }
Handle add_editor(Model model) { return add(std::make_shared<GraphEditor>(std::move(model))); }

Handle create_graph(const std::string& name) {
  Model model;
  model.graph.name = name;
  return add_editor(std::move(model));
}

Handle edit_session(Handle session) {
  Model model = get<Session>(session).exported();
  detach_constants(model.graph);
  return add_editor(std::move(model));
}

// Uses up the model.
Handle edit_model(Handle model) { return add_editor(std::move(get<Model>(model))); }

Handle edit_subgraph(Handle graph, const val& node, const std::string& name) {
  return add_editor({.graph = require_subgraph(get<GraphEditor>(graph), ref_of(node), name)});
}

Handle snapshot(Handle graph) { return add(std::make_shared<Model>(get<GraphEditor>(graph).snapshot())); }

val inputs(Handle graph) { return list_to_js(graph_of(graph).inputs(), describe_port); }
val outputs(Handle graph) { return list_to_js(graph_of(graph).outputs(), describe_port); }
val captures(Handle graph) { return describe_ids(graph_of(graph).captures()); }
double count_parameters(Handle graph) { return static_cast<double>(parameter_count(graph_of(graph))); }
val node_ids(Handle graph) { return describe_ids(graph_of(graph).node_ids()); }

val value_ids(Handle handle) {
  const Graph& graph = graph_of(handle);
  val ids = val::array();
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (graph.has_value(id)) append(ids, to_js(id));
  }
  return ids;
}

bool has_node(Handle graph, const val& node) { return find_node(get<GraphEditor>(graph), ref_of(node)) != kNoId; }
bool has_value(Handle graph, const val& value) { return find_value(get<GraphEditor>(graph), ref_of(value)) != kNoId; }

// The tensors among its attributes go on the stack, the first on top.
val read_node(Handle graph, const val& ref) {
  const NodeId id = require_node(get<GraphEditor>(graph), ref_of(ref));
  const Node& node = graph_of(graph).node(id);
  val attributes = val::array();
  val subgraphs = val::array();
  std::vector<Value> tensors;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind() == AttributeKind::kGraph) {
      append(subgraphs, to_js(attribute.name()));
    } else if (attribute.kind() == AttributeKind::kTensor) {
      tensors.emplace_back(attribute.as_tensor());
      append(attributes, Record().set("name", attribute.name()));
    } else {
      append(attributes, Record().set("name", attribute.name()).set("value", json_to_js(attribute_to_json(attribute))));
    }
  }
  give_values(tensors);
  return Record()
      .set("id", id)
      .set("name", node.name)
      .set("op", node.op)
      .set("inputs", describe_ids(node.inputs))
      .set("outputs", describe_ids(node.outputs))
      .set("captures", describe_ids(node.captures))
      .set("attributes", attributes)
      .set("subgraphs", subgraphs)
      .set("after", describe_ids(node.after));
}

val read_value(Handle graph, const val& ref) {
  const ValueId id = require_value(get<GraphEditor>(graph), ref_of(ref));
  const GraphValue& value = graph_of(graph).value(id);
  return Record()
      .set("id", id)
      .set("name", value.name)
      .set("constant", value.constant != nullptr)
      .set("producer", id_or_null(value.producer))
      .set("consumers", describe_ids(value.consumers));
}

val type_of(Handle graph, const val& value) {
  GraphEditor& editor = get<GraphEditor>(graph);
  return to_js(editor.type_of(require_value(editor, ref_of(value))));
}

void push_constant(Handle graph, const val& value) {
  value_stack().emplace_back(require_constant(get<GraphEditor>(graph), ref_of(value)).tensor());
}

// Binds an edit as a function of the graph's handle.
template <auto Edit>
struct Editing;

template <class Result, class... Args, Result (*Edit)(GraphEditor&, Args...)>
struct Editing<Edit> {
  static Result call(Handle graph, Args... args) {
    try {
      return Edit(get<GraphEditor>(graph), args...);
    } catch (const std::bad_alloc&) {
      // Half an edit leaves the graph's indices untrue, and a later call would follow them out of bounds.
      release_object(graph);
      throw;
    }
  }
};

template <auto Edit>
void bind_edit(const char* name) {
  bind<&Editing<Edit>::call>(name);
}

ValueId add_value(GraphEditor& editor, const std::string& name, const std::string& type) {
  return editor.edit().add_value(name, parse_type(type));
}

ValueId add_constant(GraphEditor& editor, const std::string& name) {
  return editor.edit().add_constant(take_tensor(), name);
}

void set_constant(GraphEditor& editor, const val& value) {
  editor.edit().set_constant(require_value(editor, ref_of(value)), std::make_shared<Constant>(take_tensor()));
}

NodeId add_node(GraphEditor& editor, const Fields& request) {
  Node node = {.op = request.get<std::string>("op"),
               .name = request.get<std::string>("name"),
               .inputs = require_values(editor, refs_of(request.get<val>("inputs"))),
               .captures = require_values(editor, refs_of(request.get<val>("captures")))};
  set_attributes(request.get<std::vector<Fields>>("attributes"), node.attributes);
  return add_node_with_outputs(editor, std::move(node), refs_of(request.get<val>("outputs")));
}

void update_node(GraphEditor& editor, const val& ref, const Fields& changes) {
  const NodeId id = require_node(editor, ref_of(ref));
  Node node = editor.graph().node(id);
  set_attributes(changes.get<std::vector<Fields>>("attributes"), node.attributes);
  if (const auto refs = changes.find<val>("captures")) node.captures = require_values(editor, refs_of(*refs));
  editor.edit().replace_node(id, std::move(node));
}

void remove_node(GraphEditor& editor, const val& node) {
  editor.edit().remove_node(require_node(editor, ref_of(node)));
}

void remove_value(GraphEditor& editor, const val& value) { editor.remove_value(require_value(editor, ref_of(value))); }

void replace_input(GraphEditor& editor, const val& node, size_t index, const val& value) {
  editor.edit().set_input(require_node(editor, ref_of(node)), index,
                          value.isNull() ? kNoId : require_value(editor, ref_of(value)));
}

void replace_uses(GraphEditor& editor, const val& from, const val& to) {
  editor.replace_uses(require_value(editor, ref_of(from)), require_value(editor, ref_of(to)));
}

void set_type(GraphEditor& editor, const val& value, const std::string& type) {
  editor.declare_type(require_value(editor, ref_of(value)), parse_type(type));
}

std::vector<Port> ports_of(const GraphEditor& editor, const std::vector<Fields>& list) {
  std::vector<Port> ports;
  for (const Fields& port : list) {
    ports.push_back(
        {.value = require_value(editor, ref_of(port.get<val>("value"))), .name = port.get<std::string>("name")});
  }
  return ports;
}

void set_inputs(GraphEditor& editor, const std::vector<Fields>& ports) {
  editor.set_ports(ports_of(editor, ports), /*are_inputs=*/true);
}

void set_outputs(GraphEditor& editor, const std::vector<Fields>& ports) {
  editor.set_ports(ports_of(editor, ports), /*are_inputs=*/false);
}

void set_captures(GraphEditor& editor, const val& values) {
  editor.edit().set_captures(require_values(editor, refs_of(values)));
}

}  // namespace

EMSCRIPTEN_BINDINGS(graphs) {
  bind<create_graph>("createGraph");
  bind<edit_session>("editSession");
  bind<edit_model>("editModel");
  bind<edit_subgraph>("editSubgraph");
  bind<snapshot>("snapshotGraph");
  bind<inputs>("graphInputs");
  bind<outputs>("graphOutputs");
  bind<captures>("graphCaptures");
  bind<count_parameters>("parameterCount");
  bind<node_ids>("nodeIds");
  bind<value_ids>("valueIds");
  bind<has_node>("hasNode");
  bind<has_value>("hasValue");
  bind<read_node>("readNode");
  bind<read_value>("readValue");
  bind<type_of>("typeOfValue");
  bind<push_constant>("pushConstant");
  bind_edit<add_value>("addValue");
  bind_edit<add_constant>("addConstant");
  bind_edit<set_constant>("setConstant");
  bind_edit<add_node>("addNode");
  bind_edit<update_node>("updateNode");
  bind_edit<remove_node>("removeNode");
  bind_edit<remove_value>("removeValue");
  bind_edit<replace_input>("replaceInput");
  bind_edit<replace_uses>("replaceUses");
  bind_edit<set_type>("setType");
  bind_edit<set_inputs>("setInputs");
  bind_edit<set_outputs>("setOutputs");
  bind_edit<set_captures>("setCaptures");
}

}  // namespace weft::bindings
