#include "bridge.h"
#include "formats/json/document.h"
#include "json_text.h"
#include "session/run.h"

// Requests, runs and streams.
namespace weft::bindings {
namespace {

std::vector<std::string> strings_of(const Json& list) {
  std::vector<std::string> strings;
  for (const Json& item : list.children) strings.push_back(item.text);
  return strings;
}

// `names` is [feeds, outputs or null, partial]. `stream` may be zero.
int32_t make_request(int32_t session, int32_t stream, const std::string& names) {
  const std::vector<Json> json = parse_json(names).children;
  const std::vector<std::string> feeds = strings_of(json[0]);
  const std::vector<std::string> listed = strings_of(json[1]);
  const auto outputs =
      json[1].kind == Json::Kind::kNull ? std::nullopt : std::optional<std::span<const std::string>>(listed);
  if (stream != 0) return add(get<Stream>(stream).request(feeds, outputs));
  const Request::Extent extent = json[2].as_bool() ? Request::Extent::kPartial : Request::Extent::kWhole;
  return add(std::make_shared<Request>(share<Session>(session), feeds, outputs, extent));
}

std::string request_outputs(int32_t request, int32_t stream) {
  const std::vector<Port>& ports = get<Request>(request).outputs();
  const size_t carried = stream == 0 ? 0 : get<Stream>(stream).carried_count();
  std::string names = "[";
  for (size_t i = 0; i + carried < ports.size(); ++i) append_item(names, json_name(ports[i].name));
  return names + ']';
}

std::string describe_plan(int32_t handle) {
  const Request& request = get<Request>(handle);
  const Graph& graph = request.session().graph();
  const auto names_of = [&](const std::vector<ValueId>& ids) {
    std::string names = "[";
    for (const ValueId id : ids) {
      const std::string_view name = id == kNoId ? std::string_view() : graph.value(id).name;
      append_item(names, id != kNoId && name.empty() ? format(R"("#{}")", id) : json_name(name));
    }
    return names + ']';
  };
  std::string steps = "[";
  for (const Plan::Step& step : request.plan().steps) {
    const Node& node = graph.node(step.node);
    append_item(steps, format(R"({"op":"{}","name":{},"inputs":{},"outputs":{}})", node.op,
                              json_name(node_label(graph, node)), names_of(node.inputs), names_of(node.outputs)));
  }
  return steps + ']';
}

// Each may be zero.
RunOptions run_options(int threads, int32_t stream, int32_t observer) {
  RunOptions options = {.threads = static_cast<size_t>(threads)};
  if (stream != 0) options.stream = share<Stream>(stream);
  if (observer != 0) options.observer = share<Observer>(observer);
  return options;
}

// Takes the feeds off the stack.
int32_t start_run(int32_t request, int feed_count, int threads, int32_t stream, int32_t observer) {
  return add(
      std::make_shared<Run>(share<Request>(request), take_values(feed_count), run_options(threads, stream, observer)));
}

// The same for a run that neither waits nor pauses, and so needs no handle. Leaves the outputs on the stack.
void run_at_once(int32_t request, int feed_count, int threads, int32_t stream, int32_t observer) {
  Run run(share<Request>(request), take_values(feed_count), run_options(threads, stream, observer));
  run.advance();
  give_values(run.outputs());
}

// At the end, leaves the outputs on the stack and releases the run.
bool advance_run(int32_t handle, double budget_ms) {
  Run& run = get<Run>(handle);
  if (!run.advance(budget_ms)) return false;
  give_values(run.outputs());
  release_object(handle);
  return true;
}

// `names` is [[[output, input], ...], [input, ...]]; the initial values of the latter are on the stack.
int32_t open_stream(int32_t session, const std::string& names) {
  const std::vector<Json> json = parse_json(names).children;
  get<Session>(session).prepare();
  auto stream = std::make_shared<Stream>(share<Session>(session));
  for (const Json& pair : json[0].children) stream->carry(pair.children[0].text, pair.children[1].text);
  const std::vector<std::string> inputs = strings_of(json[1]);
  std::vector<Value> values = take_values(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) stream->set_initial(inputs[i], std::move(values[i]));
  return add(std::move(stream));
}

void reset_stream(int32_t stream) { get<Stream>(stream).reset(); }

}  // namespace

EMSCRIPTEN_BINDINGS(runs) {
  bind<make_request>("makeRequest");
  bind<request_outputs>("requestOutputs");
  bind<describe_plan>("describePlan");
  bind<start_run>("startRun");
  bind<run_at_once>("runAtOnce");
  bind<advance_run>("advanceRun");
  bind<open_stream>("openStream");
  bind<reset_stream>("resetStream");
}

}  // namespace weft::bindings
