#include "bridge.h"
#include "exec/profiler.h"

// Reports each operator of a run to JavaScript, as web/model/watch.ts reads it.
namespace weft::bindings {
namespace {

// The items of a sequence are tensors or maps.
uint64_t bytes_of(const Value& value) {
  if (value.kind() == ValueKind::kTensor) return value.shape().count() * width_of(value.type().dtype);
  if (value.kind() == ValueKind::kMap) return value.map_keys().bytes() + value.map_values().bytes();
  uint64_t bytes = 0;
  if (value) {
    for (const Value& item : value.items()) bytes += bytes_of(item);
  }
  return bytes;
}

// Calls `listen(call)`, which returns whether the run may go on.
class HostProfiler final : public Profiler {
 public:
  explicit HostProfiler(val listen) : listen_(std::move(listen)) {}

 private:
  void record(std::span<const Call> calls, std::span<const Value> results) override {
    const Call& call = calls.back();
    const auto label = [](const Call& open) { return node_label(*open.graph, open.graph->node(open.node)); };
    uint64_t output_bytes = 0;
    for (const Value& value : results) output_bytes += bytes_of(value);
    const val record = Record()
                           .set("key", format("{}:{}", reinterpret_cast<uintptr_t>(call.graph), call.node))
                           .set("op", call.graph->node(call.node).op)
                           .set("name", label(call))
                           .set("device", call.is_on_device ? "webgpu" : "cpu")
                           .set("parents", list_to_js(calls.first(calls.size() - 1), label))
                           .set("inputs", list_to_js(call.inputs))
                           .set("outputs", list_to_js(results, [](const Value& value) { return value.type(); }))
                           .set("startMs", call.start.ms)
                           .set("ms", call.own.ms)
                           .set("totalMs", call.total_ms)
                           .set("peakBytes", call.peak_bytes)
                           .set("allocations", call.own.allocations)
                           .set("poolHits", call.own.pool_hits)
                           .set("outputBytes", output_bytes);
    if (!listen_(record).isTrue()) fail(ErrorCode::kAborted, "the listener failed");
  }

  val listen_;
};

Handle make_observer(val listen) { return add<Observer>(std::make_shared<HostProfiler>(std::move(listen))); }

}  // namespace

EMSCRIPTEN_BINDINGS(profile) { bind<make_observer>("makeObserver"); }

}  // namespace weft::bindings
