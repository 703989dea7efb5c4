#include "passes/simplify/fold_budget.h"

#include <algorithm>
#include <cmath>

#include "graph/algorithms.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// A result larger than this is folded only if it is at most kMaxGrowth times the size of the constants that it
// replaces, which is what widening int8 to float32 takes. A broadcast is left for run time, and so is the transposed
// copy of a weight that has other uses.
constexpr double kSmallBytes = 1 << 20;
constexpr double kMaxGrowth = 4;
// All folds together may add this much, and what kMaxGrowth allows for the weights that the model came with.
constexpr double kSpareBytes = 64 << 20;

// Work is counted in multiply-adds.
constexpr double kWorkPerElement = 16;
constexpr double kSpareWork = 0x1p32;
constexpr double kWorkPerParameter = 1024;
// Shape arithmetic goes on when the budget is spent.
constexpr double kFreeWork = 4096;

// An upper bound, more or less. `product` is that of the inputs' counts.
double work_of(const Node& node, double read, double product, double written) {
  const double moving = kWorkPerElement * (read + written);
  switch (require_op(node.op).work) {
    case Work::kPerElement: return moving;
    case Work::kLookup: return kWorkPerElement * written;
    // Each size of a matrix product is in two of its three tensors.
    case Work::kMatrixProduct:
    case Work::kContraction: return moving + std::sqrt(product * written);
    default: return moving + read * written;
  }
}

// The kinds of value that lie outside float16's normal range.
struct Extremes {
  bool infinity = false, zero = false, subnormal = false;

  void add(const Tensor& tensor) {
    for (size_t i = 0; tensor.dtype() != DType::kString && i < tensor.count(); ++i) {
      const double magnitude = std::abs(tensor.real_at(i));
      infinity |= std::isinf(magnitude);
      zero |= magnitude == 0;
      subnormal |= tensor.dtype() == DType::kFloat16 && magnitude > 0 && magnitude < 0x1p-14;
    }
  }
};

// Such a node is left for widen_half_regions, which computes it in float32. Large results are weights, of which some
// always underflow, to no harm.
bool leaves_float16_range(const Node& node, std::span<const Value> inputs, std::span<const Value> results) {
  const auto is_infinite = [](uint16_t bits) { return (bits & 0x7fff) == 0x7c00; };
  Extremes made;
  for (const Value& result : results) {
    if (result.type().dtype != DType::kFloat16 || node.op == "ConstantOfShape") continue;
    if (result.tensor().count() <= kSmallCount) made.add(result.tensor());
    made.infinity |= std::ranges::any_of(result.tensor().span<uint16_t>(), is_infinite);
  }
  if (!made.infinity && !made.zero && !made.subnormal) return false;
  Extremes given;
  for (const Value& input : inputs) {
    if (input) given.add(input.tensor());
  }
  return (made.infinity && !given.infinity) || (made.zero && !given.zero) || (made.subnormal && !given.subnormal);
}

}  // namespace

FoldBudget::FoldBudget(const Graph& graph) {
  const auto parameters = static_cast<double>(parameter_count(graph));
  bytes_ = kSpareBytes + (kMaxGrowth - 1) * parameters;
  work_ = kSpareWork + kWorkPerParameter * parameters;
}

std::vector<Value> FoldBudget::evaluate(const Graph& graph, NodeId id, Growth growth) {
  const Node& node = graph.node(id);
  std::vector<Value> inputs(node.inputs.size());
  double read = 0;
  double product = 1;
  double freed = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor* tensor = graph.constant(node.inputs[i]);
    if (tensor == nullptr) continue;
    inputs[i] = *tensor;
    read += static_cast<double>(tensor->count());
    product *= static_cast<double>(tensor->count());
    if (only_consumer(graph, node.inputs[i]) == id) freed += static_cast<double>(tensor->bytes());
  }
  if (has_trait(node, kView)) return try_evaluate(node, inputs);

  double written = 0;
  double bytes = 0;
  for (const ValueId output : node.outputs) {
    if (output == kNoId) continue;
    const ValueType& type = graph.value(output).type;
    // Where the type does not tell the size, only the input bounds it, and nothing bounds a string's.
    if (type.dtype == DType::kString || (!type.shape.is_static() && read > kSmallBytes)) return {};
    double count = 1;
    for (const Dim dim : type.shape) count *= static_cast<double>(dim);
    written += type.shape.is_static() ? count : read;
    bytes += type.shape.is_static() ? count * static_cast<double>(width_of(type.dtype)) : 0;
  }
  const auto fits = [&] {
    return growth == Growth::kAny || (bytes <= std::max(kSmallBytes, kMaxGrowth * freed) && bytes - freed <= bytes_);
  };
  const double work = work_of(node, read, product, written);
  if (!fits() || !(work <= std::max(work_, kFreeWork))) return {};
  work_ -= work;

  const std::vector<Value> operands = inputs;
  std::vector<Value> results = try_evaluate(node, inputs);
  bytes = 0;
  for (const Value& result : results) {
    if (result.kind() == ValueKind::kTensor) bytes += static_cast<double>(result.tensor().bytes());
  }
  if (results.empty() || !fits() || leaves_float16_range(node, operands, results)) return {};
  bytes_ -= bytes - freed;
  return results;
}

}  // namespace weft
