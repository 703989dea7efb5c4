#include "functions.h"

#include "attributes.h"
#include "bridge.h"
#include "passes/rewrite/rewrite.h"
#include "runs.h"
#include "session/imported_model.h"
#include "session/tracer.h"

// Eager operators, traces, functions and imported models; web/ops is the other side.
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

void configure_eager(size_t threads, const std::optional<uint64_t>& seed) {
  eager_state().threads = threads;
  if (seed) eager_state().run.random = Random(*seed);
}

bool is_view(const std::string& op) { return (require_op(op).traits & kView) != 0; }
size_t usual_outputs(const std::string& op) { return usual_output_count(require_op(op), {}, {2}); }

Handle make_operator(const std::string& op, const std::vector<Fields>& changes, size_t outputs) {
  Attributes attributes;
  set_attributes(changes, attributes);
  return add(std::make_shared<EagerOperator>(op, std::move(attributes), outputs));
}

// These two take their inputs off the stack, and return how many outputs they leave there.
int32_t apply_operator(Handle op, int32_t count) {
  std::vector<Value> inputs = take_values(count);
  return give_results(get<EagerOperator>(op).apply(inputs, eager_state()));
}

// `donated` has the handles of the first inputs, each of which is released just before its last use.
int32_t call_function(Handle function, int32_t count, const std::optional<Ids>& donated) {
  RunOptions options = {.threads = eager_state().threads, .state = &eager_state().run};
  if (donated) {
    options.observer = get<Function>(function).watch_last_uses(options.threads, [&](size_t input) {
      if (input < donated->size()) release_object((*donated)[input]);
    });
  }
  return finish_run(get<Function>(function).call(take_values(count), std::move(options)));
}

Handle add_function(const Graph& graph) { return add(std::make_shared<Function>(graph)); }
Handle add_model(Model model) { return add(std::make_shared<Model>(std::move(model))); }

val describe_value(const Graph& graph, ValueId id) { return Record().set("id", id).set("type", graph.value(id).type); }

Handle begin_trace(const std::string& name) { return add(std::make_shared<Tracer>(name)); }

val trace_input(Handle trace, const std::string& type) {
  Tracer& tracer = get<Tracer>(trace);
  return describe_value(tracer.graph(), tracer.add_input(parse_type(type)));
}

ValueId trace_constant(Handle trace) { return get<Tracer>(trace).add_constant(take_values(1)[0]); }

val trace_node(Handle trace, const Fields& request) {
  Tracer& tracer = get<Tracer>(trace);
  Node node = {.op = request.get<std::string>("op"),
               .name = request.get<std::string>("name"),
               .inputs = request.get<Ids>("inputs")};
  set_attributes(request.get<std::vector<Fields>>("attributes"), node.attributes);
  const auto subgraphs = request.get<std::vector<Fields>>("subgraphs");
  for (const Fields& subgraph : subgraphs) {
    attach_subgraph(node, subgraph.get<std::string>("name"), get<Function>(subgraph.get<Handle>("fn")),
                    subgraph.get<Ids>("captures"));
  }
  const Node& added = tracer.add_node(std::move(node), request.get<size_t>("outputs"), !subgraphs.empty());
  return list_to_js(added.outputs, [&](ValueId id) { return describe_value(tracer.graph(), id); });
}

Handle finish_trace(Handle trace, const Ids& outputs) { return add_function(get<Tracer>(trace).finish(outputs)); }

val function_types(Handle function) {
  const Graph& graph = get<Function>(function).graph();
  const auto type_of = [&](const Port& port) { return graph.value(port.value).type; };
  return Record()
      .set("inputs", list_to_js(graph.inputs(), type_of))
      .set("outputs", list_to_js(graph.outputs(), type_of));
}

bool same_function(Handle a, Handle b) { return same_graph(get<Function>(a).graph(), get<Function>(b).graph()); }

Handle portable_function(Handle function, const Names& names) {
  return add_model(get<Function>(function).portable(names));
}

// Uses up the model.
Handle import_model(Handle model) { return add(std::make_shared<ImportedModel>(std::move(get<Model>(model)))); }

val describe_port(const Port& port) { return Record().set("name", port.name).set("type", port.declared); }

val describe_weight(const ImportedModel::Weight& weight) {
  return Record().set("name", weight.name).set("isParameter", weight.is_parameter);
}

val describe_import(Handle imported) {
  const ImportedModel& model = get<ImportedModel>(imported);
  return Record()
      .set("name", model.graph().name)
      .set("inputs", list_to_js(model.graph().inputs(), describe_port))
      .set("outputs", list_to_js(model.graph().outputs(), describe_port))
      .set("weights", list_to_js(model.weights(), describe_weight));
}

int32_t push_weights(Handle imported) {
  std::vector<Value> values;
  for (const auto& weight : get<ImportedModel>(imported).weights()) values.emplace_back(weight.constant->tensor());
  return give_results(std::move(values));
}

Handle bind_import(Handle imported, const Names& names) {
  return add_function(get<ImportedModel>(imported).bind(names));
}

Handle with_weights(Handle imported, const Names& names) {
  return add_model(get<ImportedModel>(imported).with_weights(names, take_values(names.size())));
}

}  // namespace

EMSCRIPTEN_BINDINGS(functions) {
  bind<configure_eager>("configureEager");
  bind<is_view>("isView");
  bind<usual_outputs>("usualOutputs");
  bind<make_operator>("makeOperator");
  bind<apply_operator>("applyOperator");
  bind<begin_trace>("beginTrace");
  bind<trace_input>("traceInput");
  bind<trace_constant>("traceConstant");
  bind<trace_node>("traceNode");
  bind<finish_trace>("finishTrace");
  bind<call_function>("callFunction");
  bind<function_types>("functionTypes");
  bind<same_function>("sameFunction");
  bind<portable_function>("portableFunction");
  bind<import_model>("importModel");
  bind<describe_import>("describeImport");
  bind<push_weights>("pushWeights");
  bind<bind_import>("bindImport");
  bind<with_weights>("withWeights");
}

}  // namespace weft::bindings
