#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/value.h"

namespace weft {

struct FeedType {
  std::string name;
  std::string dtype;
  bool is_sequence = false;
};

struct NamedFeed {
  std::string name;
  Value value;
};

// Reads JSON text: the value of the input `name` or, if that is empty, an object of values by name.
std::vector<NamedFeed> read_feed_file(std::string_view text, const std::string& name, std::span<const FeedType> inputs);

}  // namespace weft
