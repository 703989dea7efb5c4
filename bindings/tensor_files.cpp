#include <algorithm>

#include "bridge.h"
#include "core/convert.h"
#include "formats/json/graph_json.h"

// What the command line needs to read and print tensors of every type.
namespace weft::bindings {
namespace {

struct FeedType {
  std::string name;
  std::string dtype;
  bool is_sequence = false;
};

struct NamedFeed {
  std::string name;
  Value value;
};

// A bare list, or a tensor that names no dtype, gets `dtype`, so that its numbers are read exactly.
Tensor read_tensor(Json json, const std::string& dtype) {
  if (json.kind != Json::Kind::kObject) {
    Json object;
    object.kind = Json::Kind::kObject;
    object.line = json.line;
    json.key = "data";
    object.children.push_back(std::move(json));
    json = std::move(object);
  }
  if (json.find("dtype") == nullptr) {
    json.children.push_back({.kind = Json::Kind::kString, .line = json.line, .key = "dtype", .text = dtype});
  }
  return tensor_from_json(json);
}

NamedFeed read_feed(Json json, const std::string& name, std::span<const FeedType> inputs) {
  const auto input = std::ranges::find(inputs, name, &FeedType::name);
  if (input == inputs.end()) json.refuse("the model has no such input");
  if (!input->is_sequence) return {name, read_tensor(std::move(json), input->dtype)};
  std::vector<Value> items;
  for (size_t i = 0; i < json.items().size(); ++i) {
    items.emplace_back(read_tensor(std::move(json.children[i]), input->dtype));
  }
  return {name, Value::sequence(dtype_from_name(input->dtype), std::move(items))};
}

std::vector<NamedFeed> read_feed_file(std::string_view text, const std::string& name,
                                      std::span<const FeedType> inputs) {
  Json file = parse_json(text);
  if (!name.empty()) return {read_feed(std::move(file), name, inputs)};
  std::vector<NamedFeed> feeds;
  for (size_t i = 0; i < file.members().size(); ++i) {
    const std::string key = file.children[i].key;
    feeds.push_back(read_feed(std::move(file.children[i]), key, inputs));
  }
  return feeds;
}

// Leaves the values on the stack, the first on top, and returns their names.
val read_feeds(const std::string& text, const std::string& name, const std::vector<Fields>& inputs) {
  std::vector<FeedType> types;
  for (const Fields& input : inputs) {
    types.push_back({.name = input.get<std::string>("name"),
                     .dtype = input.get<std::string>("dtype"),
                     .is_sequence = input.find<val>("kind").has_value()});
  }
  std::vector<NamedFeed> feeds = read_feed_file(text, name, types);
  for (NamedFeed& feed : std::views::reverse(feeds)) value_stack().push_back(std::move(feed.value));
  return list_to_js(feeds, [](const NamedFeed& feed) { return feed.name; });
}

void cast_top(int32_t dtype) { value_stack().push_back(convert(take_tensor(), dtype_from_onnx(dtype))); }

}  // namespace

EMSCRIPTEN_BINDINGS(tensor_files) {
  bind<read_feeds>("readFeeds");
  bind<cast_top>("castTop");
}

}  // namespace weft::bindings
