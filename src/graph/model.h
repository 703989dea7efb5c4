#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace weft {

// What a model file says about itself.
struct Metadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  int64_t model_version = 0;
  std::vector<std::pair<std::string, std::string>> properties;
};

// The contents of a model file, whatever its format.
struct Model {
  Graph graph;
  Metadata metadata;
};

}  // namespace weft
