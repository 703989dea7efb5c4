#include "session/stages.h"
#include "bridge.h"
#include "passes/stages/cost_units.h"

// Cost graphs and stages of models.
namespace weft::bindings {
namespace {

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
