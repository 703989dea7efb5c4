// The functions of planner.wasm, whose other side is web/pipeline/planner.ts. An instance answers one call, so it needs
// no handles.
#include <algorithm>
#include <optional>

#include "../guard.h"
#include "partition/analysis.h"
#include "partition/isomorphism.h"
#include "partition/profile_text.h"
#include "partition/transforms.h"
#include "records.h"

namespace weft::bindings {
namespace {

using namespace partition;

std::optional<Error> failure;

val last_failure() { return failure ? describe_error(*failure) : val::undefined(); }

// A graph without a cycle.
struct Subject {
  explicit Subject(const Fields& given)
      : graph(read_graph(given)), ids(graph), links(graph), order(topological_order(graph, links)) {}

  template <class Test>
  val ids_where(Test test) const {
    NodeList nodes = order;
    std::erase_if(nodes, [&](uint32_t node) { return !test(node); });
    return ids.of(nodes);
  }

  val in_order(const std::vector<uint32_t>& values) const {
    return list_to_js(order, [&](uint32_t node) { return values[node]; });
  }

  CostGraph graph;
  NodeIds ids;
  Adjacency links;
  NodeList order;
};

val parse(const std::string& text) { return describe_graph(parse_profile(text)); }
val format_profile(const Fields& graph) { return text_to_js(write_profile(read_graph(graph))); }
val flatten_graph(const Fields& graph) { return describe_graph(flatten(read_graph(graph))); }
val compress(const Fields& graph) { return describe_graph(compress_branches(read_graph(graph))); }

val structure(const Fields& graph) {
  const Subject s(graph);
  return Record()
      .set("order", s.ids.of(s.order))
      .set("sources", s.ids_where([&](uint32_t node) { return s.links.producers[node].empty(); }))
      .set("sinks", s.ids_where([&](uint32_t node) { return s.links.consumers[node].empty(); }))
      .set("depths", s.in_order(depths(s.links, s.order)))
      .set("heights", s.in_order(heights(s.links, s.order)))
      .set("seriesParallel", is_series_parallel(s.links));
}

val relatives(const Fields& graph, const Fields& request) {
  const Subject s(graph);
  const std::vector<NodeList>& neighbours = request.get<bool>("upstream") ? s.links.producers : s.links.consumers;
  const NodeList& nearest = neighbours[request.get<uint32_t>("node")];
  if (request.get<bool>("direct"))
    return s.ids_where([&](uint32_t node) { return std::binary_search(nearest.begin(), nearest.end(), node); });
  const std::vector<bool> reached = reachable(neighbours, nearest);
  return s.ids_where([&](uint32_t node) { return reached[node]; });
}

val total_costs(const Fields& graph) {
  const Totals sum = totals(read_graph(graph));
  return Record()
      .set("forwardMs", sum.forward_ms)
      .set("backwardMs", sum.backward_ms)
      .set("activationBytes", sum.activation_bytes)
      .set("parameterBytes", sum.parameter_bytes);
}

void compare_totals(const Fields& before, const Fields& after) { check_totals(read_graph(before), read_graph(after)); }

bool isomorphic(const Fields& a, const Fields& b, Likeness likeness) {
  return is_isomorphic(read_graph(a), read_graph(b), likeness);
}

val list_cuts(const Fields& given, const Fields& settings) {
  const CostGraph graph = read_graph(given);
  const PartitionOptions options = read_options(settings);
  const Workload work(graph, options.model);
  const std::optional<Lattice> lattice = all_cuts(work, options.max_cuts);
  if (!lattice) fail(ErrorCode::kLimit, "the graph has too many cuts to list: maxCuts is {}", options.max_cuts);
  const NodeIds ids(graph);
  std::vector<NodeList> members = antichains(work, *lattice);
  std::vector<double> parameter_bytes(members.size());
  val cuts = val::array();
  for (uint32_t at = 0; at < members.size(); ++at) {
    const Lattice::Cut& cut = lattice->cuts[at];
    if (at > 0) parameter_bytes[at] = parameter_bytes[cut.parent] + work.nodes[cut.added].load.fixed_bytes;
    for (uint32_t& node : members[at]) node = work.nodes[node].original;
    const auto target = [](const Lattice::Step& step) { return step.to; };
    append(cuts, Record()
                     .set("antichain", ids.of(members[at]))
                     .set("ms", cut.ms)
                     .set("parameterBytes", parameter_bytes[at])
                     .set("crossingBytes", cut.crossing_bytes)
                     .set("next", list_to_js(lattice->steps_from(at), target)));
  }
  return cuts;
}

val between(const Fields& graph, const NodeList& from, const NodeList& to, const Fields& options) {
  return describe_cost(cost_between(read_graph(graph), read_model(options), from, to));
}

// What each node adds to a plan's figures, for charts.
val node_costs(const Fields& given, const Fields& options) {
  const CostGraph graph = read_graph(given);
  return list_to_js(Workload(graph, read_model(options)).nodes, [&](const Workload::Node& node) -> val {
    return Record()
        .set("id", text_to_js(graph.nodes[node.original].id))
        .set("ms", node.load.ms)
        .set("activationBytes", node.activation_bytes)
        .set("parameterBytes", node.load.fixed_bytes);
  });
}

val make_plan(const Fields& given, const Fields& options) {
  const CostGraph graph = read_graph(given);
  return describe_plan(graph, plan_stages(graph, read_options(options)));
}

val play(const std::vector<Fields>& given, const Fields& options) {
  const std::vector<StageCost> stages = read_stages(given);
  const CostModel model = read_model(options);
  return describe_simulation(stages, model.batches, simulate(stages, model));
}

}  // namespace

void record_failure() noexcept { failure = error_in_flight(); }

EMSCRIPTEN_BINDINGS(planner) {
  bind<last_failure>("lastFailure");
  bind<parse>("parseProfile");
  bind<format_profile>("formatProfile");
  bind<flatten_graph>("flatten");
  bind<compress>("compressBranches");
  bind<structure>("structure");
  bind<relatives>("relatives");
  bind<total_costs>("totals");
  bind<compare_totals>("checkTotals");
  bind<isomorphic>("isIsomorphic");
  bind<list_cuts>("cuts");
  bind<between>("costBetween");
  bind<node_costs>("nodeCosts");
  bind<make_plan>("partition");
  bind<play>("simulate");
}

}  // namespace weft::bindings
