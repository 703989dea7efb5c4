#include "passes/narrow/calibration.h"

#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "graph/algorithms.h"
#include "kernels/gemm/gemm.h"
#include "ops/invoke.h"
#include "ops/linear/layers.h"
#include "ops/movement/strided.h"

namespace weft {
namespace {

using Values = std::vector<Value>;
// One for each sample.
using Batch = std::vector<Values>;

// The matrix by which the node multiplies the rows of its input 0, or null.
const Constant* matrix_of(const Graph& graph, const Node& node) {
  const bool is_product =
      is_one_of(node.op, {"MatMul", "Gemm", kLinearOp}) && node.attributes.get_int("transA", 0) == 0;
  const Constant* matrix = is_product ? graph.value(node.inputs[1]).constant.get() : nullptr;
  return matrix != nullptr && matrix->shape().rank() == 2 ? matrix : nullptr;
}

// Only the lower triangle, which is half the work.
void add_moments(const Tensor& input, Tensor& moments) {
  constexpr size_t kBand = 192;
  const size_t n = moments.size(0), count = input.count() / n;
  if (count == 0) return;
  const Tensor x = convert_fast(input, DType::kFloat32).view({static_cast<Dim>(count), static_cast<Dim>(n)});
  const Tensor by_feature = permute(x, {1, 0});
  const Buffer packed = Buffer::of<float>(static_cast<int64_t>(kernels::packed_b_size(count, kBand)));
  for (size_t first = 0; first < n; first += kBand) {
    const size_t width = std::min(kBand, n - first);
    float* sums = moments.data<float>() + first * n + first;
    kernels::pack_b(x.data<float>() + first, n, 1, count, width, packed.data<float>());
    kernels::gemm({n - first,
                   width,
                   count,
                   by_feature.data<float>() + first * count,
                   count,
                   packed.data<float>(),
                   sums,
                   n,
                   {.residual = sums}});
  }
}

Tensor moments_of(const Batch& operands) {
  const Dim size = operands[0][0].shape().dim(-1);
  Tensor moments = Tensor::zeros(DType::kFloat32, {size, size});
  for (const Values& inputs : operands) add_moments(inputs[0].tensor(), moments);
  auto* const sums = moments.data<float>();
  for (size_t i = 0, n = to_size(size); i < n; ++i) {
    if (!std::isfinite(sums[i * n + i]))
      fail(ErrorCode::kInvalidInput, "the calibration data makes its input infinite or NaN");
    for (size_t j = 0; j < i; ++j) sums[j * n + i] = sums[i * n + j];
  }
  return moments;
}

class Walker {
 public:
  explicit Walker(Calibrated& subject) : subject_(subject) {}

  // Takes the graph's inputs and captures, and gives its outputs. It stops early once no weight is waiting.
  Batch walk(const Graph& graph, Batch given, bool wants_outputs) {
    Batch slots(given.size(), Values(graph.value_limit()));
    std::vector<ValueId> arguments;
    for (const Port& port : graph.inputs()) arguments.push_back(port.value);
    arguments.insert(arguments.end(), graph.captures().begin(), graph.captures().end());
    std::vector<size_t> uses_left(graph.value_limit());
    for (ValueId id = 0; id < graph.value_limit(); ++id) {
      if (graph.has_value(id)) uses_left[id] = graph.value(id).consumers.size();
    }
    for (const Port& port : graph.outputs()) uses_left[port.value] += wants_outputs ? 1 : 0;

    const auto store = [&](std::span<const ValueId> ids, Batch values) {
      for (size_t sample = 0; sample < values.size(); ++sample) {
        for (size_t i = 0; i < std::min(ids.size(), values[sample].size()); ++i) {
          if (ids[i] != kNoId && uses_left[ids[i]] > 0) slots[sample][ids[i]] = std::move(values[sample][i]);
        }
      }
    };
    const auto fetch = [&](ValueId id, Batch& into) {
      const Value constant = id != kNoId && graph.value(id).constant ? graph.value(id).constant->tensor() : Value();
      const bool is_last = id != kNoId && --uses_left[id] == 0;
      for (size_t sample = 0; sample < into.size(); ++sample) {
        into[sample].push_back(id == kNoId || constant ? constant : slots[sample][id]);
        if (is_last) slots[sample][id] = {};
      }
    };

    store(arguments, std::move(given));
    for (const NodeId id : topological_order(graph)) {
      const Node& node = graph.node(id);
      Batch operands(slots.size());
      for (size_t i = 0; i < node.inputs.size() + node.captures.size(); ++i) fetch(node.use(i), operands);
      try {
        settle_matrix(graph, node, operands);
        if (!subject_.wants_any()) return {};
        const auto is_read = [&](ValueId output) { return output != kNoId && uses_left[output] > 0; };
        if (std::ranges::any_of(node.outputs, is_read)) store(node.outputs, run(node, std::move(operands)));
      } catch (Error& error) {
        blame_node(error, graph, node);
        throw;
      }
    }
    Batch outputs(slots.size());
    for (const Port& port : graph.outputs()) fetch(wants_outputs ? port.value : kNoId, outputs);
    return outputs;
  }

 private:
  void settle_matrix(const Graph& graph, const Node& node, Batch& operands) {
    const Constant* matrix = matrix_of(graph, node);
    if (matrix == nullptr || !subject_.wants(*matrix)) return;
    // Queries, keys and values share their input.
    if (!moments_ || !measured_.identical(operands[0][0].tensor())) {
      moments_ = {};
      moments_ = moments_of(operands);
      measured_ = operands[0][0].tensor();
    }
    const Tensor settled = subject_.settle(*matrix, moments_);
    for (Values& inputs : operands) inputs[1] = settled;
  }

  Batch run(const Node& node, Batch operands) {
    const OpDef& op = require_op(node.op);
    if (op.start != nullptr) return run_subgraphs(op, node, std::move(operands));
    for (Values& values : operands) {
      check_abort();
      Values results(node.outputs.size());
      invoker_.invoke(op, node.attributes, values, results, nullptr, state_);
      values = std::move(results);
    }
    return operands;
  }

  // The samples that take the same subgraph go through it together.
  Batch run_subgraphs(const OpDef& op, const Node& node, Batch operands) {
    std::vector<std::unique_ptr<ControlFlow>> flows;
    std::vector<const Graph*> bodies;
    Batch values(operands.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      const std::span inputs = std::span(operands[i]).first(node.inputs.size());
      flows.push_back(op.start(op, node.attributes, {inputs.begin(), inputs.end()}, node.outputs.size()));
      bodies.push_back(flows[i]->next(values[i]));
    }
    for (size_t first = 0; first < bodies.size();) {
      const Graph* body = bodies[first];
      if (body == nullptr) {
        ++first;
        continue;
      }
      Batch given;
      for (size_t i = first; i < bodies.size(); ++i) {
        if (bodies[i] != body) continue;
        const std::span captures = std::span(operands[i]).subspan(node.inputs.size(), body->captures().size());
        Values& arguments = given.emplace_back(std::move(values[i]));
        arguments.insert(arguments.end(), captures.begin(), captures.end());
      }
      Batch results = walk(*body, std::move(given), true);
      if (!subject_.wants_any()) return {};
      for (size_t i = first, next = 0; i < bodies.size(); ++i) {
        if (bodies[i] != body) continue;
        values[i] = std::move(results[next++]);
        bodies[i] = flows[i]->next(values[i]);
      }
    }
    return values;
  }

  Calibrated& subject_;
  Invoker invoker_;
  RunState state_ = {Random(0)};
  // The last moments, and the first sample's input to them.
  Tensor moments_, measured_;
};

}  // namespace

void calibrate(const Samples& samples, Calibrated& subject) {
  Walker(subject).walk(samples.graph, samples.feeds, false);
}

}  // namespace weft
