#include "session/early_outputs.h"

namespace weft {
namespace {

// A smaller copy takes less time than the call to the host.
constexpr size_t kLeastBytes = 4096;

// A host gets the other kinds in another form than the engine's.
bool is_copied_as_it_is(const Value& value) {
  if (value.kind() != ValueKind::kTensor || value.is_kv_cache()) return false;
  const DType dtype = value.tensor().dtype();
  return dtype != DType::kString && bits_of(dtype) >= 8;
}

}  // namespace

EarlyOutputs::EarlyOutputs(const Request& request, Receiver receiver)
    : graph_(request.session().graph()), receiver_(receiver), indices_(graph_.value_limit(), kNoId) {
  for (size_t i = 0; i < request.outputs().size(); ++i) indices_[request.outputs()[i].value] = static_cast<int32_t>(i);
  // A feed stands in for a node's result, even if the node runs for another of its outputs.
  for (const Port& feed : request.feeds()) {
    if (feed.value != kNoId) indices_[feed.value] = kNoId;
  }
}

void EarlyOutputs::after(const Graph& graph, NodeId node, std::span<const Value> outputs) {
  if (&graph != &graph_) return;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueId id = graph.node(node).outputs[i];
    if (id == kNoId || indices_[id] == kNoId || !is_copied_as_it_is(outputs[i])) continue;
    const Tensor& tensor = outputs[i].tensor();
    if (tensor.bytes() < kLeastBytes) continue;
    ready_.push_back({.index = static_cast<size_t>(indices_[id]),
                      .dtype = tensor.dtype(),
                      .elements = {tensor.data<std::byte>(), tensor.bytes()}});
  }
}

bool EarlyOutputs::offer_one() {
  if (ready_.empty()) return false;
  // The latest is the likeliest to be in cache.
  const Ready output = ready_.back();
  ready_.pop_back();
  receiver_(output.index, output.dtype, output.elements);
  return true;
}

}  // namespace weft
