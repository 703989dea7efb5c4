// Graphviz's DOT. Nodes are boxes, inputs and outputs are ovals, and each subgraph is a cluster. Constants are listed
// in the nodes that read them, since as vertices they would outnumber everything else.
#include "core/error.h"
#include "formats/codecs.h"
#include "formats/elements.h"

namespace weft {
namespace {

// Graphviz reads "&" as the start of an entity, and limits a quoted string to 16 KB.
std::string quoted(std::string_view text) {
  constexpr size_t kLongest = 2000;
  std::string out = "\"";
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const auto code = static_cast<unsigned char>(c);
    if (i >= kLongest && (code & 0xc0) != 0x80) return out + "...\"";
    if (c == '"' || c == '\\') out += '\\';
    if (c == '\n') {
      out += "\\n";
    } else if (c == '&') {
      out += "&amp;";
    } else {
      out += code < ' ' ? ' ' : c;
    }
  }
  return out + '"';
}

std::string type_text(const ValueType& type) { return type.kind == ValueKind::kNone ? "" : format("{}", type); }

class DotWriter {
 public:
  std::string text;

  // `sources` has the vertex that each value comes from, so far for captures alone.
  void add_graph(const Graph& graph, std::vector<int32_t> sources, int32_t owner) {
    for (const Port& port : graph.inputs()) sources[port.value] = add_port(port);
    std::vector<int32_t> vertices(graph.node_limit());
    for (const NodeId id : graph.node_ids()) {
      vertices[id] = add_node(graph, graph.node(id));
      for (const ValueId output : graph.node(id).outputs) {
        if (output != kNoId) sources[output] = vertices[id];
      }
    }
    const auto connect = [&](ValueId id, int32_t target) {
      if (id == kNoId || sources[id] == 0) return;
      edges_ += format("  v{} -> v{} [label={}];\n", sources[id], target, quoted(type_text(graph.value(id).type)));
    };
    for (const NodeId id : graph.node_ids()) {
      const Node& node = graph.node(id);
      for (const ValueId input : node.inputs) connect(input, vertices[id]);
      for (const Attribute& attribute : node.attributes) {
        if (attribute.kind() == AttributeKind::kGraph) add_subgraph(node, attribute, sources, vertices[id]);
      }
    }
    for (const Port& port : graph.outputs()) {
      const int32_t vertex = add_port(port);
      connect(port.value, vertex);
      if (owner != 0) edges_ += format("  v{} -> v{} [style=dashed];\n", vertex, owner);
    }
    // An edge inside a cluster would pull both of its ends in.
    if (owner == 0) text += edges_;
  }

 private:
  int32_t add_vertex(const std::string& label, const char* shape) {
    text += format("  v{} [shape={}, label={}];\n", ++count_, shape, quoted(label));
    return count_;
  }

  int32_t add_port(const Port& port) {
    return add_vertex(format("{}\n{}", port.name, type_text(port.declared)), "oval");
  }

  int32_t add_node(const Graph& graph, const Node& node) {
    std::string label = node.op;
    if (const std::string_view name = node_label(graph, node); name != node.op) label += format("\n{}", name);
    for (const ValueId id : node.inputs) {
      if (id == kNoId || !graph.value(id).constant) continue;
      const GraphValue& value = graph.value(id);
      label += format("\n{}: {}", value.name.empty() ? "constant" : value.name.c_str(), value.type);
    }
    return add_vertex(label, "box");
  }

  void add_subgraph(const Node& node, const Attribute& attribute, const std::vector<int32_t>& outer, int32_t owner) {
    const Graph& subgraph = attribute.as_graph();
    std::vector<int32_t> sources(subgraph.value_limit());
    for (size_t i = 0; i < subgraph.captures().size() && i < node.captures.size(); ++i) {
      if (subgraph.captures()[i] != kNoId && node.captures[i] != kNoId)
        sources[subgraph.captures()[i]] = outer[node.captures[i]];
    }
    text += format("  subgraph cluster_{} {\n  label={};\n", ++count_, quoted(attribute.name()));
    add_graph(subgraph, std::move(sources), owner);
    text += "  }\n";
  }

  std::string edges_;
  int32_t count_ = 0;
};

}  // namespace

void write_dot(const Graph& graph, ByteSink& sink) {
  DotWriter writer;
  writer.text = format("digraph {} {\n", quoted(graph.name));
  writer.add_graph(graph, std::vector<int32_t>(graph.value_limit()), 0);
  writer.text += "}\n";
  sink.write(bytes_of(writer.text));
}

}  // namespace weft
