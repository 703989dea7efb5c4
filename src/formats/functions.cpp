#include "formats/functions.h"

#include <algorithm>

#include "core/error.h"

namespace weft {
namespace {

constexpr int64_t kMaxInlinedBytes = int64_t{512} << 20;
// About what a graph holds for a node or a value, and for one use of a value, besides the text of names.
constexpr double kItemBytes = 256;
constexpr double kUseBytes = 16;

std::string function_key(const NodeSpec& node) { return format("{}:{}", node.op, node.overload); }

double bytes_of(const std::string& name, double overhead) { return overhead + static_cast<double>(name.size()); }

// Copies share an attribute's contents, but each Constant makes a tensor of its list.
double bytes_of(const NodeSpec& node) {
  double bytes = bytes_of(node.name, kItemBytes) + bytes_of(node.op, 0);
  for (const std::string& name : node.inputs) bytes += bytes_of(name, kUseBytes);
  for (const std::string& name : node.outputs) bytes += bytes_of(name, kItemBytes);
  for (const Attribute& attribute : node.attributes) {
    bytes += bytes_of(attribute.name(), 2 * kUseBytes);
    if (node.op != "Constant") continue;
    if (attribute.kind() == AttributeKind::kInts) bytes += static_cast<double>(attribute.as_ints().size_bytes());
    if (attribute.kind() == AttributeKind::kFloats) bytes += static_cast<double>(attribute.as_floats().size_bytes());
  }
  return bytes;
}

}  // namespace

void FunctionTable::Size::add(const Size& other, double times) {
  nodes += times * other.nodes;
  names += times * other.names;
  references += times * other.references;
  bytes += times * other.bytes;
  inlined_bytes += times * other.inlined_bytes;
}

FunctionTable::FunctionTable(const ModelSpec& model) : model_(model), entries_(model.functions.size()) {
  for (size_t i = 0; i < model.functions.size(); ++i) {
    indices_[function_key(model.functions[i].signature)] = static_cast<int32_t>(i);
  }
  if (measure(model.graph.nodes, 0).inlined_bytes > kMaxInlinedBytes) {
    fail(ErrorCode::kLimit, "the model's function calls expand to more than {} bytes of nodes and names",
         kMaxInlinedBytes);
  }
}

const FunctionSpec* FunctionTable::find(const NodeSpec& node) const {
  if (indices_.empty()) return nullptr;
  const auto found = indices_.find(function_key(node));
  return found == indices_.end() ? nullptr : &model_.functions[found->second];
}

FunctionTable::Size FunctionTable::measure(const std::vector<NodeSpec>& nodes, size_t depth) {
  check_nesting(depth);
  Size total;
  for (const NodeSpec& node : nodes) {
    total.add(
        {1, 1 + static_cast<double>(node.outputs.size()), static_cast<double>(node.references.size()), bytes_of(node)});
    Size inner = measure_subgraphs(node, depth);
    if (const FunctionSpec* function = find(node)) {
      const Size passed = inner;
      inner = measure_body(*function, depth);
      const double uses = inner.references;
      // The body's references end here, unless the call passes on one of its own caller's attributes.
      if (node.references.empty()) inner.references = 0;
      inner.add(passed, uses);
      inner.bytes +=
          inner.names * bytes_of(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name, 1);
      inner.inlined_bytes = inner.bytes;
    }
    total.add(inner);
    check_node_count(static_cast<size_t>(std::min<double>(total.nodes, INT32_MAX)));
  }
  return total;
}

FunctionTable::Size FunctionTable::measure_subgraphs(const NodeSpec& node, size_t depth) {
  Size total;
  for (const GraphSpec& graph : node.subgraphs) {
    total.add(measure(graph.nodes, depth + 1));
    total.bytes += bytes_of(graph.name, kItemBytes);
    for (const std::vector<PortSpec>* ports : {&graph.inputs, &graph.outputs}) {
      for (const PortSpec& port : *ports) total.bytes += bytes_of(port.name, kItemBytes);
    }
    for (const ConstantSpec& constant : graph.constants) total.bytes += bytes_of(constant.name, kItemBytes);
  }
  return total;
}

const FunctionTable::Size& FunctionTable::measure_body(const FunctionSpec& function, size_t depth) {
  Entry& entry = entries_[&function - model_.functions.data()];
  if (entry.state == State::kMeasuring) {
    fail(ErrorCode::kInvalidModel, "function {} calls itself", function.signature.op);
  }
  if (entry.state == State::kUnmeasured) {
    entry.state = State::kMeasuring;
    entry.size = measure(function.nodes, depth + 1);
    entry.size.bytes += bytes_of(function.signature);
    entry.size.add(measure_subgraphs(function.signature, depth), entry.size.references);
    entry.state = State::kMeasured;
  }
  return entry.size;
}

}  // namespace weft
