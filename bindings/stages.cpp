#include "bridge.h"
#include "formats/json/document.h"
#include "json_text.h"
#include "passes/stages/cost_units.h"
#include "passes/stages/split.h"
#include "session/session.h"
#include "train/stage_pullback.h"

// Cost graphs and stages of models.
namespace weft::bindings {
namespace {

// The property of a stage's metadata that says how it joins the others.
constexpr const char* kStageKey = "weftnn.stage";

std::string id_list(std::span<const int32_t> ids) {
  std::string list = "[";
  for (const int32_t id : ids) append_item(list, format("{}", id));
  return list + ']';
}

// As web/model/profile/costs.ts reads them.
std::string cost_units(int32_t handle) {
  const Session& session = get<Session>(handle);
  std::string list = "[";
  for (const CostUnit& unit :
       find_cost_units(session.portable().graph, session.is_prepared() ? &session.graph() : nullptr)) {
    append_item(list, format("[{},{},{},{},{},{},{}]", json_name(unit.id), json_name(unit.description),
                             id_list(unit.inputs), id_list(unit.fused_nodes), json_real(unit.parameter_bytes),
                             json_real(unit.activation_bytes), json_real(unit.milliseconds)));
  }
  return list + ']';
}

// `request` is a StageRequest of web/model/backend.ts.
int32_t cut_session(int32_t handle, const std::string& request) {
  const Json json = parse_json(request);
  std::vector<std::vector<std::string>> plan;
  for (const Json& names : json.items_at("plan")) {
    plan.emplace_back();
    for (const Json& name : names.items()) plan.back().push_back(name.as_string());
  }
  const Session& whole = get<Session>(handle);
  const auto index = static_cast<size_t>(json.at("index").as_int());
  Stage stage = cut_stage(whole.portable().graph, plan, index, whole.original_names());
  if (const Json* half = json.find("half")) {
    detach_constants(stage.graph);
    stage.graph = train::stage_pullback(std::move(stage.graph), whole.portable().graph)[half->as_int() == 0 ? 0 : 1];
  }

  std::string results = "[";
  for (const std::string& name : stage.results) append_item(results, json_name(name));
  Model model = {std::move(stage.graph), whole.portable().metadata};
  // A stage of a stage says only what it is itself.
  auto& properties = model.metadata.properties;
  std::erase_if(properties, [](const auto& property) { return property.first == kStageKey; });
  properties.push_back({kStageKey, format(R"({"index":{},"count":{},"replicas":{},"outputs":{}]})", index, plan.size(),
                                          json.at("replicas").as_int(), results)});
  // With one seed, the stages would all draw the same numbers.
  const LoadOptions options = {
      .threads = whole.threads(), .seed = whole.seed() + index, .optimize = whole.optimizes(), .deferred = true};
  return add(std::make_shared<Session>(std::move(model), options));
}

}  // namespace

EMSCRIPTEN_BINDINGS(stages) {
  bind<cost_units>("costUnits");
  bind<cut_session>("cutStage");
}

}  // namespace weft::bindings
