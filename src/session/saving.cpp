#include "session/saving.h"

#include <algorithm>

#include "passes/passes.h"
#include "passes/rewrite/calls.h"
#include "passes/standard_layers.h"
#include "session/imported_model.h"
#include "session/request.h"

namespace weft {

void save_model(Model& model, Format format, ByteSink& sink) {
  // No other runtime knows these operators.
  if (format == Format::kOnnx) {
    const bool had_calls = has_calls(model.graph);
    if (had_calls) inline_calls(model.graph);
    if (standardize_layers(model.graph) || had_calls) infer_types(model.graph);
  }
  write_model(model, format, sink);
}

std::vector<NarrowedWeight> narrow_for_samples(Model& model, const Narrowing& narrowing,
                                               std::span<const std::string> names, std::span<const Value> feeds,
                                               NarrowingProgress progress) {
  sink_constants(model.graph);
  infer_types(model.graph);
  if (feeds.empty()) return narrow_weights(model.graph, narrowing, nullptr, progress);
  for (const std::string& name : names) {
    if (!std::ranges::contains(model.graph.inputs(), name, &Port::name))
      fail(ErrorCode::kInvalidInput, "the model has no input \"{}\"", name);
  }
  Samples samples = {ImportedModel(model).bind(names)};
  for (size_t i = 0; i < feeds.size(); ++i) {
    check_feed(samples.graph.inputs()[i % names.size()], feeds[i]);
    (i % names.size() == 0 ? samples.feeds.emplace_back() : samples.feeds.back()).push_back(feeds[i]);
  }
  return narrow_weights(model.graph, narrowing, &samples, progress);
}

}  // namespace weft
