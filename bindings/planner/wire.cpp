#include "wire.h"

namespace weft::bindings {
namespace {

using namespace partition;

Json per_second(double batches, double ms) { return ms > 0 ? Json(1000 * batches / ms) : Json(); }

Json prediction_json(const Prediction& prediction) {
  return {{"workers", prediction.workers},
          {"throughput", per_second(1, prediction.bottleneck_ms)},
          {"latencyMs", prediction.latency_ms},
          {"memoryBytes", prediction.memory_bytes}};
}

}  // namespace

CostGraph read_graph(const Json& json) {
  CostGraph graph;
  for (const Json& item : json.at("nodes")) {
    const Json& bytes = item.at("activationBytes");
    CostNode& node = graph.nodes.emplace_back();
    item.at("id").get_to(node.id);
    item.at("description").get_to(node.description);
    node.forward_ms = item.at("forwardMs");
    node.backward_ms = item.at("backwardMs");
    node.parameter_bytes = item.at("parameterBytes");
    node.lists_outputs = bytes.is_array();
    // A number iterates as a list of itself.
    for (const Json& output : bytes) node.output_bytes.push_back(output);
    if (item.contains("stage")) node.stage = item.at("stage").get<uint32_t>();
  }
  for (const Json& edge : json.at("edges")) graph.edges.push_back({edge.at(0), edge.at(1)});
  return graph;
}

CostModel read_model(const Json& options) {
  CostModel model;
  model.training = options.value("mode", "") != "inference";
  model.recompute = options.value("recompute", false);
  if (options.value("schedule", "") == "fill-drain") model.schedule = Schedule::kFillAndDrain;
  model.batches = options.value("batches", model.batches);
  model.bandwidth = options.value("bandwidth", model.bandwidth);
  model.network_bandwidth = options.value("networkBandwidth", model.bandwidth);
  model.workers_per_machine = options.value("workersPerMachine", model.workers_per_machine);
  return model;
}

PartitionOptions read_options(const Json& options) {
  PartitionOptions result{read_model(options)};
  Resources& resources = result.resources;
  resources.stages = options.value("stages", resources.stages);
  resources.workers = options.value("workers", resources.stages);
  resources.replicate = options.value("replicate", true) && resources.workers > resources.stages;
  resources.memory_bytes = options.value("memory", resources.memory_bytes);
  result.max_cuts = options.value("maxCuts", result.max_cuts);
  result.max_steps = options.value("maxSteps", result.max_steps);
  return result;
}

std::vector<StageCost> read_stages(const Json& stages) {
  std::vector<StageCost> result;
  for (const Json& stage : stages) {
    result.push_back({.placement = {.replicas = stage.at("replicas")},
                      .forward_ms = stage.at("forwardMs"),
                      .backward_ms = stage.at("backwardMs"),
                      .transfer_ms = stage.at("transferMs"),
                      .sync_ms = stage.at("syncMs")});
  }
  return result;
}

Json to_json(const CostGraph& graph) {
  Json nodes = Json::array();
  for (const CostNode& node : graph.nodes) {
    nodes.push_back({{"id", node.id},
                     {"description", node.description},
                     {"forwardMs", node.forward_ms},
                     {"backwardMs", node.backward_ms},
                     {"activationBytes", node.lists_outputs ? Json(node.output_bytes) : Json(node.output_bytes[0])},
                     {"parameterBytes", node.parameter_bytes}});
    if (node.stage) nodes.back()["stage"] = *node.stage;
  }
  Json edges = Json::array();
  for (const Edge& edge : graph.edges) edges.push_back(to_json(graph, NodeList{edge.from, edge.to}));
  return {{"nodes", std::move(nodes)}, {"edges", std::move(edges)}};
}

Json to_json(const CostGraph& graph, const NodeList& nodes) {
  Json ids = Json::array();
  for (const uint32_t node : nodes) ids.push_back(graph.nodes[node].id);
  return ids;
}

Json to_json(const StageCost& cost) {
  return {{"forwardMs", cost.forward_ms},           {"backwardMs", cost.backward_ms},
          {"parameterBytes", cost.parameter_bytes}, {"activationBytes", cost.activation_bytes},
          {"inputBytes", cost.input_bytes},         {"outputBytes", cost.output_bytes},
          {"transferMs", cost.transfer_ms}};
}

Json to_json(const CostGraph& graph, const Plan& plan) {
  Json stages = Json::array();
  for (size_t at = 0; at < plan.stages.size(); ++at) {
    const StageCost& cost = plan.stages[at];
    Json& stage = stages.emplace_back(to_json(cost));
    stage["nodes"] = to_json(graph, plan.nodes[at]);
    stage["replicas"] = cost.placement.replicas;
    stage["firstWorker"] = cost.placement.first_worker;
    stage["syncMs"] = cost.sync_ms;
    stage["ms"] = cost.ms;
    stage["inFlight"] = cost.in_flight;
    stage["memoryBytes"] = cost.memory_bytes;
  }
  const double ms = plan.pipeline.bottleneck_ms;
  // A graph that takes no time has a bound of zero, and JSON has no infinity.
  const double gap = plan.exact ? 0 : std::min(ms / plan.lower_bound_ms - 1, kLargestFigure);
  return {{"stages", std::move(stages)},
          {"bottleneckMs", ms},
          {"exact", plan.exact},
          {"lowerBoundMs", plan.lower_bound_ms},
          {"gap", gap},
          {"predicted",
           {{"pipeline", prediction_json(plan.pipeline)},
            {"singleWorker", prediction_json(plan.single_worker)},
            {"dataParallel", prediction_json(plan.data_parallel)}}}};
}

Json to_json(const std::vector<StageCost>& stages, uint32_t batches, const Simulation& simulation) {
  static constexpr const char* kKinds[] = {"forward", "backward", "send", "send-back", "sync"};
  Json uses = Json::array();
  for (size_t at = 0; at < stages.size(); ++at) {
    const double busy_ms = batches * (stages[at].forward_ms + stages[at].backward_ms) / stages[at].placement.replicas;
    uses.push_back(
        {{"utilization", busy_ms > 0 ? busy_ms / simulation.total_ms : 0}, {"inFlight", simulation.in_flight[at]}});
  }
  Json tasks = Json::array();
  for (const Task& task : simulation.tasks) {
    tasks.push_back({{"kind", kKinds[static_cast<size_t>(task.kind)]},
                     {"stage", task.stage},
                     {"replica", task.replica},
                     {"batch", task.batch},
                     {"startMs", task.start_ms},
                     {"endMs", task.end_ms}});
  }
  return {{"totalMs", simulation.total_ms},
          {"throughput", per_second(batches, simulation.total_ms)},
          {"steadyThroughput", per_second(1, simulation.steady_ms)},
          {"stages", std::move(uses)},
          {"tasks", std::move(tasks)}};
}

}  // namespace weft::bindings
