#include "session/session.h"

#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "core/parallel.h"
#include "graph/algorithms.h"
#include "graph/provisional.h"
#include "ops/linear/layers.h"
#include "ops/traits.h"
#include "passes/passes.h"
#include "passes/rewrite/calls.h"

namespace weft {
namespace {

// "#12" names value 12 of the graph that runs, which fusion may have left without a name.
constexpr char kIdPrefix = '#';

std::string list_names(const std::vector<Port>& ports) {
  constexpr size_t kMostShown = 20;
  std::string text;
  for (size_t i = 0; i < ports.size() && i < kMostShown; ++i)
    text += format("{}\"{}\"", i > 0 ? ", " : "", ports[i].name);
  if (ports.size() > kMostShown) text += format(" and {} more", ports.size() - kMostShown);
  return ports.empty() ? "none" : text;
}

NameIndex index_names(const std::vector<Port>& ports) {
  NameIndex names;
  for (size_t i = ports.size(); i-- > 0;) names[ports[i].name] = static_cast<int32_t>(i);
  return names;
}

const Port* find_port(const std::vector<Port>& ports, const NameIndex& names, const std::string& name) {
  const auto found = names.find(name);
  return found == names.end() ? nullptr : &ports[found->second];
}

void fix_dimensions(Graph& graph, std::span<const std::pair<std::string, int64_t>> sizes) {
  if (sizes.empty()) return;
  std::vector<Port> inputs = graph.inputs();
  std::vector<Port> outputs = graph.outputs();
  constexpr size_t kLongestList = 500;
  std::string symbols;
  std::vector<uint8_t> found(sizes.size());
  for (std::vector<Port>* ports : {&inputs, &outputs}) {
    for (Port& port : *ports) {
      for (Dim& dim : port.declared.shape) {
        if (symbol_name(dim).empty()) continue;
        const std::string entry = format(" \"{}\"", symbol_name(dim));
        if (symbols.size() < kLongestList && !symbols.contains(entry)) symbols += entry;
        for (size_t i = 0; i < sizes.size(); ++i) {
          if (!is_symbol(dim) || symbol_name(dim) != sizes[i].first) continue;
          dim = sizes[i].second;
          found[i] = 1;
        }
      }
    }
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto& [name, size] = sizes[i];
    if (size < 0) fail(ErrorCode::kInvalidInput, "dims: \"{}\" is {}: expected a size of 0 or more", name, size);
    if (found[i] != 0) continue;
    fail(ErrorCode::kInvalidInput, "dims: the model has no dimension \"{}\"; it has{}", name,
         symbols.empty() ? " none" : symbols.c_str());
  }
  graph.set_inputs(std::move(inputs));
  graph.set_outputs(std::move(outputs));
}

// What inference proved overrides what the file said, whose symbols stay where nothing was proven.
void refine_outputs(Graph& graph) {
  std::vector<Port> outputs = graph.outputs();
  for (Port& port : outputs) {
    const ValueType& proven = graph.value(port.value).type;
    ValueType& declared = port.declared;
    if (declared.kind == ValueKind::kNone) declared.kind = proven.kind;
    if (declared.kind != ValueKind::kTensor || proven.kind != ValueKind::kTensor) continue;
    if (proven.dtype != DType::kUnknown) declared.dtype = proven.dtype;
    if (!proven.shape.has_rank()) continue;
    if (!declared.shape.has_rank() || declared.shape.rank() != proven.shape.rank()) {
      declared.shape = Shape::filled(proven.shape.rank(), kUnknownDim);
    }
    for (size_t axis = 0; axis < proven.shape.rank(); ++axis) {
      if (is_known(proven.shape[axis])) declared.shape[axis] = proven.shape[axis];
    }
  }
  graph.set_outputs(std::move(outputs));
}

}  // namespace

Session::Session(Model model, const LoadOptions& options)
    : device_(options.device),
      portable_(std::move(model)),
      input_names_(index_names(portable_.graph.inputs())),
      output_names_(index_names(portable_.graph.outputs())),
      parameter_count_(weft::parameter_count(portable_.graph) + weights_in_blocks(portable_.graph)),
      threads_(options.threads),
      seed_(options.seed),
      optimize_(options.optimize),
      state_{Random(options.seed)} {
  Graph& graph = portable_.graph;
  require_supported(graph);
  fix_dimensions(graph, options.dims);
  for (const std::string& name : options.keep) keep_value(name);
  if (has_calls(graph)) {
    sink_constants(graph);
    // This also refuses a malformed call.
    infer_types(graph);
    with_calls_ = std::make_unique<Model>(portable_);
    inline_calls(graph);
  }
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (graph.has_value(id)) original_names_.push_back(graph.value(id).name);
  }

  const ThreadLimit limit(threads_);
  sink_constants(graph);
  infer_types(graph);
  if (options.optimize) simplify(graph);
  refine_outputs(graph);
  if (options.deferred) {
    graph_ = graph;
  } else {
    compile();
  }
}

void Session::compile() {
  graph_ = portable_.graph;
  if (optimize_ && device_) device_->specialize(graph_);
  if (optimize_ && !device_) specialize(graph_);
  program_ = std::make_unique<Program>(graph_, device_.get());
  if (device_) {
    settle_constants(graph_);
    settle_constants(portable_.graph);
    if (with_calls_) settle_constants(with_calls_->graph);
  }
  ports_by_value_.resize(graph_.value_limit());
  for (const std::vector<Port>* ports : {&graph_.inputs(), &graph_.outputs()}) {
    for (const Port& port : *ports) {
      if (ports_by_value_[port.value] == nullptr) ports_by_value_[port.value] = &port;
    }
  }
}

void Session::prepare() {
  if (is_prepared()) return;
  const ThreadLimit limit(threads_);
  // A copy, so that nothing stays behind if the weights do not fit.
  Graph graph = portable_.graph;
  detach_constants(graph);
  if (optimize_) simplify(graph);
  portable_.graph = std::move(graph);
  compile();
}

Session::~Session() { drain_pool(); }

void Session::keep_value(const std::string& name) {
  Graph& graph = portable_.graph;
  const Port* output = find_port(graph.outputs(), output_names_, name);
  const ValueId id = output != nullptr ? output->value : graph.find_value(name);
  if (id == kNoId) fail(ErrorCode::kInvalidInput, "keep: the model has no value \"{}\"", name);
  if (!input_names_.contains(name)) graph.set_kept(id);
}

Port Session::find_inner(const std::string& name, const char* role, const std::vector<Port>& choices) const {
  ValueId id = graph_.find_value(name);
  if (id != kNoId && !graph_.value(id).constant && graph_.value(id).producer == kNoId) id = kNoId;
  if (id == kNoId && name.size() > 1 && name[0] == kIdPrefix) {
    id = static_cast<ValueId>(std::strtoll(name.c_str() + 1, nullptr, 10));
    if (!graph_.has_value(id) || name != format("#{}", id)) id = kNoId;
  }
  if (id != kNoId) return {.value = id, .name = name, .declared = graph_.value(id).type};
  if (!name.empty() && std::find(original_names_.begin(), original_names_.end(), name) != original_names_.end()) {
    fail(ErrorCode::kInvalidInput, "optimisation removed the value \"{}\": load the model with keep: [\"{}\"]", name,
         name);
  }
  fail(ErrorCode::kInvalidInput, "the model has no {} \"{}\": its {}s are {}", role, name, role, list_names(choices));
}

Port Session::find_feed(const std::string& name) const {
  if (const Port* input = find_port(graph_.inputs(), input_names_, name)) return *input;
  const Port* output = find_port(graph_.outputs(), output_names_, name);
  Port port = output != nullptr ? *output : find_inner(name, "input", graph_.inputs());
  const GraphValue& value = graph_.value(port.value);
  port.declared = value.type;
  const bool by_id = output == nullptr && value.name != name;
  if (!value.kept && (value.constant || (!value.feedable && !by_id))) {
    fail(ErrorCode::kInvalidInput,
         "the value \"{}\" was prepared or merged at load: to feed it, load the model with keep: [\"{}\"]", name, name);
  }
  return port;
}

Port Session::find_output(const std::string& name) const {
  if (const Port* output = find_port(graph_.outputs(), output_names_, name)) return *output;
  if (const Port* input = find_port(graph_.inputs(), input_names_, name)) return *input;
  return find_inner(name, "output", graph_.outputs());
}

std::string Session::feed_name(ValueId id) const {
  const GraphValue& value = graph_.value(id);
  const bool by_name = value.feedable || value.kept;
  const Port* port = ports_by_value_[id];
  if (port != nullptr && (by_name || port == find_port(graph_.inputs(), input_names_, port->name))) return port->name;
  return by_name && !value.name.empty() ? value.name : format("#{}", id);
}

std::unique_ptr<Execution> Session::take_execution() {
  return spare_ ? std::move(spare_) : std::make_unique<Execution>();
}

void Session::recycle(std::unique_ptr<Execution> execution) {
  execution->clear();
  spare_ = std::move(execution);
}

void detach_constants(Graph& graph) {
  // The originals are held until the end so that no new constant takes the address of one.
  std::vector<std::shared_ptr<Constant>> originals;
  std::unordered_map<const Constant*, std::shared_ptr<Constant>> copies;
  edit_each_graph(graph, [&](Graph& current) {
    for (ValueId id = 0; id < current.value_limit(); ++id) {
      if (!current.has_value(id) || !current.value(id).constant) continue;
      originals.push_back(current.value(id).constant);
      std::shared_ptr<Constant>& copy = copies[originals.back().get()];
      // Panels depend on nothing, and unpacking them would only lead to a second set.
      const Constant& original = *originals.back();
      if (!copy)
        copy =
            std::make_shared<Constant>(GgmlWeights::of(original) != nullptr ? original : Constant(original.tensor()));
      current.set_constant(id, copy);
    }
  });
}

}  // namespace weft
