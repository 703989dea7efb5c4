#include "passes/adapters/adapters.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "graph/algorithms.h"
#include "ops/invoke.h"
#include "ops/linear/layers.h"
#include "ops/movement/strided.h"
#include "ops/traits.h"
#include "passes/adapters/modules.h"
#include "passes/passes.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// Returns each once, though several subgraphs may have it.
std::vector<LinearModule> prepare_modules(Graph& root) {
  require_supported(root);
  sink_constants(root);
  infer_types(root);
  std::vector<LinearModule> modules;
  edit_each_graph(root, [&](Graph& graph) {
    stop_quantizing_activations(graph);
    for (const NodeId id : graph.node_ids()) {
      for (LinearModule& module : linear_modules_at(graph, graph.node(id))) {
        if (!std::ranges::contains(modules, module.name, &LinearModule::name)) modules.push_back(std::move(module));
      }
    }
  });
  if (modules.empty()) fail(ErrorCode::kInvalidInput, "the model has no linear layer that an adapter could change");
  return modules;
}

// A checkpoint of a model that also sees images has its decoder under one more name.
std::string without_wrapper(std::string module) {
  constexpr std::string_view kWrapper = "language_model.";
  if (const size_t at = module.find(kWrapper); at != std::string::npos) module.erase(at, kWrapper.size());
  return module;
}

template <class... Args>
[[noreturn]] void refuse_adapter(const char* pattern, const Args&... args) {
  fail(ErrorCode::kInvalidInput, "the adapter is for another model: {}", format(pattern, args...));
}

// For each of the node's outputs, its place among PyTorch's.
Tensor pytorch_order(const LinearModule& module) {
  const Dim head = module.outputs / module.interleaved_heads;
  std::vector<int64_t> order;
  for (Dim i = 0; i < module.outputs; ++i) order.push_back(i - i % head + i % 2 * (head / 2) + i % head / 2);
  return Tensor::from_ints(order);
}

class Applier {
 public:
  Applier(const Adapter& adapter, std::span<const LinearModule> modules, bool merges)
      : scale_(Tensor::scalar(DType::kFloat32, adapter.scale())), merges_(merges) {
    for (const LowRankUpdate& update : adapter.updates) {
      const bool is_exact = std::ranges::contains(modules, update.module, &LinearModule::name);
      const auto module =
          std::ranges::find(modules, is_exact ? update.module : without_wrapper(update.module), &LinearModule::name);
      if (module == modules.end()) {
        refuse_adapter("it changes \"{}\", but this one's layers have names such as \"{}\"", update.module,
                       modules[0].name);
      }
      const Shape changed = {update.up.shape()[0], update.down.shape()[1]}, own = {module->outputs, module->inputs};
      if (changed != own) refuse_adapter("it has \"{}\" as {}, but here that is {}", update.module, changed, own);
      entries_[module->name] = {&update, std::make_shared<Constant>(update.down),
                                std::make_shared<Constant>(update.up)};
    }
    for (const LinearModule& module : modules) {
      const auto is_named = [&](const std::string& target) { return is_targeted(module.name, target); };
      if (entries_.contains(module.name) || std::ranges::none_of(adapter.targets, is_named)) continue;
      refuse_adapter("its target_modules name \"{}\", but it has nothing for that", module.name);
    }
  }

  void visit(Graph& graph) {
    for (const NodeId id : graph.node_ids()) {
      for (const LinearModule& module : linear_modules_at(graph, graph.node(id))) {
        const auto entry = entries_.find(module.name);
        if (entry == entries_.end() || (merges_ && !module.is_part() && merge(graph, id, module, entry->second)))
          continue;
        add_beside(graph, id, module, entry->second);
      }
    }
  }

 private:
  struct Entry {
    const LowRankUpdate* update;
    std::shared_ptr<Constant> down, up, merged;
  };

  bool merge(Graph& graph, NodeId id, const LinearModule& module, Entry& entry) const {
    const Node& node = graph.node(id);
    const ValueId weight = node.inputs[1];
    const Constant* matrix = graph.value(weight).constant.get();
    if (matrix == nullptr || !is_in(matrix->dtype(), kFloatTypes) || only_consumer(graph, weight) != id) return false;
    if (!entry.merged) {
      Tensor up = evaluate("Mul", {entry.update->up, scale_});
      if (module.interleaved_heads > 0) up = evaluate("Gather", {up, pytorch_order(module)});
      Tensor change = evaluate("MatMul", {up, entry.update->down});
      if (!module.has_row_per_output) change = permute(change, {1, 0});
      const Tensor sum = evaluate("Add", {convert_fast(matrix->tensor(), DType::kFloat32), change});
      // bfloat16 would round much of the change away.
      entry.merged = std::make_shared<Constant>(is_layer(node) ? sum : convert_fast(sum, matrix->dtype()));
    }
    graph.set_constant(weight, entry.merged);
    return true;
  }

  void add_beside(Graph& graph, NodeId id, const LinearModule& module, const Entry& entry) const {
    Node product = graph.node(id);
    const ValueId x = product.inputs[0], result = product.output();
    const DType dtype = type_of(graph, result).dtype;
    const ValueId base = product.outputs[0] = graph.add_value({}, type_of(graph, result));
    graph.replace_node(id, std::move(product));

    const auto matrix = [&](const std::shared_ptr<Constant>& constant, const std::string& name) {
      const ValueId known = graph.find_value(name);
      return known != kNoId && graph.value(known).constant == constant ? known : graph.add_constant(constant, name);
    };
    const auto cast = [&](ValueId value, DType to) {
      return dtype == DType::kFloat32
                 ? value
                 : graph.emit("Cast", {value}, Attributes().set_int("to", static_cast<int64_t>(to)));
    };
    const auto multiply = [&](ValueId rows, ValueId weights, const char* part) {
      return graph.emit("MatMul", {rows, graph.emit("Transpose", {weights})}, {},
                        format("{}.lora_{}", module.name, part));
    };
    const ValueId down = matrix(entry.down, entry.update->down_name());
    ValueId up = matrix(entry.up, entry.update->up_name());
    if (module.interleaved_heads > 0) up = graph.emit("Gather", {up, graph.add_constant(pytorch_order(module))});
    if (module.is_part()) {
      const int64_t pads[] = {module.outputs_before, 0, module.outputs_after, 0};
      up = graph.emit("Pad", {up, add_ints(graph, pads)});
    }
    const ValueId narrow =
        graph.emit("Mul", {multiply(cast(x, DType::kFloat32), down, "A"), graph.add_constant(scale_)});
    graph.add_node({.op = "Add", .inputs = {base, cast(multiply(narrow, up, "B"), dtype)}, .outputs = {result}});
  }

  Tensor scale_;
  bool merges_;
  std::map<std::string, Entry> entries_;
};

}  // namespace

Adapter start_adapter(const Graph& graph, int64_t rank, double alpha, std::span<const std::string> targets,
                      Random& random) {
  Graph copy = graph;
  const std::vector<LinearModule> modules = prepare_modules(copy);
  for (const std::string& target : targets) {
    if (std::ranges::any_of(modules, [&](const LinearModule& module) { return is_targeted(module.name, target); }))
      continue;
    fail(ErrorCode::kInvalidInput, "targets has \"{}\", but no linear layer's name ends so: the first is \"{}\"",
         target, modules[0].name);
  }
  Adapter adapter = {.rank = rank, .alpha = alpha};
  for (const LinearModule& module : modules) {
    const auto is_named = [&](const std::string& target) { return is_targeted(module.name, target); };
    if (targets.empty() ? is_named("lm_head") : std::ranges::none_of(targets, is_named)) continue;
    Tensor down(DType::kFloat32, {rank, module.inputs});
    const double bound = 1 / std::sqrt(module.inputs);
    for (float& element : down.span<float>()) element = static_cast<float>((2 * random.uniform() - 1) * bound);
    adapter.updates.push_back({module.name, down, Tensor::zeros(DType::kFloat32, {module.outputs, rank})});
  }
  return adapter;
}

void apply_adapter(Graph& graph, const Adapter& adapter, bool merges) {
  Applier applier(adapter, prepare_modules(graph), merges);
  edit_each_graph(graph, [&](Graph& current) { applier.visit(current); });
  infer_types(graph);
}

}  // namespace weft
