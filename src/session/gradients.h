#pragma once

#include <optional>
#include <vector>

#include "train/differentiate.h"

namespace weft {

struct GradientRequest {
  std::vector<int64_t> sources;  // The inputs by which to differentiate.
  train::GradientForm form;
  // What to recompute: enough to fit the budget, or else what saves the most, or else what the function marks.
  std::optional<int64_t> memory_budget;
  bool is_automatic = false;
  std::vector<std::pair<std::string, int64_t>> dims;  // The largest size of each symbol, for either.
  size_t threads = 1;                                 // With which a budget is measured.
  bool dump = false;                                  // Adds, as the last graph, the one that recomputes nothing.
};

struct Gradients {
  std::vector<Graph> graphs;
  bool had_nested_marks = false;
};

Gradients derive_gradients(const Graph& function, const GradientRequest& request);

}  // namespace weft
