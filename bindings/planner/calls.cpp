// The exports of planner.wasm, whose other side is web/pipeline/planner.ts. An instance answers one request, so it
// needs no handles, and none of Emscripten's script.
#include <emscripten/emscripten.h>

#include <new>

#include "core/error.h"
#include "partition/analysis.h"
#include "partition/isomorphism.h"
#include "partition/profile_text.h"
#include "partition/transforms.h"
#include "wire.h"

namespace weft::bindings {
namespace {

using namespace partition;

std::string buffer;  // The request, a line of JSON and then any file's bytes; afterwards the answer.

// A graph without a cycle.
struct Subject {
  explicit Subject(const Json& json) : graph(read_graph(json)), links(graph), order(topological_order(graph, links)) {}

  template <class Test>
  Json ids_where(Test test) const {
    NodeList nodes = order;
    std::erase_if(nodes, [&](uint32_t node) { return !test(node); });
    return to_json(graph, nodes);
  }

  Json by_id(const std::vector<uint32_t>& values) const {
    Json result = Json::object();
    for (const uint32_t node : order) result[graph.nodes[node].id] = values[node];
    return result;
  }

  CostGraph graph;
  Adjacency links;
  NodeList order;
};

Json structure(const Json& request) {
  const Subject s(request.at("graph"));
  return {{"order", to_json(s.graph, s.order)},
          {"sources", s.ids_where([&](uint32_t node) { return s.links.producers[node].empty(); })},
          {"sinks", s.ids_where([&](uint32_t node) { return s.links.consumers[node].empty(); })},
          {"depths", s.by_id(depths(s.links, s.order))},
          {"heights", s.by_id(heights(s.links, s.order))},
          {"seriesParallel", is_series_parallel(s.links)}};
}

Json relatives(const Json& request) {
  const Subject s(request.at("graph"));
  const std::vector<NodeList>& neighbours = request.at("upstream").get<bool>() ? s.links.producers : s.links.consumers;
  const NodeList& nearest = neighbours[request.at("node").get<uint32_t>()];
  if (request.at("direct").get<bool>())
    return s.ids_where([&](uint32_t node) { return std::binary_search(nearest.begin(), nearest.end(), node); });
  const std::vector<bool> reached = reachable(neighbours, nearest);
  return s.ids_where([&](uint32_t node) { return reached[node]; });
}

Json total_costs(const Json& request) {
  const Totals sum = totals(read_graph(request.at("graph")));
  return {{"forwardMs", sum.forward_ms},
          {"backwardMs", sum.backward_ms},
          {"activationBytes", sum.activation_bytes},
          {"parameterBytes", sum.parameter_bytes}};
}

Json compare_totals(const Json& request) {
  check_totals(read_graph(request.at("graph")), read_graph(request.at("other")));
  return {};
}

Json isomorphic(const Json& request) {
  return is_isomorphic(read_graph(request.at("graph")), read_graph(request.at("other")),
                       static_cast<Likeness>(request.at("likeness").get<int>()));
}

Json list_cuts(const Json& request) {
  const CostGraph graph = read_graph(request.at("graph"));
  const PartitionOptions options = read_options(request.at("options"));
  const Workload work(graph, options.model);
  const std::optional<Lattice> lattice = all_cuts(work, options.max_cuts);
  if (!lattice) fail(ErrorCode::kLimit, "the graph has too many cuts to list: maxCuts is {}", options.max_cuts);
  std::vector<NodeList> members = antichains(work, *lattice);
  std::vector<double> parameter_bytes(members.size());
  Json result = Json::array();
  for (uint32_t at = 0; at < members.size(); ++at) {
    const Lattice::Cut& cut = lattice->cuts[at];
    if (at > 0) parameter_bytes[at] = parameter_bytes[cut.parent] + work.nodes[cut.added].load.fixed_bytes;
    for (uint32_t& node : members[at]) node = work.nodes[node].original;
    Json next = Json::array();
    for (const Lattice::Step& step : lattice->steps_from(at)) next.push_back(step.to);
    result.push_back({{"antichain", to_json(graph, members[at])},
                      {"ms", cut.ms},
                      {"parameterBytes", parameter_bytes[at]},
                      {"crossingBytes", cut.crossing_bytes},
                      {"next", std::move(next)}});
  }
  return result;
}

Json between(const Json& request) {
  return to_json(cost_between(read_graph(request.at("graph")), read_model(request.at("options")),
                              request.at("from").get<NodeList>(), request.at("to").get<NodeList>()));
}

// What each node adds to a plan's figures, for charts.
Json node_costs(const Json& request) {
  const CostGraph graph = read_graph(request.at("graph"));
  Json result = Json::object();
  for (const Workload::Node& node : Workload(graph, read_model(request.at("options"))).nodes)
    result[graph.nodes[node.original].id] = {node.load.ms, node.activation_bytes, node.load.fixed_bytes};
  return result;
}

Json make_plan(const Json& request) {
  const CostGraph graph = read_graph(request.at("graph"));
  return to_json(graph, plan_stages(graph, read_options(request.at("options"))));
}

Json play(const Json& request) {
  const std::vector<StageCost> stages = read_stages(request.at("stages"));
  const CostModel model = read_model(request.at("options"));
  return to_json(stages, model.batches, simulate(stages, model));
}

struct Call {
  std::string_view name;
  Json (*answer)(const Json& request);
};

constexpr Call kCalls[] = {
    {"parse",
     [](const Json&) { return to_json(parse_profile(std::string_view(buffer).substr(buffer.find('\n') + 1))); }},
    {"write", [](const Json& request) { return Json(write_profile(read_graph(request.at("graph")))); }},
    {"flatten", [](const Json& request) { return to_json(flatten(read_graph(request.at("graph")))); }},
    {"compress", [](const Json& request) { return to_json(compress_branches(read_graph(request.at("graph")))); }},
    {"structure", structure},
    {"relatives", relatives},
    {"totals", total_costs},
    {"checkTotals", compare_totals},
    {"isomorphic", isomorphic},
    {"cuts", list_cuts},
    {"between", between},
    {"nodeCosts", node_costs},
    {"partition", make_plan},
    {"simulate", play},
};

std::string failure(const Error& error) {
  return dump({{"error", {{"code", error_code_name(error.code)}, {"message", error.message}, {"node", error.node}}}});
}

std::string respond() {
  try {
    const Json request = Json::parse(std::string_view(buffer).substr(0, buffer.find('\n')));
    const std::string name = request.at("call");
    for (const Call& call : kCalls) {
      if (call.name == name) return "{\"result\":" + dump(call.answer(request)) + "}";
    }
    fail(ErrorCode::kEngineFailed, "planner.wasm has no call \"{}\": it is of another release", name);
  } catch (const Error& error) {
    return failure(error);
  } catch (const std::bad_alloc&) {
    return failure({ErrorCode::kOutOfMemory, "the planner ran out of memory"});
  } catch (const std::exception& error) {
    return failure({ErrorCode::kEngineFailed, error.what()});
  }
}

}  // namespace

extern "C" {

EMSCRIPTEN_KEEPALIVE char* reserve(size_t bytes) {
  buffer.resize(bytes);
  return buffer.data();
}

EMSCRIPTEN_KEEPALIVE const char* answer() {
  buffer = respond();
  return buffer.data();
}

EMSCRIPTEN_KEEPALIVE size_t answer_bytes() { return buffer.size(); }
}

}  // namespace weft::bindings
