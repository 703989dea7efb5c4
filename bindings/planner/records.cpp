#include "records.h"

#include <algorithm>
#include <cmath>

namespace weft::bindings {
namespace {

using namespace partition;

CostNode read_node(const Fields& given) {
  const val bytes = given.get<val>("activationBytes");
  const bool lists_outputs = !bytes.isNumber();
  return {.id = given.get<std::string>("id"),
          .description = given.get<std::string>("description"),
          .forward_ms = given.get<double>("forwardMs"),
          .backward_ms = given.get<double>("backwardMs"),
          .output_bytes = lists_outputs ? from_js<std::vector<double>>(bytes) : std::vector{from_js<double>(bytes)},
          .lists_outputs = lists_outputs,
          .parameter_bytes = given.get<double>("parameterBytes"),
          .stage = given.find<uint32_t>("stage")};
}

// Null for what takes no time, since a result must survive JSON.
val per_second(double batches, double ms) {
  const double rate = 1000 * batches / ms;
  return ms > 0 && std::isfinite(rate) ? to_js(rate) : val::null();
}

val describe_prediction(const Prediction& prediction) {
  return Record()
      .set("workers", prediction.workers)
      .set("throughput", per_second(1, prediction.bottleneck_ms))
      .set("latencyMs", prediction.latency_ms)
      .set("memoryBytes", prediction.memory_bytes);
}

val describe_task(const Task& task) {
  static constexpr const char* kKinds[] = {"forward", "backward", "send", "send-back", "sync"};
  return Record()
      .set("kind", val(kKinds[static_cast<size_t>(task.kind)]))
      .set("stage", task.stage)
      .set("replica", task.replica)
      .set("batch", task.batch)
      .set("startMs", task.start_ms)
      .set("endMs", task.end_ms);
}

}  // namespace

CostGraph read_graph(const Fields& given) {
  CostGraph graph;
  for (const Fields& node : given.get<std::vector<Fields>>("nodes")) graph.nodes.push_back(read_node(node));
  for (const NodeList& ends : given.get<std::vector<NodeList>>("edges")) graph.edges.push_back({ends[0], ends[1]});
  return graph;
}

CostModel read_model(const Fields& options) {
  CostModel model;
  model.training = options.find<std::string>("mode") != "inference";
  model.recompute = options.get<bool>("recompute");
  if (options.find<std::string>("schedule") == "fill-drain") model.schedule = Schedule::kFillAndDrain;
  model.batches = options.find<uint32_t>("batches").value_or(model.batches);
  model.bandwidth = options.find<double>("bandwidth").value_or(model.bandwidth);
  model.network_bandwidth = options.find<double>("networkBandwidth").value_or(model.bandwidth);
  model.workers_per_machine = options.find<uint32_t>("workersPerMachine").value_or(model.workers_per_machine);
  return model;
}

PartitionOptions read_options(const Fields& options) {
  PartitionOptions result{read_model(options)};
  Resources& resources = result.resources;
  resources.stages = options.find<uint32_t>("stages").value_or(resources.stages);
  resources.workers = options.find<uint32_t>("workers").value_or(resources.stages);
  resources.replicate = options.find<bool>("replicate").value_or(true) && resources.workers > resources.stages;
  resources.memory_bytes = options.find<double>("memory").value_or(resources.memory_bytes);
  result.max_cuts = options.find<size_t>("maxCuts").value_or(result.max_cuts);
  result.max_steps = options.find<double>("maxSteps").value_or(result.max_steps);
  return result;
}

std::vector<StageCost> read_stages(const std::vector<Fields>& stages) {
  std::vector<StageCost> result;
  result.reserve(stages.size());
  for (const Fields& stage : stages) {
    result.push_back({.placement = {.replicas = stage.get<uint32_t>("replicas")},
                      .forward_ms = stage.get<double>("forwardMs"),
                      .backward_ms = stage.get<double>("backwardMs"),
                      .transfer_ms = stage.get<double>("transferMs"),
                      .sync_ms = stage.get<double>("syncMs")});
  }
  return result;
}

NodeIds::NodeIds(const CostGraph& graph) {
  for (const CostNode& node : graph.nodes) ids_.push_back(text_to_js(node.id));
}

val NodeIds::of(const NodeList& nodes) const {
  return list_to_js(nodes, [&](uint32_t node) { return of(node); });
}

val describe_graph(const CostGraph& graph) {
  const NodeIds ids(graph);
  val nodes = val::array();
  for (uint32_t at = 0; at < graph.nodes.size(); ++at) {
    const CostNode& node = graph.nodes[at];
    Record record;
    record.set("id", ids.of(at))
        .set("description", text_to_js(node.description))
        .set("forwardMs", node.forward_ms)
        .set("backwardMs", node.backward_ms)
        .set("activationBytes", node.lists_outputs ? list_to_js(node.output_bytes) : to_js(node.output_bytes[0]))
        .set("parameterBytes", node.parameter_bytes);
    if (node.stage) record.set("stage", *node.stage);
    append(nodes, record);
  }
  const auto describe_edge = [&](const Edge& edge) { return ids.of(NodeList{edge.from, edge.to}); };
  return Record().set("nodes", nodes).set("edges", list_to_js(graph.edges, describe_edge));
}

Record describe_cost(const StageCost& cost) {
  return Record()
      .set("forwardMs", cost.forward_ms)
      .set("backwardMs", cost.backward_ms)
      .set("parameterBytes", cost.parameter_bytes)
      .set("activationBytes", cost.activation_bytes)
      .set("inputBytes", cost.input_bytes)
      .set("outputBytes", cost.output_bytes)
      .set("transferMs", cost.transfer_ms);
}

val describe_plan(const CostGraph& graph, const Plan& plan) {
  const NodeIds ids(graph);
  val stages = val::array();
  for (size_t at = 0; at < plan.stages.size(); ++at) {
    const StageCost& cost = plan.stages[at];
    append(stages, describe_cost(cost)
                       .set("nodes", ids.of(plan.nodes[at]))
                       .set("replicas", cost.placement.replicas)
                       .set("firstWorker", cost.placement.first_worker)
                       .set("syncMs", cost.sync_ms)
                       .set("ms", cost.ms)
                       .set("inFlight", cost.in_flight)
                       .set("memoryBytes", cost.memory_bytes));
  }
  const double ms = plan.pipeline.bottleneck_ms;
  // A graph that takes no time has a bound of zero, and a plan must survive JSON, which has no infinity.
  const double gap = plan.exact ? 0 : std::min(ms / plan.lower_bound_ms - 1, kLargestFigure);
  const val predicted = Record()
                            .set("pipeline", describe_prediction(plan.pipeline))
                            .set("singleWorker", describe_prediction(plan.single_worker))
                            .set("dataParallel", describe_prediction(plan.data_parallel));
  return Record()
      .set("stages", stages)
      .set("bottleneckMs", ms)
      .set("exact", plan.exact)
      .set("lowerBoundMs", plan.lower_bound_ms)
      .set("gap", gap)
      .set("predicted", predicted);
}

val describe_simulation(const std::vector<StageCost>& stages, uint32_t batches, const Simulation& simulation) {
  val uses = val::array();
  for (size_t at = 0; at < stages.size(); ++at) {
    const double busy_ms = batches * (stages[at].forward_ms + stages[at].backward_ms) / stages[at].placement.replicas;
    append(uses, Record()
                     .set("utilization", busy_ms > 0 ? busy_ms / simulation.total_ms : 0)
                     .set("inFlight", simulation.in_flight[at]));
  }
  return Record()
      .set("totalMs", simulation.total_ms)
      .set("throughput", per_second(batches, simulation.total_ms))
      .set("steadyThroughput", per_second(1, simulation.steady_ms))
      .set("stages", uses)
      .set("tasks", list_to_js(simulation.tasks, describe_task));
}

}  // namespace weft::bindings
