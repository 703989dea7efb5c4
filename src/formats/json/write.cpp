// ModelSpec to JSON, with a line for each port, constant and node, so that files can be read and compared.
#include <utility>

#include "formats/codecs.h"
#include "formats/elements.h"
#include "formats/json/graph_json.h"

namespace weft {
namespace {

// Writes the punctuation of nested lists and objects.
class JsonWriter {
 public:
  explicit JsonWriter(ByteSink* sink = nullptr) : sink_(sink) {}
  std::string text;

  void flush() {
    if (sink_ != nullptr) sink_->write(bytes_of(std::exchange(text, {})));
  }

  // Each item of a `tall` one goes on a line of its own.
  void open(char bracket, bool tall = false) {
    text += bracket;
    levels_ += tall ? kTall : kFlat;
    is_first_ = true;
  }
  void close(char bracket) {
    const bool tall = levels_.back() == kTall;
    levels_.pop_back();
    if (tall && !is_first_) new_line();
    text += bracket;
    is_first_ = false;
  }
  JsonWriter& item() {
    if (!is_first_) text += ',';
    if (levels_.back() == kTall) {
      new_line();
    } else if (!is_first_) {
      text += ' ';
    }
    is_first_ = false;
    return *this;
  }
  JsonWriter& key(std::string_view name) {
    item().string(name);
    text += ": ";
    return *this;
  }
  void string(std::string_view value) { append_json_string(text, value); }
  void integer(int64_t value) { append_json_int(text, value); }
  void string_if_any(const char* name, std::string_view value) {
    if (!value.empty()) key(name).string(value);
  }
  void strings(std::span<const std::string> values) {
    open('[');
    for (const std::string& value : values) item().string(value);
    close(']');
  }

 private:
  static constexpr char kTall = 't';
  static constexpr char kFlat = 'f';

  void new_line() {
    text += '\n';
    for (const char level : levels_) text += level == kTall ? "  " : "";
  }

  ByteSink* sink_;
  std::string levels_;
  bool is_first_ = true;
};

void write_type(JsonWriter& out, const ValueType& type) {
  if (type.kind > ValueKind::kTensor) out.key("kind").string(type.kind == ValueKind::kMap ? "map" : "sequence");
  if (type.optional) out.key("optional").text += "true";
  if (type.key != DType::kUnknown) out.key("key").string(dtype_name(type.key));
  if (type.dtype != DType::kUnknown) out.key("dtype").string(dtype_name(type.dtype));
  if (!type.shape.has_rank()) return;
  out.key("shape").open('[');
  for (const Dim dim : type.shape) {
    if (symbol_name(dim).empty()) {
      out.item().text += is_known(dim) ? format("{}", dim) : "null";
    } else {
      out.item().string(symbol_name(dim));
    }
  }
  out.close(']');
}

void write_ports(JsonWriter& out, const char* key, const std::vector<PortSpec>& ports) {
  out.key(key).open('[', true);
  for (const PortSpec& port : ports) {
    out.item().open('{');
    out.key("name").string(port.name);
    out.string_if_any("value", port.value);
    write_type(out, port.type);
    out.close('}');
  }
  out.close(']');
}

void write_graph(JsonWriter& out, const GraphSpec& graph);

void write_node(JsonWriter& out, const NodeSpec& node) {
  out.item().open('{');
  out.key("op").string(node.op);
  out.string_if_any("name", node.name);
  out.key("inputs").strings(node.inputs);
  out.key("outputs").strings(node.outputs);
  if (!node.attributes.empty() || !node.subgraphs.empty()) {
    out.key("attributes").open('{', !node.subgraphs.empty());
    for (const Attribute& attribute : node.attributes) out.key(attribute.name()).text += attribute_to_json(attribute);
    for (const GraphSpec& subgraph : node.subgraphs) {
      out.key(subgraph.attribute).open('{', true);
      write_graph(out, subgraph);
      out.close('}');
    }
    out.close('}');
  }
  out.close('}');
}

void write_graph(JsonWriter& out, const GraphSpec& graph) {
  out.string_if_any("name", graph.name);
  write_ports(out, "inputs", graph.inputs);
  write_ports(out, "outputs", graph.outputs);
  out.key("nodes").open('[', true);
  for (const NodeSpec& node : graph.nodes) write_node(out, node);
  out.close(']');
  if (graph.constants.empty()) return;
  out.key("constants").open('{', true);
  for (const auto& [name, constant] : graph.constants) {
    out.key(name).text += tensor_to_json(constant->tensor());
    out.flush();
  }
  out.close('}');
}

void write_metadata(JsonWriter& out, const Metadata& metadata) {
  out.key("metadata").open('{', true);
  out.string_if_any("producerName", metadata.producer_name);
  out.string_if_any("producerVersion", metadata.producer_version);
  out.string_if_any("domain", metadata.domain);
  out.string_if_any("description", metadata.description);
  if (metadata.model_version != 0) out.key("modelVersion").integer(metadata.model_version);
  if (!metadata.properties.empty()) {
    out.key("properties").open('{', true);
    for (const auto& [key, value] : metadata.properties) out.key(key).string(value);
    out.close('}');
  }
  out.close('}');
}

}  // namespace

std::string type_to_json(const ValueType& type) {
  JsonWriter out;
  out.open('{');
  write_type(out, type);
  out.close('}');
  return out.text;
}

std::string attribute_to_json(const Attribute& attribute) {
  JsonWriter out;
  const char* tag = nullptr;
  switch (attribute.kind()) {
    case AttributeKind::kTensor: return tensor_to_json(attribute.as_tensor());
    case AttributeKind::kGraph: return graph_to_json(attribute.as_graph());
    case AttributeKind::kType: return format("{\"type\": {}}", type_to_json(attribute.as_type()));
    case AttributeKind::kString: out.string(attribute.as_string()); return out.text;
    case AttributeKind::kStrings:
      out.strings(attribute.as_strings());
      return attribute.as_strings().empty() ? "{\"strings\": []}" : out.text;
    case AttributeKind::kInt:
      tag = "int";
      out.integer(attribute.as_int());
      break;
    case AttributeKind::kFloat:
      tag = "float";
      append_json_real(out.text, attribute.as_float());
      break;
    case AttributeKind::kInts:
      tag = "ints";
      out.open('[');
      for (const int64_t value : attribute.as_ints()) out.item().integer(value);
      out.close(']');
      break;
    case AttributeKind::kFloats:
      if (attribute.as_floats().empty()) return "{\"floats\": []}";
      tag = "floats";
      out.open('[');
      for (const float value : attribute.as_floats()) append_json_real(out.item().text, value);
      out.close(']');
  }
  // A number that had to be a string would read back as one.
  return out.text.contains('"') ? format("{\"{}\": {}}", tag, out.text) : out.text;
}

std::string graph_to_json(const Graph& graph) {
  JsonWriter out;
  out.open('{', true);
  write_graph(out, describe_model(graph, {}).graph);
  out.close('}');
  return out.text;
}

void write_json(const ModelSpec& model, ByteSink& sink) {
  JsonWriter out(&sink);
  out.open('{', true);
  out.key("version").integer(kJsonVersion);
  out.key("opset").open('{');
  for (const auto& [domain, version] : model.opsets) out.key(domain.empty() ? "ai.onnx" : domain).integer(version);
  out.close('}');
  write_metadata(out, model.metadata);
  write_graph(out, model.graph);
  out.close('}');
  out.text += '\n';
  out.flush();
}

}  // namespace weft
