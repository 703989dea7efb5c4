#include "session/gradients.h"

#include "session/peak_bytes.h"

namespace weft {

Gradients derive_gradients(const Graph& function, const GradientRequest& request) {
  const train::Derivative derivative(function, request.sources, request.form,
                                     request.is_automatic || request.memory_budget.has_value());
  const auto measure = [&](const Graph& graph) { return measure_peak_bytes(graph, request.dims, request.threads); };
  std::vector<Graph> graphs =
      derivative.build(request.memory_budget  ? derivative.marks_within(*request.memory_budget, request.dims, measure)
                       : request.is_automatic ? derivative.leanest_marks(request.dims)
                                              : derivative.own_marks());
  if (request.dump) graphs.push_back(std::move(derivative.build({})[0]));
  return {.graphs = std::move(graphs), .had_nested_marks = derivative.had_nested_marks()};
}

}  // namespace weft
