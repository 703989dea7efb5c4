#include <emscripten/val.h>

#include "bridge.h"
#include "exec/profiler.h"
#include "formats/json/graph_json.h"
#include "json_text.h"

// Reports each operator of a run to JavaScript, as web/model/watch.ts reads it.
namespace weft::bindings {
namespace {

// The items of a sequence are tensors or maps.
uint64_t bytes_of(const Value& value) {
  if (value.kind() == ValueKind::kTensor) return value.tensor().bytes();
  if (value.kind() == ValueKind::kMap) return value.map_keys().bytes() + value.map_values().bytes();
  uint64_t bytes = 0;
  if (value) {
    for (const Value& item : value.items()) bytes += bytes_of(item);
  }
  return bytes;
}

// Calls `listen(json)`, which returns whether the run may go on.
class HostProfiler final : public Profiler {
 public:
  explicit HostProfiler(emscripten::val listen) : listen_(std::move(listen)) {}

 private:
  void record(std::span<const Call> calls, std::span<const Value> results) override {
    const Call& call = calls.back();
    std::string path = "[";
    std::string inputs = "[";
    std::string outputs = "[";
    for (const Call& open : calls) append_item(path, json_name(node_label(*open.graph, open.graph->node(open.node))));
    for (const ValueType& type : call.inputs) append_item(inputs, type_to_json(type));
    uint64_t bytes = 0;
    for (const Value& value : results) {
      append_item(outputs, type_to_json(value.type()));
      bytes += bytes_of(value);
    }
    const std::string json =
        format(R"(["{}:{}",{},{}],{}],{}],{},{},{},{},{},{},{}])", reinterpret_cast<uintptr_t>(call.graph), call.node,
               json_name(call.graph->node(call.node).op), path, inputs, outputs, json_real(call.start.ms),
               json_real(call.total_ms), json_real(call.own.ms), call.peak_bytes, call.own.allocations,
               call.own.pool_hits, bytes);
    if (!listen_(Text(json)).isTrue()) fail(ErrorCode::kAborted, "the listener failed");
  }

  emscripten::val listen_;
};

int32_t make_observer(emscripten::val listen) {
  return add<Observer>(std::make_shared<HostProfiler>(std::move(listen)));
}

}  // namespace

EMSCRIPTEN_BINDINGS(profile) { bind<make_observer>("makeObserver"); }

}  // namespace weft::bindings
