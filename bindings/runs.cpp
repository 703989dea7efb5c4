#include "runs.h"

#include "bridge.h"
#include "session/stream.h"

// Requests, runs and streams.
namespace weft::bindings {

int32_t finish_run(Run run) {
  run.advance();
  give_values(run.outputs());
  return static_cast<int32_t>(run.outputs().size());
}

namespace {

// `stream` may be zero.
Handle make_request(Handle session, Handle stream, const Fields& names) {
  const auto feeds = names.get<Names>("feeds");
  const auto listed = names.find<Names>("outputs");
  const auto outputs = listed ? std::optional<std::span<const std::string>>(*listed) : std::nullopt;
  if (stream != 0) return add(get<Stream>(stream).request(feeds, outputs));
  const Request::Extent extent = names.get<bool>("partial") ? Request::Extent::kPartial : Request::Extent::kWhole;
  return add(std::make_shared<Request>(share<Session>(session), feeds, outputs, extent));
}

val request_outputs(Handle request, Handle stream) {
  const std::span<const Port> ports = get<Request>(request).outputs();
  const size_t carried = stream == 0 ? 0 : get<Stream>(stream).carried_count();
  return list_to_js(ports.first(ports.size() - carried), [](const Port& port) { return port.name; });
}

val describe_plan(Handle handle) {
  const Request& request = get<Request>(handle);
  const Graph& graph = request.session().graph();
  const auto label = [&](ValueId id) -> std::string {
    if (id == kNoId) return {};
    return graph.value(id).name.empty() ? format("#{}", id) : graph.value(id).name;
  };
  return list_to_js(request.plan().steps, [&](const Plan::Step& step) -> val {
    const Node& node = graph.node(step.node);
    const Program& program = request.session().program();
    const Program::Operation& operation = program.operation(step.node);
    Record record;
    const std::vector<ValueId> awaited = program.awaited_inputs(step.node);
    if (!awaited.empty() && request.plan().computes(step, node.outputs.size()))
      record.set("waitsFor", list_to_js(awaited, label));
    if (operation.cpu_reason != nullptr) record.set("reason", operation.cpu_reason);
    return record.set("op", node.op)
        .set("device", operation.is_on_device ? "webgpu" : "cpu")
        .set("name", node_label(graph, node))
        .set("inputs", list_to_js(node.inputs, label))
        .set("outputs", list_to_js(node.outputs, label));
  });
}

val& early_copier() {
  static val copier;
  return copier;
}

void set_early_copier(val copier) { early_copier() = std::move(copier); }

void copy_early(size_t index, DType dtype, std::span<const std::byte> elements) {
  early_copier()(static_cast<double>(index), static_cast<double>(dtype), address_of(elements.data()),
                 static_cast<double>(elements.size()));
}

// Each may be zero.
RunOptions run_options(int threads, Handle stream, Handle observer) {
  RunOptions options = {.threads = static_cast<size_t>(threads), .early_receiver = copy_early};
  if (stream != 0) options.carrier = share<Stream>(stream);
  if (observer != 0) options.observer = share<Observer>(observer);
  return options;
}

// Takes the feeds off the stack.
Handle start_run(Handle request, int feed_count, int threads, Handle stream, Handle observer) {
  return add(
      std::make_shared<Run>(share<Request>(request), take_values(feed_count), run_options(threads, stream, observer)));
}

// The same for a run that neither waits nor pauses, and so needs no handle. Leaves the outputs on the stack.
void run_at_once(Handle request, int feed_count, int threads, Handle stream, Handle observer) {
  finish_run({share<Request>(request), take_values(feed_count), run_options(threads, stream, observer)});
}

// At the end, leaves the outputs on the stack and releases the run.
bool advance_run(Handle handle, double budget_ms) {
  Run& run = get<Run>(handle);
  if (!run.advance(budget_ms)) return false;
  give_values(run.outputs());
  release_object(handle);
  return true;
}

// The values of the inputs in `initial` are on the stack.
Handle open_stream(Handle session, const Fields& names) {
  get<Session>(session).prepare();
  auto stream = std::make_shared<Stream>(share<Session>(session));
  for (const Fields& carried : names.get<std::vector<Fields>>("carry")) {
    stream->carry(carried.get<std::string>("output"), carried.get<std::string>("input"));
  }
  const auto inputs = names.get<Names>("initial");
  std::vector<Value> values = take_values(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) stream->set_initial(inputs[i], std::move(values[i]));
  return add(std::move(stream));
}

void reset_stream(Handle stream) { get<Stream>(stream).reset(); }

// Leaves the values on the stack, and returns the names of their inputs. It returns nothing if JavaScript must first
// wait for the device.
val stream_state(Handle stream) {
  Stream::State state = get<Stream>(stream).state();
  if (!state.is_at_hand) return val::undefined();
  give_values(state.values);
  return list_to_js(state.inputs);
}

void truncate_stream(Handle stream, double length) { get<Stream>(stream).truncate(static_cast<int64_t>(length)); }

Handle fork_stream(Handle stream) { return add(std::make_shared<Stream>(get<Stream>(stream))); }

}  // namespace

EMSCRIPTEN_BINDINGS(runs) {
  bind<make_request>("makeRequest");
  bind<request_outputs>("requestOutputs");
  bind<describe_plan>("describePlan");
  bind<set_early_copier>("setEarlyCopier");
  bind<start_run>("startRun");
  bind<run_at_once>("runAtOnce");
  bind<advance_run>("advanceRun");
  bind<open_stream>("openStream");
  bind<reset_stream>("resetStream");
  bind<stream_state>("streamState");
  bind<truncate_stream>("truncateStream");
  bind<fork_stream>("forkStream");
}

}  // namespace weft::bindings
