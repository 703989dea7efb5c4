#include "passes/analysis/contents.h"

#include <algorithm>

#include "core/convert.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// Enough for the pads of a tensor of any rank.
constexpr Dim kMaxElements = 2 * kMaxRank;

bool is_short_list(const ValueType& type) {
  return type.kind == ValueKind::kTensor && !type.optional && is_in(type.dtype, kIndexTypes | types(DType::kBool)) &&
         type.shape.is_static() &&
         std::all_of(type.shape.begin(), type.shape.end(), [](Dim dim) { return dim <= kMaxElements; }) &&
         type.shape.product() <= kMaxElements;
}

bool all_known(const Tensor& dims) { return std::all_of(dims.data<Dim>(), dims.data<Dim>() + dims.count(), is_known); }

bool is_size(Dim dim) { return dim >= 0 || is_symbol(dim); }

Dim equal(Dim a, Dim b) {
  if (dims_equal(a, b)) return 1;
  const bool known = a != kUnknownDim && b != kUnknownDim;
  return dims_conflict(a, b) || (known && is_size(a) != is_size(b)) ? 0 : kUnknownDim;
}

// `op` is Add, Sub, Mul or Div.
Dim arithmetic(std::string_view op, Dim a, Dim b) {
  const Dim identity = op == "Add" || op == "Sub" ? 0 : 1;
  const bool grows = op == "Add" || op == "Mul";
  if (b == identity) return a;
  if (a == identity && grows) return b;
  if (op == "Sub" && dims_equal(a, b)) return 0;
  if (!is_known(a) || !is_known(b)) return grows && is_size(a) && is_size(b) ? fresh_symbol() : kUnknownDim;
  // Within these bounds nothing overflows or looks like a symbol.
  constexpr Dim kBound = Dim{1} << 30;
  if (a < -kBound || a > kBound || b < -kBound || b > kBound) return kUnknownDim;
  if (op == "Div") return b == 0 ? kUnknownDim : a / b;
  return op == "Add" ? a + b : op == "Sub" ? a - b : a * b;
}

Tensor shape_of(const Shape& shape, const Attributes& attributes) {
  if (!shape.has_rank()) return {};
  const auto rank = static_cast<int64_t>(shape.rank());
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t axis = attributes.get_int(name, fallback);
    return static_cast<size_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const size_t first = bound("start", 0);
  return Tensor::from_ints(shape.slice(first, std::max(first, bound("end", rank))).dims());
}

}  // namespace

const Tensor* Contents::find(ValueId id) const {
  return static_cast<size_t>(id) < known_.size() && !graph_.value(id).constant ? known_[id].get() : nullptr;
}

Tensor Contents::exact(ValueId id) const {
  if (const Tensor* constant = graph_.constant(id)) return *constant;
  const Tensor* dims = find(id);
  return dims != nullptr && all_known(*dims) ? convert(*dims, graph_.value(id).type.dtype) : Tensor();
}

// No tensor unless the value is a short list.
Tensor Contents::elements(ValueId id) const {
  const ValueType& type = type_of(graph_, id);
  if (!is_short_list(type)) return {};
  if (const Tensor* dims = find(id)) return *dims;
  if (const Tensor* constant = graph_.constant(id)) {
    Tensor dims = convert(*constant, DType::kInt64);
    if (all_known(dims)) return dims;
  }
  Tensor dims(DType::kInt64, type.shape);
  std::fill_n(dims.data<Dim>(), dims.count(), kUnknownDim);
  return dims;
}

Tensor Contents::rearrange(const Node& node, const OpDef& op) const {
  if (node.inputs.size() > kMaxElements) return {};
  std::vector<Value> inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] == kNoId) continue;
    Tensor input = op.symbolic_inputs.contains(i) ? elements(node.inputs[i]) : exact(node.inputs[i]);
    if (!input) return {};
    inputs[i] = std::move(input);
  }
  const std::vector<Value> outputs = try_evaluate(node, inputs);
  return outputs.empty() ? Tensor() : outputs[0].tensor();
}

Tensor Contents::combine(const Node& node) const {
  const Tensor a = elements(node.input(0));
  const Tensor b = elements(node.input(1));
  Tensor result(DType::kInt64, type_of(graph_, node.output()).shape);
  const auto fits = [&](const Tensor& operand) {
    return operand && (operand.count() == 1 || operand.count() == result.count());
  };
  if (!fits(a) || !fits(b)) return {};
  for (size_t i = 0; i < result.count(); ++i) {
    const Dim x = a.data<Dim>()[i % a.count()];
    const Dim y = b.data<Dim>()[i % b.count()];
    result.data<Dim>()[i] = node.op == "Equal" ? equal(x, y) : arithmetic(node.op, x, y);
  }
  return result;
}

Tensor Contents::compute(const Node& node) const {
  const ValueType& input = type_of(graph_, node.input(0));
  if (node.op == "Shape") return shape_of(input.shape, node.attributes);
  if (node.op == "Size" && input.shape.is_static()) {
    return Tensor::from_ints(Shape{input.shape.product()}.dims()).view({});
  }
  if (node.op == "Cast" && type_of(graph_, node.output()).dtype != DType::kBool) return elements(node.input(0));
  if (is_one_of(node.op, {"Add", "Sub", "Mul", "Div", "Equal"})) return combine(node);
  const OpDef& op = require_op(node.op);
  return op.symbolic_inputs.empty() ? Tensor() : rearrange(node, op);
}

void Contents::visit(const Node& node) {
  const ValueId output = node.output();
  const ValueType& type = type_of(graph_, output);
  if (!is_short_list(type) || graph_.value(output).kept) return;
  const Tensor dims = compute(node);
  if (!dims) return;
  bool informative = false;
  for (const Dim dim : dims.span<Dim>()) {
    if (type.dtype == DType::kInt32 && is_known(dim) && dim != static_cast<int32_t>(dim)) return;
    informative |= dim != kUnknownDim;
  }
  if (!informative && dims.count() > 0) return;
  known_.resize(graph_.value_limit());
  known_[output] = std::make_unique<Tensor>(dims);
}

}  // namespace weft
