// Operators that move data by tables of positions. The engine makes and checks each table, with the code of the CPU's
// operator, so a shader never meets an index that is out of range.
#include "gpu/rules/indexing.h"

#include <numeric>

#include "gpu/rules/product.h"
#include "kernels/movement/gather.h"
#include "ops/image/resize.h"
#include "ops/invoke.h"
#include "ops/movement/int_list.h"
#include "ops/movement/positions.h"
#include "ops/movement/strided.h"

namespace weft::gpu {
namespace {

// A position that stands for the fill value, and the start of a table that does not exist.
constexpr Dim kNone = -1;

// A table for each of some axes, which one dispatch applies.
class Tables {
 public:
  explicit Tables(const View& x) : x_(x), sizes_(x.shape), starts_(Shape::filled(x.rank(), kNone)) {}

  void add(size_t axis, const Tensor& positions) {
    starts_[axis] = total_;
    total_ += sizes_[axis] = positions.shape().product();
    tables_.push_back(positions.reinterpreted(DType::kUint32).view({sizes_[axis]}));
  }

  View apply(Step& step, float fill = 0) const {
    if (tables_.empty()) return x_;
    const auto table = [&](size_t i) -> const Tensor& { return tables_[i]; };
    const View positions = step.upload(concatenate(tables_.size(), table, {total_}, 0));
    const View y = step.allocate(sizes_);
    step.kernel("gather")
        .axes("sizes", sizes_, 1)
        .axes("x_strides", x_.strides)
        .axes("table_starts", starts_, kNone)
        .count("count", sizes_.product())
        .real("fill", fill)
        .input("x", x_)
        .input("positions", positions, Access::kWords)
        .output("y", y)
        .dispatch_threads(sizes_.product());
    return y;
  }

 private:
  const View& x_;
  Shape sizes_, starts_;
  std::vector<Tensor> tables_;
  Dim total_ = 0;
};

Tensor first_positions(Dim count) {
  Tensor positions(DType::kInt32, {count});
  std::iota(positions.data<int32_t>(), positions.data<int32_t>() + count, 0);
  return positions;
}

void give_reshaped(Step& step, const View& view) { step.give(0, step.reshape(view, step.output_shape())); }

void dispatch_gather(Step& step) {
  const View x = step.view(0);
  const Tensor& indices = step.input(1);
  const size_t axis = resolve_axis(step.attr_int("axis"), x.rank());
  const Tensor positions = row_positions(indices, indices.count(), x.shape, axis, axis + 1);
  if (!x.memory->pieces.empty() && axis == 0 && x.rank() == 2) return look_up_rows(step, {x}, positions);
  give_reshaped(
      step, indices.rank() == 0 ? x.sliced(axis, *positions.data<uint32_t>(), 1) : gather(step, x, axis, positions));
}

void dispatch_gather_elements(Step& step) { gather_elements(step, step.view(0), step.input(1), step.attr_int("axis")); }

void dispatch_gather_nd(Step& step) {
  const Shape& data = step.shape(0);
  const Tensor& indices = step.input(1);
  const size_t first = to_size(step.attr_int("batch_dims")), last = first + indices.size(-1);
  const Shape tuples = {data.product(0, first), indices.shape().product(first, indices.rank() - 1)};
  Tensor positions = row_positions(indices, tuples.count(), data, first, last);
  kernels::spread_positions(positions.data<uint32_t>(), 1, tuples.dims(), Shape{data.product(first, last), 0}.dims());
  give_reshaped(step,
                gather(step, step.reshape(step.view(0), {data.product(0, last), data.product(last)}), 0, positions));
}

// Each row of the result is gathered from the data or from the updates, so of two updates of one row the later wins.
void scatter(Step& step, const Tensor& targets, Dim row_length) {
  const Dim rows = step.shape(0).product() / row_length, updates = targets.shape().product();
  const View both = step.allocate({rows + updates, row_length});
  step.copy(step.view(0), both.sliced(0, 0, rows).reshaped(step.shape(0)));
  step.copy(step.view(2), both.sliced(0, rows, updates).reshaped(step.shape(2)));
  Tensor sources = first_positions(rows);
  auto next = static_cast<int32_t>(rows);
  for (const uint32_t target : targets.span<uint32_t>()) sources.data<int32_t>()[target] = next++;
  give_reshaped(step, gather(step, both, 0, sources));
}

void dispatch_scatter_elements(Step& step) {
  const Shape& data = step.shape(0);
  scatter(step, element_positions(step.input(1), data, resolve_axis(step.attr_int("axis"), data.rank())), 1);
}

void dispatch_scatter_nd(Step& step) {
  const Tensor& indices = step.input(1);
  const size_t axes = indices.size(-1), tuples = indices.shape().count(0, indices.rank() - 1);
  scatter(step, row_positions(indices, tuples, step.shape(0), 0, axes), step.shape(0).product(axes));
}

const char* refuse_reduction(const Graph&, const Node& node) {
  return node.attributes.get_string("reduction", "none") != "none" ? "no shader for its attributes" : nullptr;
}

// Padding the positions of an axis gives its table, in any mode.
void dispatch_pad(Step& step) {
  const View x = step.view(0);
  const IntList pads(step, 1), listed(step, 3);
  const Shape axes = listed.present() ? resolve_axes(listed.to_shape().dims(), x.rank()) : first_axes(x.rank());
  Tables tables(x);
  for (size_t i = 0; i < axes.rank(); ++i) {
    const int64_t ends[] = {pads[i], pads[i + axes.rank()]};
    if (ends[0] == 0 && ends[1] == 0) continue;
    const Tensor positions = first_positions(x.shape.dim(axes[i])), none = Tensor::scalar(DType::kInt32, kNone);
    tables.add(to_size(axes[i]), step.apply("Pad", {positions, Tensor::from_ints(ends), none}, step.attributes()));
  }
  step.give(0, tables.apply(step, step.has_input(2) ? static_cast<float>(step.input(2).real_at(0)) : 0));
}

View resample(Step& step, const View& given, const ResizeAxis& map) {
  const TapTable table = resize_taps(step, map, DType::kFloat32);
  const View x = step.dense(given), positions = step.upload(table.positions()), weights = step.upload(table.weights());
  Shape shape = x.shape;
  shape[map.axis] = map.output;
  const View y = step.allocate(shape);
  step.kernel("resample")
      .count("count", shape.product())
      .count("length", map.input)
      .count("outputs", map.output)
      .count("inner", shape.product(map.axis + 1))
      .count("taps", weights.shape[1])
      .input("x", x)
      .input("positions", positions, Access::kWords)
      .input("weights", weights)
      .output("y", y)
      .dispatch_threads(shape.product(), weights.shape[1]);
  return y;
}

void dispatch_resize(Step& step) {
  View x = step.view(0);
  Tables tables(x);
  for (const ResizeAxis& map : resize_axes(step)) {
    if (step.attr_string("mode") == "nearest") {
      tables.add(map.axis, convert_fast(nearest_positions(step, map), DType::kUint32));
    } else {
      x = resample(step, x, map);
    }
  }
  step.give(0, tables.apply(step));
}

const char* refuse_crop(const Graph&, const Node& node) {
  const bool crops = node.attributes.get_string("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  return crops ? "no shader for its attributes" : nullptr;
}

constexpr Rule indexing(const char* op, void (*dispatch)(Step&), InputSet engine_inputs = {1},
                        const char* (*refuse)(const Graph&, const Node&) = nullptr) {
  return {.op = op,
          .dispatch = dispatch,
          .input_types = kExactTypes,
          .output_types = kExactTypes,
          .engine_inputs = engine_inputs,
          .refuse = refuse};
}

constexpr Rule kRules[] = {
    in_pieces(indexing("Gather", dispatch_gather), 2, 0),
    indexing("GatherElements", dispatch_gather_elements),
    indexing("GatherND", dispatch_gather_nd),
    indexing("ScatterElements", dispatch_scatter_elements, {1}, refuse_reduction),
    indexing("ScatterND", dispatch_scatter_nd, {1}, refuse_reduction),
    indexing("Pad", dispatch_pad, {2}),
    {.op = "Resize", .dispatch = dispatch_resize, .engine_inputs = {1}, .refuse = refuse_crop},
};
const RuleRegistration kRegistered(kRules);

}  // namespace

View gather(Step& step, const View& x, size_t axis, const Tensor& positions) {
  Tables tables(x);
  tables.add(axis, positions);
  return tables.apply(step);
}

void gather_elements(Step& step, const View& x, const Tensor& indices, int64_t axis) {
  const Tensor positions = element_positions(indices, x.shape, resolve_axis(axis, x.rank()));
  give_reshaped(step, gather(step, step.reshape(x, {x.shape.product()}), 0, positions));
}

}  // namespace weft::gpu
