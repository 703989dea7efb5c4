// weft.Attention, which the attention fusion makes: Transpose(MatMul(Softmax(steps(scale * MatMul(Q, K))), V)), where
// each of Q, K and V is an input under a permutation. It broadcasts just as those operators would.
//
// `steps` lists a kernels::ScoreStep::Kind for each input after the third, and `fills` its fill value. K and V repeat
// each of their heads, the third axis from the end, `group` times. With `zero_nan`, weights that are NaN become zero.
#include <vector>

#include "kernels/attention/attention.h"
#include "ops/context.h"
#include "ops/invoke.h"

namespace weft {
namespace {

using kernels::ScoreStep;

constexpr const char* kPermutations[] = {"perm_q", "perm_k", "perm_v"};
constexpr size_t kFirstStep = 3;

// No permutation is the identity.
Shape permuted(const Shape& shape, std::span<const int64_t> permutation) {
  if (permutation.empty() || !shape.has_rank()) return shape;
  Shape result;
  uint32_t seen = 0;
  for (const int64_t axis : permutation) {
    const size_t index = resolve_axis(axis, shape.rank());
    seen |= 1U << index;
    result.push_back(shape[index]);
  }
  if (result.rank() != shape.rank() || seen + 1 != 1U << shape.rank()) {
    reject("{} does not permute the axes of {}", permutation, shape);
  }
  return result;
}

Shape product_shape(const Shape& a, const Shape& b) {
  if (a.rank() < 2 || b.rank() < 2 || dims_conflict(a.dim(-1), b.dim(-2))) reject("cannot multiply {} by {}", a, b);
  Shape shape = broadcast_shapes(a.slice(0, a.rank() - 2), b.slice(0, b.rank() - 2));
  shape.push_back(a.dim(-2));
  shape.push_back(b.dim(-1));
  return shape;
}

void infer_fused(InferContext& ctx) {
  for (size_t i = 0; i < kFirstStep; ++i) ctx.require_type(i, kHalfTypes | types(DType::kFloat32));
  const DType dtype = ctx.dtype(0);
  const auto steps = ctx.attr_ints("steps");
  const int64_t group = ctx.attr_int("group");
  if (steps.size() != ctx.input_count() - kFirstStep || ctx.attr_floats("fills").size() != steps.size() || group < 1) {
    reject("the attributes do not describe the inputs");
  }
  ctx.set_output(0, dtype, Shape::unknown_rank());
  Shape shapes[kFirstStep];
  for (size_t i = 0; i < kFirstStep; ++i) {
    shapes[i] = permuted(ctx.shape(i), ctx.attr_ints(kPermutations[i]));
    if (!shapes[i].has_rank()) return;
    if (i == 0 || group == 1) continue;
    Dim& heads = shapes[i][resolve_axis(-3, shapes[i].rank())];
    heads = mul_dims(heads, group);
  }
  Shape scores = product_shape(shapes[0], shapes[1]);
  for (size_t i = 0; i < steps.size(); ++i) {
    const bool is_fill = static_cast<ScoreStep::Kind>(steps[i]) >= ScoreStep::Kind::kFillUnless;
    ctx.require_type(kFirstStep + i, is_fill ? types(DType::kBool) : kHalfTypes | types(DType::kFloat32));
    if (!ctx.shape(kFirstStep + i).has_rank()) return;
    scores = broadcast_shapes(scores, ctx.shape(kFirstStep + i));
  }
  ctx.set_output(0, dtype, permuted(product_shape(scores, shapes[2]), ctx.attr_ints("perm_y")));
}

// A tensor's strides along `rank` axes, the first of which it may lack.
struct Layout {
  std::byte* data = nullptr;
  size_t width = 0;
  Shape strides;

  Layout() = default;
  Layout(const Value& value, std::span<const int64_t> permutation, size_t rank) {
    const Tensor& tensor = value.storage();
    data = const_cast<std::byte*>(tensor.data());
    width = width_of(tensor.dtype());
    strides = Shape::filled(rank - tensor.rank(), 0);
    strides.append(permuted(tensor.shape().strides(), permutation).dims());
    const Shape shape = permuted(value.shape(), permutation);
    for (size_t i = 0; i < shape.rank(); ++i) {
      if (shape[i] == 1) strides[rank - shape.rank() + i] = 0;
    }
  }

  // The last four axes, at an index into the others.
  kernels::Heads at(const Shape& index) const {
    Dim offset = 0;
    for (size_t i = 0; i < index.rank(); ++i) offset += index[i] * strides[i];
    return {data + static_cast<size_t>(offset) * width, strides.size(-4), strides.size(-3), strides.size(-2),
            strides.size(-1)};
  }
};

// The kernel reads 16-bit KV caches in place, if their rows are the keys. Any other K or V becomes float32.
DType settle_kv_type(RunContext& ctx) {
  Value& k = ctx.input_value(1);
  Value& v = ctx.input_value(2);
  const auto ends_with = [&](const char* permutation, int64_t from_end) {
    const std::span<const int64_t> axes = ctx.attr_ints(permutation);
    return !axes.empty() && axes[axes.size() - from_end] + 1 == std::ssize(axes);
  };
  if (k.is_kv_cache() && v.is_kv_cache() && k.storage().dtype() == v.storage().dtype() && ends_with("perm_k", 2) &&
      ends_with("perm_v", 1) && k.shape().dim(-1) > 1 && v.shape().dim(-1) > 1) {
    return k.storage().dtype();
  }
  for (Value* value : {&k, &v}) {
    if (value->storage().dtype() != DType::kFloat32) *value = convert_fast(value->tensor(), DType::kFloat32);
  }
  return DType::kFloat32;
}

void run_fused(RunContext& ctx) {
  const DType kv_type = settle_kv_type(ctx);
  const Tensor& result = ctx.output(0);
  Shape unpermute(ctx.attr_ints("perm_y"));
  for (size_t i = 0; i < unpermute.rank(); ++i) {
    unpermute[resolve_axis(ctx.attr_ints("perm_y")[i], unpermute.rank())] = static_cast<Dim>(i);
  }
  Shape shape = permuted(result.shape(), unpermute.dims());
  while (shape.rank() < 4) shape.insert(0, 1);
  const Layout y(result, unpermute.dims(), shape.rank());
  std::vector<Layout> inputs(ctx.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = {ctx.input_value(i), i < kFirstStep ? ctx.attr_ints(kPermutations[i]) : std::span<const int64_t>(),
                 shape.rank()};
  }
  std::vector<ScoreStep> steps(inputs.size() - kFirstStep);

  kernels::Attention problem;
  problem.batch = shape.size(-4);
  problem.heads = shape.size(-3);
  problem.queries = shape.size(-2);
  problem.value_size = shape.size(-1);
  problem.head_size = permuted(ctx.input(0).shape(), ctx.attr_ints("perm_q")).size(-1);
  problem.keys = permuted(ctx.input_value(2).shape(), ctx.attr_ints("perm_v")).size(-2);
  const bool has_one_head = inputs[1].strides.dim(-3) == 0 && inputs[2].strides.dim(-3) == 0;
  problem.group = has_one_head ? problem.heads : static_cast<size_t>(ctx.attr_int("group"));
  problem.scale = ctx.attr_float("scale");
  problem.kv_type = kv_type;
  problem.steps = steps;
  problem.undefined_row = ctx.attr_flag("zero_nan") ? kernels::UndefinedRow::kZeroWeights : kernels::UndefinedRow::kNaN;

  const Shape outer = shape.slice(0, shape.rank() - 4);
  Shape index = Shape::filled(outer.rank(), 0);
  do {
    problem.q = inputs[0].at(index);
    problem.k = inputs[1].at(index);
    std::swap(problem.k.row_stride, problem.k.column_stride);
    problem.v = inputs[2].at(index);
    problem.y = y.at(index);
    for (size_t i = 0; i < steps.size(); ++i) {
      steps[i] = {static_cast<ScoreStep::Kind>(ctx.attr_ints("steps")[i]), ctx.attr_floats("fills")[i],
                  inputs[kFirstStep + i].at(index)};
    }
    kernels::attend(problem);
  } while (next_index(index, outer));
}

constexpr OpDef kOps[] = {
    {.name = "weft.Attention",
     .infer = infer_fused,
     .run = run_fused,
     .inputs = {3, kVariadic},
     .attributes = "fills group=1 perm_k perm_q perm_v perm_y scale=1.0 steps zero_nan=0",
     .widen = kWidenHalves | kExceptCaches,
     .kv_cache_inputs = 0b110,
     .work = Work::kDense},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
