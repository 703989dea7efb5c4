// Operators that move data by strides. Most only make another view.
#include <algorithm>

#include "gpu/rules/cache.h"
#include "ops/movement/int_list.h"
#include "ops/movement/slice.h"

namespace weft::gpu {
namespace {

constexpr TypeSet kInt32 = types(DType::kInt32);

// The value itself, so that a KV cache stays one.
void dispatch_identity(Step& step) { step.set_output(0, step.value(0)); }

void dispatch_reshape(Step& step) { step.give(0, step.reshape(step.view(0), step.output_shape())); }

void dispatch_reshape_image(Step& step) {
  const View x = step.view(0);
  Shape y = step.output_shape();
  if (x.shape[0] == y[0] && x.shape.dim(-1) == y.dim(-1)) return dispatch_reshape(step);
  std::rotate(y.begin() + 1, y.end() - 1, y.end());
  step.give(0, step.reshape(x.with_axis_moved(x.rank() - 1, 1), y).with_axis_moved(1, y.rank() - 1));
}

void dispatch_transpose(Step& step) {
  const View x = step.view(0);
  Shape order(step.attr_ints("perm"));
  for (size_t axis = x.rank(); order.rank() < x.rank();) order.push_back(static_cast<Dim>(--axis));
  step.give(0, x.permuted(order));
}

void dispatch_expand(Step& step) { step.give(0, step.view(0).expanded(step.output_shape())); }

void dispatch_slice(Step& step) {
  View view = step.view(0);
  view.offset += apply_slice(step, view.strides);
  view.shape = step.output_shape();
  step.give(0, view);
}

void dispatch_split(Step& step) {
  const View x = step.view(0);
  const size_t axis = resolve_axis(step.attr_int("axis"), x.rank());
  Dim start = 0;
  for (size_t i = 0; i < step.output_count(); ++i) {
    const Dim length = step.output_shape(i)[axis];
    if (length > 0) step.give(i, x.sliced(axis, start, length));
    start += length;
  }
}

void dispatch_concat(Step& step) {
  const Shape& shape = step.output_shape();
  const size_t axis = resolve_axis(step.attr_int("axis"), shape.rank());
  const bool appends = is_kv_cache(step.value(0)) && axis + 2 == shape.rank();
  for (size_t i = 0; i < step.input_count() && !appends; ++i) {
    if (step.shape(i) == shape) return step.give(0, step.view(i));
  }
  const View y = appends ? extend_cache(step, 0, shape) : step.allocate(shape);
  Dim start = 0;
  for (size_t i = 0; i < step.input_count(); ++i) {
    const Dim length = step.shape(i)[axis];
    if (length > 0 && (i > 0 || !appends)) step.copy(step.view(i), y.sliced(axis, start, length));
    start += length;
  }
  step.give(0, y);
}

void dispatch_tile(Step& step) {
  const View x = step.view(0);
  const IntList repeats(step, 1);
  View tiles = x;
  for (size_t axis = x.rank(); axis-- > 0;) {
    if (repeats[axis] == 1) continue;
    tiles.shape.insert(axis, repeats[axis]);
    tiles.strides.insert(axis, 0);
  }
  step.give(0, step.reshape(tiles, step.output_shape()));
}

// Splits the axes into these, and joins them again in another order.
void regroup(Step& step, const Shape& parts, const Shape& order) {
  step.give(0, step.reshape(step.reshape(step.view(0), parts).permuted(order), step.output_shape()));
}

void dispatch_depth_to_space(Step& step) {
  const Shape& x = step.shape(0);
  const Dim block = step.attr_int("blocksize"), channels = step.output_shape()[1];
  if (step.attr_string("mode") == "DCR")
    return regroup(step, {x[0], block, block, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2});
  regroup(step, {x[0], channels, block, block, x[2], x[3]}, {0, 1, 4, 2, 5, 3});
}

void dispatch_space_to_depth(Step& step) {
  const Shape& y = step.output_shape();
  const Dim block = step.attr_int("blocksize");
  regroup(step, {y[0], step.shape(0)[1], y[2], block, y[3], block}, {0, 3, 5, 1, 2, 4});
}

void dispatch_shuffle(Step& step) {
  const Shape& x = step.shape(0);
  const size_t axis = step.attr_flag("channels_last") ? x.rank() - 1 : 1;
  const Dim groups = step.attr_int("groups");
  regroup(step, {x.product(0, axis), groups, x[axis] / groups, x.product(axis + 1)}, {0, 2, 1, 3});
}

constexpr Rule moving(const char* op, void (*dispatch)(Step&), bool takes_empty_inputs = false) {
  return {.op = op,
          .dispatch = dispatch,
          .input_types = kExactTypes,
          .output_types = kExactTypes,
          .takes_empty_inputs = takes_empty_inputs};
}

constexpr Rule kRules[] = {
    moving("Identity", dispatch_identity),
    // Quantised models compute biases of int32, and give them the shape of their products.
    {.op = "Reshape",
     .dispatch = dispatch_reshape,
     .input_types = kExactTypes | kInt32,
     .output_types = kExactTypes | kInt32},
    moving("Flatten", dispatch_reshape),
    moving("Squeeze", dispatch_reshape),
    moving("Unsqueeze", dispatch_reshape),
    moving("weft.LeadingSizes", dispatch_reshape),
    moving("weft.ReshapeImage", dispatch_reshape_image),
    moving("Transpose", dispatch_transpose),
    moving("Expand", dispatch_expand),
    moving("Slice", dispatch_slice),
    moving("Split", dispatch_split),
    moving("Concat", dispatch_concat, true),
    moving("Tile", dispatch_tile),
    moving("DepthToSpace", dispatch_depth_to_space),
    moving("SpaceToDepth", dispatch_space_to_depth),
    moving("weft.ShuffleChannels", dispatch_shuffle),
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::gpu
