#include <algorithm>
#include <new>

#include "attributes.h"
#include "bridge.h"
#include "formats/json/graph_json.h"
#include "graph/algorithms.h"
#include "json_text.h"
#include "session/graph_editor.h"
#include "session/session.h"

// Editable graphs. One function serves every method of web/model/graph/graph.ts, since each bound one costs glue.
namespace weft::bindings {
namespace {

using Kind = Json::Kind;

// One call of a method: its graph, and its arguments.
struct Call {
  GraphEditor& editor;
  const Graph& graph;
  std::span<const Json> args;

  // By name or id. kNoId if there is none.
  int32_t find(const Json& ref, bool is_node) const {
    if (ref.kind == Kind::kString) return is_node ? editor.find_node(ref.text) : graph.find_value(ref.text);
    const auto id = static_cast<int32_t>(std::clamp<int64_t>(ref.as_int(), kNoId, INT32_MAX));
    return (is_node ? graph.has_node(id) : graph.has_value(id)) ? id : kNoId;
  }

  int32_t require(const Json& ref, bool is_node) const {
    const int32_t id = find(ref, is_node);
    if (id != kNoId) return id;
    const char* what = is_node ? "node" : "value";
    if (ref.kind == Kind::kString) fail(ErrorCode::kInvalidInput, "the graph has no {} \"{}\"", what, ref.text);
    fail(ErrorCode::kInvalidInput, "the graph has no {} {}: it was removed, or is of another graph", what, ref.integer);
  }

  ValueId value(size_t index) const { return require(args[index], false); }
  NodeId node(size_t index) const { return require(args[index], true); }
  const std::string& text(size_t index) const { return args[index].as_string(); }
  ValueId value_or_none(const Json& ref) const { return ref.kind == Kind::kNull ? kNoId : require(ref, false); }

  std::vector<ValueId> values(size_t index) const {
    std::vector<ValueId> ids;
    for (const Json& ref : args[index].items()) ids.push_back(value_or_none(ref));
    return ids;
  }
};

Tensor take_tensor() { return take_values(1)[0].tensor(); }

std::string id_text(int32_t id) { return id == kNoId ? "null" : format("{}", id); }

std::string ids_text(std::span<const int32_t> ids) {
  std::string list = "[";
  for (const int32_t id : ids) append_item(list, id_text(id));
  return list + ']';
}

int32_t add_editor(Model model) { return add(std::make_shared<GraphEditor>(std::move(model))); }

// Tensors go on the stack, the last on top.
std::string describe_attributes(const Attributes& attributes) {
  std::string list = "[";
  for (const Attribute& attribute : attributes) {
    const bool is_tensor = attribute.kind() == AttributeKind::kTensor;
    const bool is_graph = attribute.kind() == AttributeKind::kGraph;
    if (is_tensor) value_stack().emplace_back(attribute.as_tensor());
    append_item(list, format(R"([{},"{}",{}])", json_name(attribute.name()),
                             is_tensor ? "tensor" : (is_graph ? "graph" : "json"),
                             is_tensor || is_graph ? "0" : attribute_to_json(attribute)));
  }
  return list + ']';
}

std::string describe_ports(const std::vector<Port>& ports) {
  std::string list = "[";
  for (const Port& port : ports) append_item(list, format("[{},{}]", json_name(port.name), port.value));
  return list + ']';
}

// An output that is given by a new name, or by '', is made here, and taken back if the node is refused.
std::string add_node(const Call& call) {
  Node node = {.op = call.text(0), .name = call.text(1), .inputs = call.values(2), .captures = call.values(4)};
  set_attributes(call.args[5], node.attributes);
  Graph& graph = call.editor.edit();
  const ValueId first_new = graph.value_limit();
  try {
    for (const Json& ref : call.args[3].items()) {
      const bool is_new = ref.kind == Kind::kString && graph.find_value(ref.text) == kNoId;
      node.outputs.push_back(is_new ? graph.add_value(ref.text) : call.value_or_none(ref));
    }
    const NodeId id = call.editor.add_node(std::move(node));
    return id_text(id);
  } catch (const Error&) {
    for (ValueId id = first_new; id < graph.value_limit(); ++id) graph.remove_value(id);
    throw;
  }
}

std::string query(const Call& call, std::string_view method) {
  const Graph& graph = call.graph;
  if (method == "findValue" || method == "findNode") return id_text(call.find(call.args[0], method == "findNode"));
  if (method == "nodes") return ids_text(graph.node_ids());
  if (method == "captures") return ids_text(graph.captures());
  if (method == "inputs") return describe_ports(graph.inputs());
  if (method == "outputs") return describe_ports(graph.outputs());
  if (method == "parameterCount") return format("{}", parameter_count(graph));
  if (method == "typeOf") return type_to_json(call.editor.type_of(call.value(0)));
  if (method == "snapshot") return id_text(add(std::make_shared<Model>(call.editor.snapshot())));
  if (method == "values") {
    std::vector<ValueId> ids;
    for (ValueId id = 0; id < graph.value_limit(); ++id) {
      if (graph.has_value(id)) ids.push_back(id);
    }
    return ids_text(ids);
  }
  if (method == "value") {
    const GraphValue& value = graph.value(call.value(0));
    return format("[{},{},{},{},{}]", call.value(0), json_name(value.name), value.constant != nullptr,
                  id_text(value.producer), ids_text(value.consumers));
  }
  if (method == "node") {
    const Node& node = graph.node(call.node(0));
    return format("[{},{},{},{},{},{},{},{}]", call.node(0), json_name(node.name), json_name(node.op),
                  ids_text(node.inputs), ids_text(node.outputs), ids_text(node.captures),
                  describe_attributes(node.attributes), ids_text(node.after));
  }
  if (method == "subgraph") {
    const Node& node = graph.node(call.node(0));
    const Attribute* attribute = node.attributes.find(call.text(1));
    if (attribute == nullptr) {
      fail(ErrorCode::kInvalidInput, "{} has no subgraph \"{}\"", describe_node(graph, node), call.text(1));
    }
    return id_text(add_editor({.graph = attribute->as_graph()}));
  }
  const GraphValue& value = graph.value(call.value(0));  // readConstant
  if (!value.constant) fail(ErrorCode::kInvalidInput, "\"{}\" is not a constant", value.name);
  value_stack().emplace_back(value.constant->tensor());
  return "0";
}

// Empty if the method is a query.
std::string edit(const Call& call, std::string_view method) {
  GraphEditor& editor = call.editor;
  if (method == "addNode") return add_node(call);
  if (method == "addValue") return id_text(editor.edit().add_value(call.text(0), type_from_json(call.args[1])));
  if (method == "addConstant") return id_text(editor.edit().add_constant(take_tensor(), call.text(0)));
  if (method == "setConstant") {
    editor.edit().set_constant(call.value(0), std::make_shared<Constant>(take_tensor()));
  } else if (method == "removeNode") {
    editor.edit().remove_node(call.node(0));
  } else if (method == "removeValue") {
    editor.remove_value(call.value(0));
  } else if (method == "replaceInput") {
    editor.edit().set_input(call.node(0), static_cast<size_t>(call.args[1].as_int()), call.value_or_none(call.args[2]));
  } else if (method == "replaceUses") {
    editor.replace_uses(call.value(0), call.value(1));
  } else if (method == "setType") {
    editor.declare_type(call.value(0), type_from_json(call.args[1]));
  } else if (method == "setCaptures") {
    editor.edit().set_captures(call.values(0));
  } else if (method == "updateNode") {
    Node node = call.graph.node(call.node(0));
    set_attributes(call.args[1], node.attributes);
    if (call.args[2].kind != Kind::kNull) node.captures = call.values(2);
    editor.edit().replace_node(call.node(0), std::move(node));
  } else if (method == "setInputs" || method == "setOutputs") {
    std::vector<Port> ports;
    for (const Json& port : call.args[0].items()) {
      ports.push_back({.value = call.require(port.children[1], false), .name = port.children[0].text});
    }
    editor.set_ports(std::move(ports), method == "setInputs");
  } else {
    return {};
  }
  return "0";
}

// From a session's portable graph, or empty for zero.
int32_t open_graph(int32_t session, const std::string& name) {
  Model model = session == 0 ? Model() : get<Session>(session).exported();
  if (session == 0) model.graph.name = name;
  detach_constants(model.graph);
  return add_editor(std::move(model));
}

// `json` is [method, argument, ...].
std::string call_graph(int32_t handle, const std::string& json) {
  GraphEditor& editor = get<GraphEditor>(handle);
  const Json request = parse_json(json);
  const Call call = {editor, editor.graph(), request.items().subspan(1)};
  const std::string& method = request.children[0].text;
  try {
    if (std::string answer = edit(call, method); !answer.empty()) return answer;
  } catch (const std::bad_alloc&) {
    // Half an edit leaves the graph's indices untrue, and a later call would follow them out of bounds.
    release_object(handle);
    throw;
  }
  return query(call, method);
}

}  // namespace

void set_attributes(const Json& list, Attributes& attributes) {
  for (const Json& item : list.items()) {
    const std::string& name = item.children[0].text;
    const std::string& form = item.children[1].text;
    const Json& value = item.children[2];
    if (form == "none") {
      attributes.erase(name);
    } else if (form == "graph") {
      attributes.set(subgraph_attribute(name, get<GraphEditor>(static_cast<int32_t>(value.as_int())).graph()));
    } else {
      attributes.set(form == "tensor" ? Attribute::of_tensor(name, take_tensor()) : attribute_from_json(name, value));
    }
  }
}

EMSCRIPTEN_BINDINGS(graphs) {
  bind<open_graph>("openGraph");
  bind<call_graph>("callGraph");
}

}  // namespace weft::bindings
