#include "functions.h"

#include "attributes.h"
#include "bridge.h"
#include "formats/json/graph_json.h"
#include "json_text.h"
#include "passes/rewrite/rewrite.h"
#include "session/graph_editor.h"
#include "session/imported_model.h"
#include "session/tracer.h"

// Eager operators, traces and functions; web/ops is the other side. What a warm call needs has a function of its own
// and passes only numbers. One function serves all else, since each bound one costs its own glue.
namespace weft::bindings {

EagerState& eager_state() {
  static EagerState state;
  return state;
}

int32_t give_results(std::vector<Value> results) {
  give_values(results);
  return static_cast<int32_t>(results.size());
}

namespace {

// These two take their inputs off the stack, and return how many outputs they leave there.
int32_t apply_operator(int32_t op, int32_t count) {
  std::vector<Value> inputs = take_values(count);
  return give_results(get<EagerOperator>(op).apply(inputs, eager_state()));
}

// If the first inputs are `donated`, a list of their handles is on top of the stack.
int32_t call_function(int32_t function, int32_t count, int32_t donated) {
  const Tensor handles = donated > 0 ? take_values(1)[0].tensor() : Tensor();
  std::vector<Value> inputs = take_values(count);
  return give_results(get<Function>(function).run(inputs, eager_state(), [&](size_t input) {
    if (input < handles.count()) release_object(handles.data<int32_t>()[input]);
  }));
}

int32_t id_of(const Json& json) { return static_cast<int32_t>(json.as_int()); }

std::vector<ValueId> ids_of(const Json& list) {
  std::vector<ValueId> ids;
  for (const Json& item : list.items()) ids.push_back(id_of(item));
  return ids;
}

std::vector<std::string> names_of(const Json& list) {
  std::vector<std::string> names;
  for (const Json& item : list.items()) names.push_back(item.as_string());
  return names;
}

std::string number(int32_t value) { return format("{}", value); }
std::string add_function(const Graph& graph) { return number(add(std::make_shared<Function>(graph))); }
std::string add_model(Model model) { return number(add(std::make_shared<Model>(std::move(model)))); }

std::string describe_value(const Graph& graph, ValueId id) {
  return format("[{},{}]", id, type_to_json(graph.value(id).type));
}

// [name, type] for each input, and then for each output.
std::string describe_ports(const Graph& graph, bool as_declared) {
  std::string both = "[";
  for (const std::vector<Port>* ports : {&graph.inputs(), &graph.outputs()}) {
    std::string list = "[";
    for (const Port& port : *ports) {
      const ValueType& type = as_declared ? port.declared : graph.value(port.value).type;
      append_item(list, format("[{},{}]", json_name(port.name), type_to_json(type)));
    }
    append_item(both, list + ']');
  }
  return both + ']';
}

// The arguments are the operator, its attributes, the node's name, its inputs, the number of outputs, and a list of
// [attribute, function, captures].
std::string add_node(Tracer& tracer, std::span<const Json> args) {
  Node node = {.op = args[0].text, .name = args[2].text, .inputs = ids_of(args[3])};
  set_attributes(args[1], node.attributes);
  for (const Json& item : args[5].items()) {
    attach_subgraph(node, item.children[0].text, get<Function>(id_of(item.children[1])), ids_of(item.children[2]));
  }
  std::string list = "[";
  for (const ValueId id : tracer.add_node(std::move(node), id_of(args[4]), !args[5].children.empty()).outputs) {
    append_item(list, describe_value(tracer.graph(), id));
  }
  return list + ']';
}

std::string describe_import(const ImportedModel& model) {
  std::string list = "[";
  for (const ImportedModel::Weight& weight : model.weights()) {
    append_item(list, format("[{},{}]", json_name(weight.name), weight.is_parameter));
  }
  return format("[{}],{},{}]", list, describe_ports(model.graph(), true), json_name(model.graph().name));
}

// `json` is [method, argument, ...]. Most methods take the number of an object first.
std::string ask_functions(const std::string& json) {
  const Json request = parse_json(json);
  const std::string_view method = request.children[0].text;
  const Json& first = request.children[1];
  const std::span<const Json> args = request.items().subspan(2);
  if (method == "beginTrace") return number(add(std::make_shared<Tracer>(first.text)));
  if (method == "isView") return number((require_op(first.text).traits & kView) != 0 ? 1 : 0);
  if (method == "usualOutputs") return format("{}", usual_output_count(require_op(first.text), {}, {2}));
  if (method == "operator") {
    Attributes attributes;
    set_attributes(args[0], attributes);
    return number(add(std::make_shared<EagerOperator>(first.text, std::move(attributes), id_of(args[1]))));
  }

  const int32_t id = id_of(first);
  if (method == "addNode") return add_node(get<Tracer>(id), args);
  if (method == "addInput") {
    Tracer& tracer = get<Tracer>(id);
    return describe_value(tracer.graph(), tracer.add_input(type_from_json(args[0])));
  }
  if (method == "addConstant") return number(get<Tracer>(id).add_constant(take_values(1)[0]));
  if (method == "finishTrace") return add_function(get<Tracer>(id).finish(ids_of(args[0])));
  if (method == "typeOfHeld") return type_to_json(get<Value>(id).type());
  if (method == "ports") return describe_ports(get<Function>(id).graph(), false);
  if (method == "same")
    return format("{}", same_graph(get<Function>(id).graph(), get<Function>(id_of(args[0])).graph()));
  if (method == "portable") return add_model(get<Function>(id).portable(names_of(args[0])));
  // These two use up a model.
  if (method == "edit") return number(add(std::make_shared<GraphEditor>(std::move(get<Model>(id)))));
  if (method == "import") return number(add(std::make_shared<ImportedModel>(std::move(get<Model>(id)))));
  if (method == "describeImport") return describe_import(get<ImportedModel>(id));
  if (method == "pushWeights") {
    std::vector<Value> values;
    for (const auto& weight : get<ImportedModel>(id).weights()) values.emplace_back(weight.constant->tensor());
    return number(give_results(std::move(values)));
  }
  if (method == "bind") return add_function(get<ImportedModel>(id).bind(names_of(args[0])));
  if (method == "withWeights") {
    return add_model(get<ImportedModel>(id).with_weights(names_of(args[0]), take_values(args[0].children.size())));
  }
  eager_state().threads = static_cast<size_t>(id);  // configure
  if (args[0].is_number()) eager_state().run.random = Random(args[0].as_uint());
  return "0";
}

}  // namespace

EMSCRIPTEN_BINDINGS(functions) {
  bind<apply_operator>("applyOperator");
  bind<call_function>("callFunction");
  bind<ask_functions>("askFunctions");
}

}  // namespace weft::bindings
