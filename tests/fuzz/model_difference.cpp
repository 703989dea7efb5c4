#include "model_difference.h"

#include <bit>
#include <map>

#include "core/error.h"
#include "graph/algorithms.h"

namespace weft::testing {
namespace {

std::string text_of(const Tensor& tensor) {
  std::string text = format("{} {}:", tensor.dtype(), tensor.shape());
  if (tensor.dtype() != DType::kString)
    return text.append(reinterpret_cast<const char*>(tensor.data()), tensor.bytes());
  for (size_t i = 0; i < tensor.count(); ++i) text += format("{}:{}", tensor.string_at(i).size(), tensor.string_at(i));
  return text;
}

// An operator reads an integer as a float where it wants one, and an empty list as any list, so files may too.
std::string text_of(const Attribute& attribute) {
  const auto real = [](float value) { return format("{},", std::bit_cast<uint32_t>(value)); };
  const auto integer = [&](int64_t value) {
    const auto rounded = static_cast<float>(value);
    return static_cast<long double>(rounded) == value ? real(rounded) : format("={},", value);
  };
  std::string items;
  switch (attribute.kind()) {
    case AttributeKind::kInt: return integer(attribute.as_int());
    case AttributeKind::kFloat: return real(attribute.as_float());
    case AttributeKind::kString: return format("\"{}", attribute.as_string());
    case AttributeKind::kTensor: return text_of(attribute.as_tensor());
    case AttributeKind::kType: return format("{}", attribute.as_type());
    case AttributeKind::kInts:
      for (const int64_t value : attribute.as_ints()) items += integer(value);
      break;
    case AttributeKind::kFloats:
      for (const float value : attribute.as_floats()) items += real(value);
      break;
    default:
      for (const std::string& value : attribute.as_strings()) items += format("{}:{}", value.size(), value);
  }
  return format("[{}]", items);
}

// Gives the same number to values, of either model, that are computed in the same way.
class Numbering {
 public:
  struct Numbered {
    std::map<size_t, std::string> nodes;  // A description of each, by number.
    std::vector<size_t> outputs;
  };

  Numbered number(const Graph& graph) {
    Numbered result;
    result.outputs = visit(graph, {}, 0, result);
    return result;
  }

 private:
  size_t intern(const std::string& text) { return numbers_.try_emplace(text, numbers_.size() + 1).first->second; }

  std::vector<size_t> visit(const Graph& graph, std::span<const size_t> captures, size_t depth, Numbered& result) {
    std::vector<size_t> values(graph.value_limit());
    for (size_t i = 0; i < graph.captures().size(); ++i) {
      if (graph.captures()[i] != kNoId) values[graph.captures()[i]] = captures[i];
    }
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const Port& port = graph.inputs()[i];
      values[port.value] =
          intern(format("input {} {} {}", depth, i, port.fallback ? text_of(port.fallback->tensor()) : ""));
    }
    for (ValueId id = 0; id < graph.value_limit(); ++id) {
      if (graph.has_value(id) && graph.value(id).constant)
        values[id] = intern(text_of(graph.value(id).constant->tensor()));
    }
    for (const NodeId id : topological_order(graph)) visit(graph, graph.node(id), values, depth, result);
    std::vector<size_t> outputs;
    for (const Port& port : graph.outputs()) outputs.push_back(values[port.value]);
    return outputs;
  }

  void visit(const Graph& graph, const Node& node, std::vector<size_t>& values, size_t depth, Numbered& result) {
    const auto numbers_of = [&](std::span<const ValueId> ids) {
      std::vector<size_t> numbers;
      for (const ValueId id : ids) numbers.push_back(id == kNoId ? 0 : values[id]);
      return numbers;
    };
    std::vector<size_t> inputs = numbers_of(node.inputs);
    while (!inputs.empty() && inputs.back() == 0) inputs.pop_back();
    if (node.op == "Identity" && inputs.size() == 1 && node.attributes.empty() && node.outputs.size() == 1) {
      if (node.output() != kNoId) values[node.output()] = inputs[0];
      return;
    }
    std::string text = format("{}({})", node.op, text_of_list(inputs));
    for (const Attribute& attribute : node.attributes) {
      const std::string value = attribute.kind() == AttributeKind::kGraph
                                    ? text_of_body(attribute.as_graph(), numbers_of(node.captures), depth + 1, result)
                                    : text_of(attribute);
      text += format(" {}={}", intern(attribute.name()), intern(value));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNoId) text += format(" gives {}", i);
    }
    const size_t number = intern(text);
    result.nodes[number] = describe_node(graph, node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNoId) values[node.outputs[i]] = intern(format("output {} of {}", i, number));
    }
  }

  std::string text_of_body(const Graph& body, std::span<const size_t> captures, size_t depth, Numbered& result) {
    std::string text = text_of_list(visit(body, captures, depth, result));
    for (const std::vector<Port>* ports : {&body.inputs(), &body.outputs()}) {
      text += ';';
      for (const Port& port : *ports) text += format("{},", port.declared.shape);
    }
    return text;
  }

  static std::string text_of_list(std::span<const size_t> numbers) {
    std::string text;
    for (const size_t number : numbers) text += format("{},", number);
    return text;
  }

  std::map<std::string, size_t> numbers_;
};

std::string port_difference(const std::vector<Port>& reread, const std::vector<Port>& original) {
  if (reread.size() != original.size()) return format("there are {} ports, not {}", reread.size(), original.size());
  for (size_t i = 0; i < original.size(); ++i) {
    const Port &got = reread[i], &wanted = original[i];
    if (!wanted.name.empty() && got.name != wanted.name)
      return format("a port is called \"{}\", not \"{}\"", got.name, wanted.name);
    // A writer may fill in what the original leaves open.
    const ValueType& type = wanted.declared;
    const bool is_kept =
        type.dtype == DType::kUnknown ||
        (got.declared.kind == type.kind && got.declared.optional == type.optional && got.declared.key == type.key &&
         got.declared.dtype == type.dtype && (!type.shape.has_rank() || got.declared.shape == type.shape));
    if (!is_kept) return format("a port is {}, not {}", got.declared, type);
  }
  return {};
}

bool same_metadata(const Metadata& a, const Metadata& b) {
  return a.producer_name == b.producer_name && a.producer_version == b.producer_version && a.domain == b.domain &&
         a.description == b.description && a.model_version == b.model_version && a.properties == b.properties;
}

}  // namespace

std::string model_difference(const Model& reread, const Model& original) {
  if (!same_metadata(reread.metadata, original.metadata)) return "the metadata";
  std::string ports = port_difference(reread.graph.inputs(), original.graph.inputs()) +
                      port_difference(reread.graph.outputs(), original.graph.outputs());
  if (!ports.empty()) return ports;
  Numbering numbering;
  const Numbering::Numbered wanted = numbering.number(original.graph), got = numbering.number(reread.graph);
  for (const auto& [number, description] : wanted.nodes) {
    if (!got.nodes.contains(number)) return format("a node is lost or changed\n{}", description);
  }
  for (const auto& [number, description] : got.nodes) {
    if (!wanted.nodes.contains(number)) return format("a node is new\n{}", description);
  }
  return got.outputs == wanted.outputs ? "" : "an output has another value";
}

}  // namespace weft::testing
