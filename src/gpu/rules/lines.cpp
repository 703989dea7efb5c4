// Operators that work on each line of a tensor: reductions, softmax and normalisation. See lines.wgsl.
#include <algorithm>
#include <bit>

#include "gpu/rules/formulas.h"
#include "ops/movement/int_list.h"
#include "ops/nodes.h"

namespace weft::gpu {
namespace {

// As lines.wgsl numbers them.
enum Combining : uint8_t { kSum, kProduct, kGreatest, kLeast };

// Bit i stands for axis i.
using AxisMask = uint32_t;

// Enough to occupy a large GPU. Beyond that, more lanes only wait for each other.
constexpr Dim kThreadsWanted = 1 << 17;

// The views that a shader walks. All but `x` are broadcast to it.
struct Operands {
  View x, y, scale, bias;
  View skip, with_skip;  // These lie as `x` does.
};

AxisMask axes_from(size_t first) { return ~AxisMask{0} << first; }

AxisMask mask_of_axis(const Step& step, int64_t axis) {
  return AxisMask{1} << resolve_axis(axis, step.shape(0).rank());
}

Shape sizes_along(const Shape& shape, AxisMask mask) {
  Shape kept = shape;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if ((mask >> axis & 1) == 0) kept[axis] = 1;
  }
  return kept;
}

// The lines run along the axes of the mask.
void dispatch_lines(Kernel kernel, const Operands& operands, AxisMask mask, Dim most_lanes = kGroupSize) {
  const Shape& shape = operands.x.shape;
  const Shape y = operands.y.expanded(shape).strides, scale = operands.scale.expanded(shape).strides,
              bias = operands.bias.expanded(shape).strides;
  const Walk lines(sizes_along(shape, ~mask), {&operands.x.strides, &y, &scale, &bias});
  const Walk places(sizes_along(shape, mask), {&operands.x.strides, &y, &scale, &bias});
  const Dim count = lines.sizes.product(), length = places.sizes.product();
  // If neighbouring lines are neighbours in memory, neighbouring threads take one each.
  const bool is_across = lines.strides[0].dim(-1) == 1 && places.strides[0].dim(-1) != 1;
  const Dim wanted = std::min({ceil_div<Dim>(length, 2), std::max<Dim>(kThreadsWanted / count, is_across ? 1 : 32),
                               is_across && count >= 8 ? std::min<Dim>(most_lanes, 32) : most_lanes});
  const Dim lanes = std::bit_ceil(static_cast<uint32_t>(wanted));
  kernel.include("math lines")
      .axes("line_sizes", lines.sizes, 1)
      .axes("place_sizes", places.sizes, 1)
      .axes("x_line_strides", lines.strides[0])
      .axes("x_place_strides", places.strides[0])
      .axes("y_line_strides", lines.strides[1])
      .axes("y_place_strides", places.strides[1]);
  if (operands.scale) {
    kernel.axes("scale_line_strides", lines.strides[2])
        .axes("scale_place_strides", places.strides[2])
        .axes("bias_line_strides", lines.strides[3])
        .axes("bias_place_strides", places.strides[3])
        .input("scale", operands.scale)
        .input("bias", operands.bias);
  }
  kernel.count("lines", count)
      .count("length", length)
      .count("lanes", lanes)
      .count("lane_step", is_across ? kGroupSize / lanes : 1)
      .input("x", operands.x)
      .input("skip", operands.skip)
      .output("y", operands.y)
      .output("with_skip", operands.with_skip)
      .dispatch(ceil_div(count * lanes, kGroupSize), static_cast<double>(shape.product()));
}

// For a shader that gives one result for each line.
void dispatch_per_line(Step& step, Kernel kernel, AxisMask mask) {
  const View x = step.view(0);
  dispatch_lines(std::move(kernel), {x, step.result().reshaped(sizes_along(x.shape, ~mask))}, mask);
}

struct Reduction {
  const char* op;
  Combining combining;
  const char* term = "a";
  const char* finish = "a";  // Of the total and the length.
  bool shifts_by_peak = false;
};

constexpr Reduction kReductions[] = {
    {"ReduceSum", kSum},
    {"ReduceMean", kSum, "a", "divide(a, b)"},
    {"ReduceSumSquare", kSum, "a * a"},
    {"ReduceL1", kSum, "abs(a)"},
    {"ReduceL2", kSum, "a * a", "root(a)"},
    {"ReduceLogSum", kSum, "a", "logarithm(a)"},
    {"ReduceLogSumExp", kSum, "exponential(a)", "logarithm(a)", true},
    {"ReduceProd", kProduct},
    {"ReduceMax", kGreatest},
    {"ReduceMin", kLeast},
};

const Reduction& reduction_of(std::string_view op) {
  if (is_one_of(op, {"GlobalMaxPool", "weft.GlobalMaxPool"})) op = "ReduceMax";
  if (is_one_of(op, {"GlobalAveragePool", "weft.GlobalAveragePool"})) op = "ReduceMean";
  return *std::ranges::find(kReductions, op, &Reduction::op);
}

std::string reduction_code(const Graph&, const Node& node) {
  const Reduction& reduction = reduction_of(node.op);
  return format("const HOW_TO_COMBINE = {}u; const SHIFTS_BY_PEAK = {} != 0;\n{}{}",
                static_cast<int>(reduction.combining), reduction.shifts_by_peak,
                function_code("term", {reduction.term}), function_code("finish", {reduction.finish}));
}

void reduce(Step& step, AxisMask mask) {
  dispatch_per_line(step, step.kernel("reduce").code(step.prepared().code), mask);
}

void dispatch_reduce(Step& step) {
  const IntList axes(step, 1);
  AxisMask mask = axes.size() > 0 || step.attr_flag("noop_with_empty_axes") ? 0 : axes_from(0);
  for (size_t i = 0; i < axes.size(); ++i) mask |= mask_of_axis(step, axes[i]);
  reduce(step, mask);
}

void dispatch_global_pool(Step& step) {
  const bool is_last = step.attributes().get_int("channels_last", 0) != 0;
  reduce(step, is_last ? axes_from(1) & ~mask_of_axis(step, -1) : axes_from(2));
}

void dispatch_arg(Step& step) {
  const int64_t axis = step.attr_int("axis");
  // A float counts no further.
  if (step.shape(0).dim(axis) > 1 << 24) Step::decline();
  Kernel kernel = step.kernel("arg_extreme");
  kernel.flag("FINDS_LEAST", step.op().name == std::string_view("ArgMin"))
      .flag("FINDS_LAST", step.attr_flag("select_last_index"));
  dispatch_per_line(step, kernel, mask_of_axis(step, axis));
}

void dispatch_softmax(Step& step) {
  Kernel kernel = step.kernel("softmax");
  kernel.flag("GIVES_LOGARITHM", step.op().name == std::string_view("LogSoftmax"));
  dispatch_lines(kernel, {step.view(0), step.result()}, mask_of_axis(step, step.attr_int("axis")));
}

void dispatch_scan(Step& step) {
  Kernel kernel = step.kernel("scan");
  kernel.constant("HOW_TO_COMBINE", step.op().name == std::string_view("CumSum") ? kSum : kProduct)
      .flag("IS_REVERSED", step.attr_flag("reverse"))
      .flag("IS_EXCLUSIVE", step.attr_flag("exclusive"));
  dispatch_lines(kernel, {step.view(0), step.result()}, mask_of_axis(step, step.input(1).int_at(0)), 1);
}

void normalize(Step& step, const Operands& operands, AxisMask mask, bool is_centered) {
  Kernel kernel = step.kernel("normalize");
  kernel.flag("IS_CENTERED", is_centered).real("epsilon", step.attr_float("epsilon"));
  dispatch_lines(kernel, operands, mask);
}

void dispatch_layer_norm(Step& step) {
  const size_t first = resolve_axis(step.attr_int("axis"), step.shape(0).rank());
  normalize(step, {step.view(0), step.result(), step.view(1), step.view(2)}, axes_from(first),
            step.op().name == std::string_view("LayerNormalization"));
}

void dispatch_skip_norm(Step& step) {
  constexpr size_t kSumOutput = 3;
  const bool is_centered = step.op().name == std::string_view("com.microsoft.SkipLayerNormalization");
  const View x = step.dense(step.view(0)), skip_bias = step.view(is_centered ? 4 : 3);
  const View skip =
      skip_bias ? map(step, {"a + b"}, {step.view(1), skip_bias}, x.shape) : step.dense(step.view(1).expanded(x.shape));
  const View sum = step.output_count() > kSumOutput ? step.result(kSumOutput) : View();
  normalize(step, {x, step.result(), step.view(2), is_centered ? step.view(3) : View(), skip, sum},
            mask_of_axis(step, -1), is_centered);
}

const char* refuse_statistics(const Graph& graph, const Node& node) {
  const bool are_read = is_used(graph, node.output(1)) || is_used(graph, node.output(2));
  return are_read ? "its statistics are read" : nullptr;
}

// As [image, group, channel in the group, pixel], or with the pixel second.
void dispatch_group_norm(Step& step) {
  const Shape& x = step.shape(0);
  const bool is_last = step.op().name == std::string_view("weft.GroupNormalization");
  const Dim channels = x.dim(is_last ? -1 : 1), groups = step.attributes().get_int("num_groups", channels);
  const Dim pixels = x.product(1) / channels, width = channels / groups;
  const Shape parts = is_last ? Shape{x[0], pixels, groups, width} : Shape{x[0], groups, width, pixels};
  const Shape per_channel = is_last ? Shape{groups, width} : Shape{groups, width, 1};
  normalize(step,
            {step.reshape(step.view(0), parts), step.result().reshaped(parts), step.reshape(step.view(1), per_channel),
             step.reshape(step.view(2), per_channel)},
            is_last ? 0b1010 : 0b1100, true);
}

constexpr Rule reducing(const char* op, void (*dispatch)(Step&) = dispatch_reduce) {
  return {.op = op, .dispatch = dispatch, .code = reduction_code};
}

constexpr Rule kRules[] = {
    reducing("ReduceSum"),
    reducing("ReduceMean"),
    reducing("ReduceSumSquare"),
    reducing("ReduceL1"),
    reducing("ReduceL2"),
    reducing("ReduceLogSum"),
    reducing("ReduceLogSumExp"),
    reducing("ReduceProd"),
    reducing("ReduceMax"),
    reducing("ReduceMin"),
    reducing("GlobalAveragePool", dispatch_global_pool),
    reducing("GlobalMaxPool", dispatch_global_pool),
    reducing("weft.GlobalAveragePool", dispatch_global_pool),
    reducing("weft.GlobalMaxPool", dispatch_global_pool),
    {.op = "ArgMax", .dispatch = dispatch_arg, .input_types = kExactTypes, .output_types = types(DType::kInt64)},
    {.op = "ArgMin", .dispatch = dispatch_arg, .input_types = kExactTypes, .output_types = types(DType::kInt64)},
    {.op = "Softmax", .dispatch = dispatch_softmax},
    {.op = "LogSoftmax", .dispatch = dispatch_softmax},
    {.op = "CumSum", .dispatch = dispatch_scan},
    {.op = "CumProd", .dispatch = dispatch_scan},
    {.op = "LayerNormalization", .dispatch = dispatch_layer_norm, .refuse = refuse_statistics},
    {.op = "RMSNormalization", .dispatch = dispatch_layer_norm},
    {.op = "SimplifiedLayerNormalization", .dispatch = dispatch_layer_norm, .refuse = refuse_statistics},
    {.op = "com.microsoft.SkipLayerNormalization", .dispatch = dispatch_skip_norm, .refuse = refuse_statistics},
    {.op = "com.microsoft.SkipSimplifiedLayerNormalization",
     .dispatch = dispatch_skip_norm,
     .refuse = refuse_statistics},
    {.op = "InstanceNormalization", .dispatch = dispatch_group_norm},
    {.op = "GroupNormalization", .dispatch = dispatch_group_norm},
    {.op = "weft.GroupNormalization", .dispatch = dispatch_group_norm},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::gpu
