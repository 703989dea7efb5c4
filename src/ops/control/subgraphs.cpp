#include "ops/control/subgraphs.h"

#include <algorithm>

#include "kernels/movement/copy.h"
#include "ops/control/join_types.h"
#include "ops/movement/strided.h"

namespace weft {
namespace {

Shape stacked_shape(Shape row, Dim count, int64_t axis) {
  if (row.has_rank()) row.insert(resolve_axis(axis, row.rank() + 1), count);
  return row;
}

[[noreturn]] void reject_untyped(const Port& output) {
  reject("the body never ran, and does not declare the type of its output \"{}\"", output.name);
}

}  // namespace

const Graph& checked_subgraph(const OpContext& ctx, const char* name, size_t inputs, size_t outputs) {
  const Graph& subgraph = ctx.attr(name).as_graph();
  if (subgraph.inputs().size() != inputs || subgraph.outputs().size() < outputs) {
    fail(ErrorCode::kInvalidModel, "{} has {} inputs and {} outputs: expected {} and {}", name,
         subgraph.inputs().size(), subgraph.outputs().size(), inputs, outputs);
  }
  return subgraph;
}

const ValueType& proven_output(const Graph& subgraph, size_t index) {
  return subgraph.value(subgraph.outputs()[index].value).type;
}

DType expected_dtype(const Graph& subgraph, size_t index) {
  const Port& port = subgraph.outputs()[index];
  const DType proven = proven_output(subgraph, index).dtype;
  if (proven == DType::kUnknown && port.declared.dtype == DType::kUnknown) reject_untyped(port);
  return proven != DType::kUnknown ? proven : port.declared.dtype;
}

ValueType absent_row_type(const Graph& body, size_t index) {
  const Port& port = body.outputs()[index];
  if (port.fallback) return ValueType::tensor(port.fallback->dtype(), port.fallback->shape().slice(1));
  const ValueType& proven = proven_output(body, index);
  Shape shape = port.declared.shape.has_rank() ? port.declared.shape : Shape(proven.shape.dims());
  for (size_t i = 0; i < shape.rank(); ++i) {
    if (shape[i] < 0) shape[i] = proven.shape.rank() == shape.rank() ? std::max<Dim>(proven.shape[i], 0) : 0;
  }
  return ValueType::tensor(port.declared.dtype != DType::kUnknown ? port.declared.dtype : proven.dtype, shape);
}

ValueType carried_type(const ValueType& initial, const Graph& body, size_t index) {
  return join_types(initial, proven_output(body, index));
}

int64_t scalar_of(const Value& value, TypeSet allowed, const char* what) {
  if (value.kind() != ValueKind::kTensor || value.tensor().count() != 1 || !is_in(value.tensor().dtype(), allowed)) {
    reject("{} is {}: expected one {}", what, value.type(), is_in(DType::kBool, allowed) ? "bool" : "integer");
  }
  return value.tensor().int_at(0);
}

ValueType ScanOutput::infer(const Graph& body, size_t index, Dim count, int64_t axis, bool has_row) {
  const ValueType& row = proven_output(body, index);
  ValueType type = ValueType::tensor(row.dtype, row.shape);
  if (count <= 0 && !has_row) {
    const ValueType absent = absent_row_type(body, index);
    type = count == 0 ? absent : join_types(type, absent);
  }
  return ValueType::tensor(type.dtype, stacked_shape(type.shape, count, axis));
}

void ScanOutput::append(const Tensor& row, Dim expected) {
  if (count_ > 0) require_alike(select_axis(rows_, 0, 0), row, true);
  if (count_ == 0 || count_ == rows_.shape()[0]) {
    // Doubling keeps the copying linear, but must not be what passes the limit on a tensor's size.
    const Dim most = kMaxTensorBytes / std::max<Dim>(static_cast<Dim>(row.bytes()), 1);
    const Dim capacity = std::max({count_ + 1, std::min(2 * count_, most), expected});
    Tensor grown(row.dtype(), stacked_shape(row.shape(), capacity, 0));
    if (count_ > 0) copy_unless_shared(rows_, grown);
    rows_ = std::move(grown);
  }
  kernels::copy_rows(row.data(), 0, rows_.data() + static_cast<size_t>(count_++) * row.bytes(), 0, 1, row.bytes());
  if (row.dtype() == DType::kString) texts_.emplace_back(row);
}

void ScanOutput::take_type_of(const Tensor& row) { rows_ = Tensor(row.dtype(), stacked_shape(row.shape(), 0, 0)); }

Tensor ScanOutput::finish(const Graph& body, size_t index, int64_t axis, bool reversed) const {
  if (count_ == 0 && rows_) return {rows_.dtype(), stacked_shape(rows_.shape().slice(1), 0, axis)};
  if (count_ == 0) {
    const ValueType row = absent_row_type(body, index);
    if (row.dtype == DType::kUnknown) reject_untyped(body.outputs()[index]);
    return {row.dtype, stacked_shape(row.shape, 0, axis)};
  }
  Shape shape = rows_.shape();
  shape[0] = count_;
  Shape strides = shape.strides();
  const auto first = static_cast<size_t>(reversed ? (count_ - 1) * strides[0] : 0);
  if (reversed) strides[0] = -strides[0];
  Tensor stacked =
      move_axis(read_box(rows_, first, shape.dims(), strides.dims(), shape), 0, resolve_axis(axis, shape.rank()));
  stacked.own_strings();
  return stacked;
}

}  // namespace weft
