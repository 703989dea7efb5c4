// JSON to ModelSpec.
#include "formats/codecs.h"
#include "formats/elements.h"
#include "formats/json/graph_json.h"

namespace weft {
namespace {

using Kind = Json::Kind;

DType read_dtype(const Json* json) {
  if (json == nullptr) return DType::kUnknown;
  const DType dtype = dtype_from_name(json->as_string());
  if (dtype == DType::kUnknown) json->expected("a type such as \"float32\" or \"int64\"");
  return dtype;
}

bool is_graph(const Json& json) { return json.kind == Kind::kObject && json.find("outputs") != nullptr; }

// `kind` is that of every item.
Attribute read_list(std::string_view name, std::span<const Json> items, Kind kind) {
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  for (const Json& item : items) {
    if (kind == Kind::kInt) ints.push_back(item.as_int());
    if (kind == Kind::kReal) floats.push_back(static_cast<float>(item.as_real()));
    if (kind == Kind::kString) strings.push_back(item.as_string());
  }
  if (kind == Kind::kInt) return Attribute::of_ints(name, ints);
  return kind == Kind::kReal ? Attribute::of_floats(name, floats) : Attribute::of_strings(name, std::move(strings));
}

// {"float": "NaN"} and the like, for what a bare value cannot say.
Attribute read_tagged(std::string_view name, const Json& value) {
  const std::string& tag = value.key;
  if (tag == "type") return Attribute::of_type(name, type_from_json(value));
  if (tag == "int") return Attribute::of_int(name, value.as_int());
  if (tag == "float") return Attribute::of_float(name, static_cast<float>(value.as_real()));
  if (tag != "ints" && tag != "floats" && tag != "strings") {
    value.refuse("expected a tensor, a graph, or one of the keys: int ints float floats strings type");
  }
  return read_list(name, value.items(), tag == "ints" ? Kind::kInt : tag == "floats" ? Kind::kReal : Kind::kString);
}

void read_ports(const Json& graph, const char* key, std::vector<PortSpec>& ports) {
  for (const Json& json : graph.items_at(key)) {
    if (json.kind == Kind::kString) {
      ports.push_back({json.text, {}, {}});
    } else {
      json.allow_keys(key[0] == 'i' ? "name dtype shape kind key optional"
                                    : "name dtype shape kind key optional value");
      ports.push_back({json.at("name").as_string(), type_from_json(json), json.string_at("value")});
    }
  }
}

void read_names(const Json& node, const char* key, std::vector<std::string>& names) {
  for (const Json& name : node.items_at(key))
    names.push_back(name.kind == Kind::kNull ? std::string() : name.as_string());
}

// The members of an object whose keys are the model's own names.
std::span<const Json> named_members(const Json& parent, const char* key) {
  const Json* object = parent.find(key);
  if (object == nullptr) return {};
  NameIndex seen;
  for (const Json& member : object->members()) {
    if (seen[member.key]++ > 0) member.refuse("the key appears twice");
  }
  return object->members();
}

void read_graph(const Json& json, GraphSpec& graph);

void read_node(const Json& json, NodeSpec& node) {
  json.allow_keys("op name inputs outputs attributes");
  node.line = json.line;
  node.op = json.at("op").as_string();
  node.name = json.string_at("name");
  read_names(json, "inputs", node.inputs);
  read_names(json, "outputs", node.outputs);
  for (const Json& value : named_members(json, "attributes")) {
    if (is_graph(value)) {
      value.allow_keys("name inputs outputs constants nodes");
      node.subgraphs.emplace_back().attribute = value.key;
      read_graph(value, node.subgraphs.back());
    } else {
      node.attributes.set(attribute_from_json(value.key, value));
    }
  }
}

void read_graph(const Json& json, GraphSpec& graph) {
  graph.name = json.string_at("name");
  read_ports(json, "inputs", graph.inputs);
  read_ports(json, "outputs", graph.outputs);
  for (const Json& value : named_members(json, "constants")) {
    graph.constants.push_back({value.key, std::make_shared<Constant>(tensor_from_json(value))});
  }
  for (const Json& node : json.items_at("nodes")) read_node(node, graph.nodes.emplace_back());
}

void read_metadata(const Json& json, Metadata& metadata) {
  json.allow_keys("producerName producerVersion domain description modelVersion properties");
  metadata.producer_name = json.string_at("producerName");
  metadata.producer_version = json.string_at("producerVersion");
  metadata.domain = json.string_at("domain");
  metadata.description = json.string_at("description");
  if (const Json* version = json.find("modelVersion")) metadata.model_version = version->as_int();
  if (const Json* properties = json.find("properties")) {
    for (const Json& value : properties->members()) metadata.properties.push_back({value.key, value.as_string()});
  }
}

ModelSpec read_model(const Json& json) {
  if (!is_graph(json)) {
    fail(ErrorCode::kInvalidModel,
         "the file is JSON, but not a model: expected an object with \"nodes\" and \"outputs\"");
  }
  if (const Json* version = json.find("version"); version != nullptr && version->as_int() > kJsonVersion) {
    fail(ErrorCode::kUnsupported, "the JSON graph is of version {}, but this weftnn reads up to version {}: update it",
         version->as_int(), kJsonVersion);
  }
  json.allow_keys("version opset metadata name inputs outputs constants nodes");
  ModelSpec model;
  if (const Json* opset = json.find("opset"); opset != nullptr && opset->is_number()) {
    model.opsets.push_back({"", opset->as_int()});
  } else {
    for (const Json& version : named_members(json, "opset")) {
      model.opsets.push_back({version.key == "ai.onnx" ? "" : version.key, version.as_int()});
    }
  }
  if (const Json* metadata = json.find("metadata")) read_metadata(*metadata, model.metadata);
  read_graph(json, model.graph);
  return model;
}

}  // namespace

ValueType type_from_json(const Json& json) {
  ValueType type;
  type.dtype = read_dtype(json.find("dtype"));
  type.key = read_dtype(json.find("key"));
  if (const Json* optional = json.find("optional")) type.optional = optional->as_bool();
  if (const Json* shape = json.find("shape")) {
    if (shape->items().size() > kMaxRank) shape->refuse(format("a shape has at most {} dimensions", kMaxRank));
    type.shape = {};
    for (const Json& dim : shape->items()) {
      const bool is_size = dim.kind != Kind::kNull && dim.kind != Kind::kString;
      type.shape.push_back(declared_dim(is_size ? dim.as_int() : -1, dim.text));
    }
  }
  const std::string kind = json.string_at("kind");
  if (kind == "sequence" || kind == "map") {
    type.kind = kind == "map" ? ValueKind::kMap : ValueKind::kSequence;
  } else if (!kind.empty() && kind != "tensor") {
    json.at("kind").expected(R"("tensor", "sequence" or "map")");
  } else if (!kind.empty() || type.dtype != DType::kUnknown || type.shape.has_rank()) {
    type.kind = ValueKind::kTensor;
  }
  return type;
}

Attribute attribute_from_json(std::string_view name, const Json& json) {
  const std::vector<Json>& items = json.children;
  switch (json.kind) {
    case Kind::kString: return Attribute::of_string(name, json.text);
    case Kind::kBool:
    case Kind::kInt: return Attribute::of_int(name, json.integer);
    case Kind::kArray: {
      Kind kind = Kind::kInt;
      for (const Json& item : items) kind = item.kind == Kind::kReal ? Kind::kReal : kind;
      return read_list(name, items,
                       !items.empty() && items[0].kind == Kind::kString && kind == Kind::kInt ? Kind::kString : kind);
    }
    case Kind::kObject:
      if (is_graph(json)) return Attribute::of_graph(name, std::make_shared<Graph>(graph_from_json(json)));
      if (items.size() == 1 && items[0].key != "data") return read_tagged(name, items[0]);
      return Attribute::of_tensor(name, tensor_from_json(json));
    default: return Attribute::of_float(name, static_cast<float>(json.as_real()));
  }
}

Graph graph_from_json(const Json& json) { return build_model(read_model(json)).graph; }

ModelSpec read_json(ByteSource& source) {
  if (source.size() >> 30 != 0)
    fail(ErrorCode::kLimit, "a JSON model may take up to 1 GB, but this has {} bytes", source.size());
  std::string text(static_cast<size_t>(source.size()), '\0');
  source.read(0, std::as_writable_bytes(std::span(text)));
  return read_model(parse_json(text));
}

}  // namespace weft
