#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/value.h"
#include "graph/attributes.h"
#include "graph/constant.h"

namespace weft {

// Ids stay valid through every edit and through copies of the graph, and are never reused.
using ValueId = int32_t;
using NodeId = int32_t;

// An omitted input or output, or no such value or node.
inline constexpr int32_t kNoId = -1;

struct GraphValue {
  std::string name;  // May be empty.
  // What inference has proven. Passes rely on it, so a file's word never goes here; see Port::declared.
  ValueType type;
  std::shared_ptr<Constant> constant;
  NodeId producer = kNoId;
  // One entry per use, as input, capture or control dependency, in no particular order.
  std::vector<NodeId> consumers;
  // A caller may feed or fetch it: no pass may remove it, redirect its uses or assume its contents.
  bool kept = false;
  // Cleared once a pass has changed who reads this value, so that a feed would not act as on the original graph.
  bool feedable = true;
};

struct Node {
  // ONNX's name, qualified outside the default domain: "Relu", "com.microsoft.Gelu", "weft.Conv". It always has the
  // meaning of the newest opset.
  std::string op;
  std::string name;
  std::vector<ValueId> inputs;   // kNoId for an omitted one.
  std::vector<ValueId> outputs;  // kNoId for an omitted one.
  // Outer values that the node's subgraphs read: captures[i] is bound to Graph::captures()[i] of each subgraph.
  std::vector<ValueId> captures;
  Attributes attributes;
  // Control dependencies: the node runs after these are computed, but does not read them or keep their memory. Only
  // random nodes and barriers have any. A barrier is an Identity with some, which passes leave where it is.
  std::vector<ValueId> after;
  // The recompute mark: above zero the id of a block whose values are recomputed for the backward pass, and below zero
  // never to be recomputed.
  int32_t block = 0;

  // kNoId past the end.
  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoId; }
  ValueId output(size_t index = 0) const { return index < outputs.size() ? outputs[index] : kNoId; }
  // Its inputs, captures and control dependencies, as one list.
  size_t use_count() const { return inputs.size() + captures.size() + after.size(); }
  const ValueId& use(size_t slot) const;
  ValueId& use(size_t slot) { return const_cast<ValueId&>(std::as_const(*this).use(slot)); }
};

// An input or output of a graph. It has a name of its own, so that passes may put another value behind it, and
// several outputs may share a value.
struct Port {
  ValueId value = kNoId;
  std::string name;
  // What the model says of it. Feeds are checked against this, though equal symbols need not have equal sizes.
  ValueType declared;
  // Stands in for an input that is not fed, or for the stacked rows of a body's output if the body never runs.
  std::shared_ptr<Constant> fallback;
};

// A dataflow graph in single-assignment form. It keeps producers and consumers true through every edit. Adding a
// value or a node leaves references to the others valid. Copies share constants, and subgraphs until edited.
class Graph {
 public:
  Graph();
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(const Graph& other);
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  std::string name;

  // Values. A name that is already taken throws kInvalidModel.
  ValueId add_value(std::string_view name = {}, const ValueType& type = {});
  ValueId add_constant(Tensor tensor, std::string_view name = {});
  ValueId add_constant(std::shared_ptr<Constant> constant, std::string_view name = {});
  // Turns a value that has no producer into a constant.
  void set_constant(ValueId id, std::shared_ptr<Constant> constant);
  void set_type(ValueId id, const ValueType& type);
  void set_name(ValueId id, std::string_view name);
  void set_kept(ValueId id);
  void set_unfeedable(ValueId id);
  // The value must have no producer and no uses.
  void remove_value(ValueId id);

  const GraphValue& value(ValueId id) const { return *values_[id]; }
  bool has_value(ValueId id) const { return id >= 0 && id < value_limit() && values_[id]; }
  ValueId value_limit() const { return static_cast<ValueId>(values_.size()); }
  ValueId find_value(std::string_view name) const;
  // The elements of a constant that no caller can replace, or null. Accepts kNoId.
  const Tensor* constant(ValueId id) const;
  // The node that makes the value, or null. Accepts kNoId.
  const Node* producer(ValueId id) const;
  // It is a graph output or is kept, so it must exist even if no node reads it.
  bool is_exposed(ValueId id) const;

  // Nodes. Their values must exist, and each output must still lack a producer.
  NodeId add_node(Node node);
  // Adds a node with one new, nameless output, and returns that.
  ValueId emit(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {},
               std::string_view node_name = {});
  // Its outputs stay, without a producer, so that another node can take them over.
  Node remove_node(NodeId id);
  // Puts another node under the same id.
  void replace_node(NodeId id, Node node);
  // Grows the list with omitted inputs if needed.
  void set_input(NodeId id, size_t index, ValueId value);
  Attributes& edit_attributes(NodeId id);
  // Makes every use and graph output that reads `from` read `to`; neither stays feedable.
  void replace_uses(ValueId from, ValueId to);

  const Node& node(NodeId id) const { return *nodes_[id]; }
  bool has_node(NodeId id) const { return id >= 0 && id < node_limit() && nodes_[id]; }
  NodeId node_limit() const { return static_cast<NodeId>(nodes_.size()); }
  // In the order they were added, which need not be an order in which they can run.
  std::vector<NodeId> node_ids() const;

  // The graph's interface.
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  void set_inputs(std::vector<Port> ports);
  void set_outputs(std::vector<Port> ports);
  // In a subgraph, the values that stand for its node's captures; kNoId for one that this subgraph does not read.
  const std::vector<ValueId>& captures() const { return captures_; }
  void set_captures(std::vector<ValueId> values);

 private:
  struct Index;
  void link_use(NodeId id, size_t slot);
  void unlink_use(NodeId id, size_t slot);
  void link(NodeId id);
  void unlink(NodeId id);
  void check_node(const Node& node, NodeId replacing) const;
  void check_ports(const std::vector<Port>& ports) const;

  std::vector<std::unique_ptr<GraphValue>> values_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<ValueId> captures_;
  std::unique_ptr<Index> index_;
};

// `node "encoder/fc1" (MatMul)`, for messages.
std::string describe_node(const Graph& graph, const Node& node);
// Its name, or failing that the name of its first output, or its operator.
std::string_view node_label(const Graph& graph, const Node& node);

}  // namespace weft
