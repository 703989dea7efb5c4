#include "bridge.h"
#include "formats/json/document.h"
#include "passes/stages/cost_units.h"
#include "passes/stages/split.h"
#include "session/names.h"
#include "session/session.h"
#include "train/stage_pullback.h"

// Cost graphs and stages of models.
namespace weft::bindings {
namespace {

struct StageRequest {
  // The stage itself, or one of the two graphs of its pullback.
  enum class Part : uint8_t { kWhole, kForward, kBackward };

  std::vector<std::vector<std::string>> plan;  // The nodes of each stage.
  size_t index = 0;
  size_t replicas = 1;
  Part part = Part::kWhole;
};

// The property of a stage's metadata that says how it joins the others.
constexpr const char* kStageKey = "weftnn.stage";

std::string stage_property(const StageRequest& request, std::span<const std::string> results) {
  std::string outputs;
  for (const std::string& name : results) {
    if (!outputs.empty()) outputs += ',';
    append_json_string(outputs, readable_name(name));
  }
  return format(R"({"index":{},"count":{},"replicas":{},"outputs":[{}]})", request.index, request.plan.size(),
                request.replicas, outputs);
}

std::shared_ptr<Session> stage_session(const Session& whole, const StageRequest& request) {
  Stage stage = cut_stage(whole.portable().graph, request.plan, request.index, whole.original_names());
  if (request.part != StageRequest::Part::kWhole) {
    detach_constants(stage.graph);
    auto halves = train::stage_pullback(std::move(stage.graph), whole.portable().graph);
    stage.graph = std::move(request.part == StageRequest::Part::kForward ? halves.front() : halves.back());
  }

  Model model = {std::move(stage.graph), whole.portable().metadata};
  // A stage of a stage says only what it is itself.
  auto& properties = model.metadata.properties;
  std::erase_if(properties, [](const auto& property) { return property.first == kStageKey; });
  properties.push_back({kStageKey, stage_property(request, stage.results)});
  // With one seed, the stages would all draw the same numbers.
  const LoadOptions options = {.threads = whole.threads(),
                               .seed = whole.seed() + request.index,
                               .optimize = whole.optimizes(),
                               .deferred = true};
  return std::make_shared<Session>(std::move(model), options);
}

val describe_unit(const CostUnit& unit) {
  return Record()
      .set("id", unit.id)
      .set("description", unit.description)
      .set("inputs", list_to_js(unit.inputs))
      .set("fusedNodes", list_to_js(unit.fused_nodes))
      .set("parameterBytes", unit.parameter_bytes)
      .set("activationBytes", unit.activation_bytes)
      .set("ms", unit.milliseconds);
}

val cost_units(Handle handle) {
  const Session& session = get<Session>(handle);
  const Graph* fused = session.is_prepared() ? &session.graph() : nullptr;
  return list_to_js(find_cost_units(session.portable().graph, fused), describe_unit);
}

Handle cut_session(Handle session, const Fields& fields) {
  StageRequest request = {.plan = fields.get<std::vector<Names>>("plan"),
                          .index = fields.get<size_t>("index"),
                          .replicas = fields.get<size_t>("replicas")};
  if (const auto half = fields.find<std::string>("half")) {
    request.part = *half == "forward" ? StageRequest::Part::kForward : StageRequest::Part::kBackward;
  }
  return add(stage_session(get<Session>(session), request));
}

}  // namespace

EMSCRIPTEN_BINDINGS(stages) {
  bind<cost_units>("costUnits");
  bind<cut_session>("cutStage");
}

}  // namespace weft::bindings
