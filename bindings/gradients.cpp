#include "bridge.h"
#include "session/function.h"
#include "session/peak_bytes.h"
#include "train/differentiate.h"

// Gradients of functions; web/train/derive.ts is the other side.
namespace weft::bindings {
namespace {

struct GradientRequest {
  std::vector<int64_t> sources;  // The inputs by which to differentiate.
  train::GradientForm form;
  // What to recompute: enough to fit the budget, or else what saves the most, or else what the function marks.
  std::optional<int64_t> memory_budget;
  bool is_automatic = false;
  size_t threads = 1;  // With which a budget is measured.
  bool dump = false;   // Adds, as the last graph, the one that recomputes nothing.
};

struct Gradients {
  std::vector<Graph> graphs;
  bool had_nested_marks = false;
};

Gradients derive_gradients(const Graph& function, const GradientRequest& request) {
  const train::Derivative derivative(function, request.sources, request.form,
                                     request.is_automatic || request.memory_budget.has_value());
  const auto measure = [&](const Graph& graph) { return measure_peak_bytes(graph, request.threads); };
  std::vector<Graph> graphs =
      derivative.build(request.memory_budget  ? derivative.marks_within(*request.memory_budget, measure)
                       : request.is_automatic ? derivative.leanest_marks()
                                              : derivative.own_marks());
  if (request.dump) graphs.push_back(std::move(derivative.build({})[0]));
  return {.graphs = std::move(graphs), .had_nested_marks = derivative.had_nested_marks()};
}

val differentiate(Handle function, const Fields& fields) {
  const GradientRequest request = {.sources = fields.get<std::vector<int64_t>>("sources"),
                                   .form = fields.get<train::GradientForm>("form"),
                                   .memory_budget = fields.find<int64_t>("memoryBudget"),
                                   .is_automatic = fields.get<bool>("isAutomatic"),
                                   .threads = fields.get<size_t>("threads"),
                                   .dump = fields.get<bool>("dump")};
  const Gradients gradients = derive_gradients(get<Function>(function).graph(), request);
  const auto add_function = [](const Graph& graph) { return add(std::make_shared<Function>(graph)); };
  return Record()
      .set("functions", list_to_js(gradients.graphs, add_function))
      .set("hadNestedMarks", gradients.had_nested_marks);
}

}  // namespace

EMSCRIPTEN_BINDINGS(gradients) { bind<differentiate>("differentiate"); }

}  // namespace weft::bindings
