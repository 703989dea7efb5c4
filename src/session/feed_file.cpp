#include "session/feed_file.h"

#include <algorithm>

#include "formats/json/graph_json.h"

namespace weft {
namespace {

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

}  // namespace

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

}  // namespace weft
