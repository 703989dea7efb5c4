#include "passes/cpu/layout_move.h"

#include <algorithm>

#include "passes/rewrite/rewrite.h"

namespace weft {

// Transposing a larger constant would hold a weight twice.
constexpr size_t kMostTransposedElements = 1 << 16;

Shape to_last(size_t rank) {
  Shape order = {0};
  for (size_t axis = 2; axis < rank; ++axis) order.push_back(static_cast<Dim>(axis));
  order.push_back(1);
  return order;
}

Shape to_first(size_t rank) {
  Shape order = {0, static_cast<Dim>(rank - 1)};
  for (size_t axis = 1; axis + 1 < rank; ++axis) order.push_back(static_cast<Dim>(axis));
  return order;
}

bool Move::move_input(size_t index) {
  ValueId id = node.input(index);
  const Shape shape = type_of(graph, id).shape;
  if (id == kNoId || (shape.product() == 1 && shape.rank() < rank)) return true;
  if (shape.rank() > rank) return false;
  const bool whole = shape.rank() == rank || !shape.has_rank();
  if (whole && static_cast<size_t>(id) < twins_.size() && twins_[id] != kNoId) {
    node.inputs[index] = twins_[id];
    return true;
  }
  const Attributes order = Attributes().set_ints("perm", to_last(rank).dims());
  const Tensor* constant = graph.constant(id);
  if (constant != nullptr && constant->count() <= kMostTransposedElements) {
    Shape padded = Shape::filled(rank - shape.rank(), 1);
    padded.append(shape.dims());
    node.inputs[index] = graph.add_constant(evaluate("Transpose", {constant->view(padded)}, order));
    return true;
  }
  if (!whole) {
    Shape axes;
    while (axes.rank() + shape.rank() < rank) axes.push_back(static_cast<Dim>(axes.rank()));
    id = emit_typed(graph, "Unsqueeze", {id, add_ints(graph, axes.dims())});
  }
  node.inputs[index] = emit_typed(graph, "Transpose", {id}, order);
  return true;
}

bool Move::move_all_inputs() {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!type_of(graph, node.inputs[i]).shape.has_rank() || !move_input(i)) return false;
  }
  return true;
}

Shape Move::moved_axes(std::span<const int64_t> axes) const {
  const auto limit = static_cast<int64_t>(rank);
  if (axes.size() > rank) return Shape::unknown_rank();
  Shape moved;
  for (const int64_t axis : axes) {
    if (axis < -limit || axis >= limit) return Shape::unknown_rank();
    moved.push_back(to_first(rank).dim(axis));
  }
  return moved;
}

bool Move::move_axis_attribute() {
  const int64_t axis = node.op == "Concat" ? node.attributes.get_int("axis", INT64_MAX) : int_attribute(node, "axis");
  const Shape moved = moved_axes({&axis, 1});
  if (moved.has_rank()) node.attributes.set_int("axis", moved[0]);
  return moved.has_rank();
}

Shape Move::move_axes_input(size_t index, Dim count) {
  const Tensor* given = graph.constant(node.input(index));
  if (given == nullptr && (node.input(index) != kNoId || count < 0 || count > static_cast<Dim>(rank)))
    return Shape::unknown_rank();
  const Shape moved =
      given != nullptr ? moved_axes(given->to_ints()) : to_first(rank).slice(0, static_cast<size_t>(count));
  if (!moved.has_rank()) return moved;
  node.inputs.resize(std::max(node.inputs.size(), index + 1), kNoId);
  node.inputs[index] = add_ints(graph, moved.dims());
  return moved;
}

}  // namespace weft
