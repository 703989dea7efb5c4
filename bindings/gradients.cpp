#include "bridge.h"
#include "formats/json/document.h"
#include "session/function.h"
#include "session/peak_bytes.h"
#include "train/differentiate.h"

// Gradients of functions; web/train/derive.ts is the other side.
namespace weft::bindings {
namespace {

// `json` is [function, sources, form, automatic, budget, threads, dump]. The answer is [whether marks were nested,
// function, ...], and ends with the function that recomputes nothing if `dump` is set.
std::string differentiate(const std::string& json) {
  const Json request = parse_json(json);
  const auto field = [&](size_t index) { return request.children[index].as_int(); };
  std::vector<int64_t> sources;
  for (const Json& source : request.children[1].items()) sources.push_back(source.as_int());
  const bool is_automatic = field(3) != 0, has_budget = field(4) >= 0;
  const train::Derivative derivative(get<Function>(static_cast<int32_t>(field(0))).graph(), sources,
                                     static_cast<train::GradientForm>(field(2)), is_automatic || has_budget);
  const auto measure = [&](const Graph& graph) { return measure_peak_bytes(graph, static_cast<size_t>(field(5))); };
  std::vector<Graph> graphs = derivative.build(has_budget     ? derivative.marks_within(field(4), measure)
                                               : is_automatic ? derivative.leanest_marks()
                                                              : derivative.own_marks());
  if (field(6) != 0) graphs.push_back(std::move(derivative.build({})[0]));
  std::string answer = format("[{}", derivative.had_nested_marks());
  for (const Graph& graph : graphs) answer += format(",{}", add(std::make_shared<Function>(graph)));
  return answer + ']';
}

}  // namespace

EMSCRIPTEN_BINDINGS(gradients) { bind<differentiate>("differentiate"); }

}  // namespace weft::bindings
