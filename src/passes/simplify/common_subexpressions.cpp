#include <algorithm>
#include <bit>

#include "graph/algorithms.h"
#include "passes/graph_passes.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// Reading every weight would slow down every load, and exporters already merge the large ones.
constexpr size_t kMaxComparedBytes = 256;

// FNV-1a.
class Hash {
 public:
  uint32_t value() const { return state_; }

  void add_bytes(const void* data, size_t size) {
    for (size_t i = 0; i < size; ++i) state_ = (state_ ^ static_cast<const uint8_t*>(data)[i]) * 16777619U;
  }
  template <class List>
  void add(const List& list) {
    add_bytes(list.data(), list.size() * sizeof(list[0]));
  }

  void add_tensor(const Tensor& tensor) {
    add(tensor.shape().dims());
    if (tensor.dtype() != DType::kString) return add_bytes(tensor.data(), std::min(tensor.bytes(), kMaxComparedBytes));
    if (tensor.count() > 0) add(tensor.string_at(0));
  }

  void add_attribute(const Attribute& attribute) {
    const AttributeKind kind = attribute.kind();
    if (kind == AttributeKind::kInt || kind == AttributeKind::kFloat) {
      const float number = attribute.as_float();
      add_bytes(&number, sizeof(number));
    }
    if (kind == AttributeKind::kInts) add(attribute.as_ints());
    if (kind == AttributeKind::kString) add(attribute.as_string());
    if (kind == AttributeKind::kTensor) add_tensor(attribute.as_tensor());
  }

 private:
  uint32_t state_ = 2166136261U;
};

// A hash set of ids, with open addressing.
class IdSet {
 public:
  explicit IdSet(size_t capacity) : slots_(std::bit_ceil(2 * capacity + 1)) {}

  // The member that is the same as `id`, which is added if there is none. The hash skips part of a node, so many may
  // share one: a long search gives up, which only misses a merge.
  int32_t intern(int32_t id, Hash hash, FunctionRef<bool(int32_t)> is_same) {
    constexpr size_t kMostProbes = 64;
    for (size_t probe = 0; probe < kMostProbes; ++probe) {
      Slot& slot = slots_[((hash.value() ^ (hash.value() >> 15)) + probe) & (slots_.size() - 1)];
      if (slot.id == kNoId) slot = {id, hash.value()};
      if (slot.id == id || (slot.hash == hash.value() && is_same(slot.id))) return slot.id;
    }
    return id;
  }

 private:
  struct Slot {
    int32_t id = kNoId;
    uint32_t hash = 0;
  };
  std::vector<Slot> slots_;
};

void merge_constants(Graph& graph) {
  IdSet seen(graph.value_limit());
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    const Tensor* tensor = graph.has_value(id) ? graph.constant(id) : nullptr;
    if (tensor == nullptr || tensor->bytes() > kMaxComparedBytes) continue;
    Hash hash;
    hash.add_tensor(*tensor);
    const ValueId first =
        seen.intern(id, hash, [&](ValueId other) { return tensor->identical(*graph.constant(other)); });
    if (first != id && forward_value(graph, id, first)) graph.remove_value(id);
  }
}

bool is_mergeable(const Graph& graph, const Node& node) {
  return !has_subgraphs(node) && !has_trait(node, kRandom) &&
         std::none_of(node.outputs.begin(), node.outputs.end(),
                      [&](ValueId output) { return output != kNoId && graph.value(output).kept; });
}

bool computes_the_same(const Node& a, const Node& b) {
  return a.op == b.op && a.inputs == b.inputs && a.after == b.after && a.attributes == b.attributes &&
         std::equal(a.outputs.begin(), a.outputs.end(), b.outputs.begin(), b.outputs.end(),
                    [](ValueId x, ValueId y) { return (x == kNoId) == (y == kNoId); });
}

}  // namespace

void merge_common_subexpressions(Graph& graph) {
  merge_constants(graph);
  const std::vector<NodeId> order = topological_order(graph);
  IdSet seen(order.size());
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (!is_mergeable(graph, node)) continue;
    Hash hash;
    hash.add(node.op);
    hash.add(node.inputs);
    hash.add(node.after);
    for (const Attribute& attribute : node.attributes) hash.add_attribute(attribute);
    const NodeId first =
        seen.intern(id, hash, [&](NodeId other) { return computes_the_same(node, graph.node(other)); });
    if (first == id) continue;
    const Node copy = graph.remove_node(id);
    for (size_t i = 0; i < copy.outputs.size(); ++i) {
      if (forward_value(graph, copy.outputs[i], graph.node(first).outputs[i])) graph.remove_value(copy.outputs[i]);
    }
  }
}

}  // namespace weft
