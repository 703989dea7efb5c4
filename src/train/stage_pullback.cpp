#include "train/stage_pullback.h"

#include <algorithm>

#include "core/error.h"
#include "train/differentiate.h"

namespace weft::train {
namespace {

bool is_float(const ValueType& type) { return type.kind == ValueKind::kTensor && is_in(type.dtype, kFloatTypes); }

// Makes each weight an input that stands in for itself. Short lists are settings, such as a Resize's scales.
void lift_weights(Graph& graph) {
  std::vector<Port> inputs = graph.inputs();
  for (ValueId id = 0, limit = graph.value_limit(); id < limit; ++id) {
    if (!graph.has_value(id)) continue;
    const GraphValue& weight = graph.value(id);
    if (!weight.constant || !is_float(weight.type)) continue;
    if (weight.type.shape.rank() < 2 && weight.constant->count() <= kMaxRank) continue;
    inputs.push_back({graph.add_value(), weight.name, weight.type, weight.constant});
    graph.replace_uses(id, inputs.back().value);
    graph.remove_value(id);
  }
  graph.set_inputs(std::move(inputs));
}

}  // namespace

std::vector<Graph> stage_pullback(Graph stage, const Graph& whole) {
  lift_weights(stage);
  std::vector<int64_t> sources;
  for (size_t i = 0; i < stage.inputs().size(); ++i) {
    const Port& input = stage.inputs()[i];
    const bool is_data = std::any_of(whole.inputs().begin(), whole.inputs().end(),
                                     [&](const Port& port) { return port.name == input.name; });
    if (is_float(input.declared) && !is_data) sources.push_back(static_cast<int64_t>(i));
  }
  const bool gives_floats = std::any_of(stage.outputs().begin(), stage.outputs().end(),
                                        [](const Port& port) { return is_float(port.declared); });
  if (sources.empty() || !gives_floats) fail(ErrorCode::kUnsupported, "no gradient passes through the stage");
  const size_t result_count = stage.outputs().size();
  std::vector<Graph> halves = Derivative(std::move(stage), sources, GradientForm::kPullback, false).build({});

  std::vector<Port> results = halves[0].outputs();
  std::vector<Port> inputs = halves[1].inputs();
  std::vector<Port> gradients = halves[1].outputs();
  size_t next = 0;
  for (size_t i = result_count; i < results.size(); ++i) inputs[next++].name = results[i].name = format("#kept {}", i);
  for (size_t i = 0; i < result_count; ++i) {
    if (is_float(results[i].declared)) inputs[next++].name = results[i].name;
  }
  for (size_t i = 0; i < gradients.size(); ++i) gradients[i].name = format("#gradient {}", i);
  halves[0].set_outputs(std::move(results));
  halves[1].set_inputs(std::move(inputs));
  halves[1].set_outputs(std::move(gradients));
  return halves;
}

}  // namespace weft::train
