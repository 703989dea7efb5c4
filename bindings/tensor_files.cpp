#include "bridge.h"
#include "core/convert.h"
#include "session/feed_file.h"

// What the command line needs to read and print tensors of every type.
namespace weft::bindings {
namespace {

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
