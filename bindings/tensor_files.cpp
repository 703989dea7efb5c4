#include "bridge.h"
#include "core/convert.h"
#include "formats/json/graph_json.h"
#include "json_text.h"

// What the command line needs to read and print tensors of every type.
namespace weft::bindings {
namespace {

// A bare list, or a tensor that names no dtype, gets `dtype`, so that its numbers are read exactly.
Tensor read_tensor(Json json, const Json& dtype) {
  if (json.kind != Json::Kind::kObject) {
    Json object;
    object.kind = Json::Kind::kObject;
    object.line = json.line;
    json.key = "data";
    object.children.push_back(std::move(json));
    json = std::move(object);
  }
  if (json.find("dtype") == nullptr) json.children.push_back(dtype);
  return tensor_from_json(json);
}

// Reads the value of the input `name` or, if that is empty, an object of values by name. `types` has the type of each
// input. Leaves the values on the stack, the last on top, and returns their names.
std::string read_feeds(const std::string& text, const std::string& name, const std::string& types) {
  const Json inputs = parse_json(types);
  Json file = parse_json(text);
  std::string names = "[";
  const auto read = [&](Json& json, const std::string& input) {
    const Json* type = inputs.find(input);
    if (type == nullptr) json.refuse("the model has no such input");
    append_item(names, json_name(input));
    const Json& dtype = type->at("dtype");
    if (type->find("kind") == nullptr) return value_stack().push_back(read_tensor(std::move(json), dtype));
    std::vector<Value> items;
    for (size_t i = 0; i < json.items().size(); ++i)
      items.emplace_back(read_tensor(std::move(json.children[i]), dtype));
    value_stack().push_back(Value::sequence(dtype_from_name(dtype.text), std::move(items)));
  };
  if (!name.empty()) read(file, name);
  for (size_t i = 0; name.empty() && i < file.members().size(); ++i) read(file.children[i], file.children[i].key);
  return names + ']';
}

void cast_top(int32_t dtype) { value_stack().push_back(convert(take_values(1)[0].tensor(), dtype_from_onnx(dtype))); }

}  // namespace

EMSCRIPTEN_BINDINGS(tensor_files) {
  bind<read_feeds>("readFeeds");
  bind<cast_top>("castTop");
}

}  // namespace weft::bindings
