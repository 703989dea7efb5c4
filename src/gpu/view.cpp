#include "gpu/view.h"

#include <algorithm>

#include "ops/movement/int_list.h"

namespace weft::gpu {
namespace {

struct HeldView final : DeviceData {
  HeldView(View view, DType dtype) : view(std::move(view)), dtype(dtype) {}

  Value shortened(size_t axis, size_t length) const override {
    return value_of(view.sliced(axis, 0, static_cast<Dim>(length)), dtype);
  }

  void make_kv_cache() const override {
    Allocation& memory = *view.memory;
    if (memory.cache_shape.rank() > 0) return;
    // With no row to spare, the first that is added moves it.
    memory.cache_shape = view.shape;
    memory.cache_shape[view.rank() - 2] = 0;
  }

  View view;
  DType dtype;
};

}  // namespace

bool View::is_dense() const {
  Dim count = 1;
  for (size_t axis = rank(); axis-- > 0; count *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != count) return false;
  }
  return true;
}

View View::permuted(const Shape& order) const {
  View view = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    view.shape[axis] = shape.dim(order[axis]);
    view.strides[axis] = strides.dim(order[axis]);
  }
  return view;
}

View View::with_axis_moved(size_t from, size_t to) const {
  Shape order = first_axes(rank());
  order.erase(from);
  order.insert(to, static_cast<Dim>(from));
  return permuted(order);
}

View View::sliced(size_t axis, Dim start, Dim length) const {
  View view = *this;
  view.offset += start * strides[axis];
  view.shape[axis] = length;
  return view;
}

View View::expanded(const Shape& target) const {
  View view = *this;
  view.shape = target;
  view.strides = Shape::filled(target.rank(), 0);
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1) view.strides[target.rank() - rank() + axis] = strides[axis];
  }
  return view;
}

// From the last axis on, each of the target's takes its elements from a run of evenly spaced ones.
View View::reshaped(const Shape& target) const {
  View view = *this;
  view.shape = view.strides = target;
  size_t next = rank();
  Dim run = 1, stride = 1;
  for (size_t axis = target.rank(); axis-- > 0;) {
    while (run % target[axis] != 0) {
      if (shape[--next] == 1) continue;
      if (run > 1 && strides[next] != stride * run) return {};
      if (run == 1) stride = strides[next];
      run *= shape[next];
    }
    view.strides[axis] = stride;
    stride *= target[axis];
    run /= target[axis];
  }
  return view;
}

const View* view_of(const Value& value) {
  const DeviceData* data = value.device_data();
  return data != nullptr ? &static_cast<const HeldView*>(data)->view : nullptr;
}

Value value_of(const View& view, DType dtype) {
  return Value::on_device(dtype, view.shape, std::make_shared<HeldView>(view, dtype));
}

}  // namespace weft::gpu
