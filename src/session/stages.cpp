#include "session/stages.h"

#include "formats/json/document.h"
#include "passes/stages/split.h"
#include "session/names.h"
#include "train/stage_pullback.h"

namespace weft {
namespace {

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

}  // namespace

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

}  // namespace weft
