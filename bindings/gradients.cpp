#include "session/gradients.h"
#include "bridge.h"
#include "session/function.h"

// Gradients of functions; web/train/derive.ts is the other side.
namespace weft::bindings {
namespace {

val differentiate(Handle function, const Fields& fields) {
  GradientRequest request = {.sources = fields.get<std::vector<int64_t>>("sources"),
                             .form = fields.get<train::GradientForm>("form"),
                             .memory_budget = fields.find<int64_t>("memoryBudget"),
                             .is_automatic = fields.get<bool>("isAutomatic"),
                             .threads = fields.get<size_t>("threads"),
                             .dump = fields.get<bool>("dump")};
  for (const Fields& dim : fields.get<std::vector<Fields>>("dims")) {
    request.dims.emplace_back(dim.get<std::string>("name"), dim.get<int64_t>("size"));
  }
  const Gradients gradients = derive_gradients(get<Function>(function).graph(), request);
  const auto add_function = [](const Graph& graph) { return add(std::make_shared<Function>(graph)); };
  return Record()
      .set("functions", list_to_js(gradients.graphs, add_function))
      .set("hadNestedMarks", gradients.had_nested_marks);
}

}  // namespace

EMSCRIPTEN_BINDINGS(gradients) { bind<differentiate>("differentiate"); }

}  // namespace weft::bindings
