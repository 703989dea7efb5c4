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

// Parts of the names of operators in which an element of the result may depend on most of the input.
constexpr const char* kDense[] = {"Conv", "Pool", "Attention", "RNN", "GRU", "LSTM", "FT",   "Det",     "LRN",
                                  "Roi",  "Tree", "NonMax",    "SVM", "Tf",  "Col2", "Bits", "LinearC", "LinearR"};

// An upper bound, more or less. `product` is that of the inputs' counts.
double work_of(const Node& node, double read, double product, double written) {
  if (is_one_of(node.op, "Gather/GatherND/Slice/Shape/Size")) read = 0;
  const double moving = kWorkPerElement * (read + written);
  if (std::any_of(std::begin(kDense), std::end(kDense), [&](const char* part) { return node.op.contains(part); })) {
    return moving + read * written;
  }
  // Each size of a matrix product is in two of its three tensors.
  const bool multiplies = node.op.contains("MatMul") || node.op.contains("Gemm") || node.op == "Einsum";
  return moving + (multiplies ? std::sqrt(product * written) : 0);
}

bool has_infinity(const Value& value) {
  if (value.kind() != ValueKind::kTensor || !value.tensor() || !is_in(value.tensor().dtype(), kFloatTypes))
    return false;
  const Tensor& tensor = value.tensor();
  if (tensor.dtype() == DType::kFloat16) {
    return std::ranges::any_of(tensor.span<uint16_t>(), [](uint16_t bits) { return (bits & 0x7fff) == 0x7c00; });
  }
  for (size_t i = 0; i < tensor.count(); ++i) {
    if (std::isinf(tensor.real_at(i))) return true;
  }
  return false;
}

// Such a node is left for widen_half_regions, which computes it in float32.
bool overflows_float16(const Graph& graph, const Node& node, std::span<const Value> results) {
  const auto is_infinite_half = [](const Value& result) {
    return result.kind() == ValueKind::kTensor && result.tensor() && result.tensor().dtype() == DType::kFloat16 &&
           has_infinity(result);
  };
  const auto is_infinite = [&](ValueId input) { return graph.constant(input) && has_infinity(*graph.constant(input)); };
  return node.op != "ConstantOfShape" && std::ranges::any_of(results, is_infinite_half) &&
         std::ranges::none_of(node.inputs, is_infinite);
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

  std::vector<Value> results = try_evaluate(node, inputs);
  bytes = 0;
  for (const Value& result : results) {
    if (result.kind() == ValueKind::kTensor) bytes += static_cast<double>(result.tensor().bytes());
  }
  if (results.empty() || !fits() || overflows_float16(graph, node, results)) return {};
  bytes_ -= bytes - freed;
  return results;
}

}  // namespace weft
