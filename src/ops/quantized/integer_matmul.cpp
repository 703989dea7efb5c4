// Matrix products of 8-bit integers.

#include "ops/fused_activation.h"
#include "ops/quantized/integer_product.h"

namespace weft {
namespace {

// The operands as stacks of matrices, [batch..., M, K] and [batch..., K, N], and their product [batch..., M, N].
struct Stacks {
  Shape a, b, y;
};

bool is_transposed(const OpContext& ctx, const char* name) { return ctx.attributes().get_int(name, 0) != 0; }

Stacks stack_operands(const OpContext& ctx, Shape a, Shape b) {
  if (a.rank() == 1) a.insert(0, 1);
  if (b.rank() == 1) b.push_back(1);
  if (is_transposed(ctx, "transA")) a = {a[1], a[0]};
  if (is_transposed(ctx, "transB")) b = {b[1], b[0]};
  if (dims_conflict(a.dim(-1), b.dim(-2))) {
    reject("cannot multiply A {} by B {}: expected B to have {} rows, one per column of A", a, b, a.dim(-1));
  }
  Shape y = broadcast_shapes(a.slice(0, a.rank() - 2), b.slice(0, b.rank() - 2));
  y.push_back(a.dim(-2));
  y.push_back(b.dim(-1));
  return {a, b, y};
}

// Without the axes that stacking gave to vectors.
Shape product_shape(const Stacks& stacks, const Shape& a, const Shape& b) {
  Shape y = stacks.y;
  if (a.rank() == 1) y.erase(y.rank() - 2);
  if (b.rank() == 1) y.erase(y.rank() - 1);
  return y;
}

// A scale, zero point or bias in a shape that broadcasts to the product. A vector that describes A runs down its rows.
Shape parameter_shape(const Shape& shape, bool of_a) {
  if (shape.product() == 1) return {};
  return of_a && shape.rank() == 1 ? Shape{shape[0], 1} : shape;
}

// `fixed` is the axis of the product, from the end, along which the parameter may not vary; or 0.
void require_parameter(const InferContext& ctx, size_t input, Shape y, size_t fixed) {
  if (!ctx.shape(input).is_static()) return;
  const Shape shape = parameter_shape(ctx.shape(input), fixed == 1);
  if (fixed > 0) y[y.rank() - fixed] = 1;
  bool fits = shape.rank() <= y.rank();
  for (int64_t axis = -1; fits && -axis <= static_cast<int64_t>(shape.rank()); --axis) {
    fits = shape.dim(axis) == 1 || !dims_conflict(shape.dim(axis), y.dim(axis));
  }
  if (!fits) reject("input {} has shape {}: expected one that broadcasts to {}", input, ctx.shape(input), y);
}

void infer_matmul(InferContext& ctx, const Roles& roles) {
  const DType dtype = check_roles(ctx, roles);
  const Shape& a = ctx.shape(0);
  const Shape& b = ctx.shape(roles.b);
  const bool is_gemm = is_transposed(ctx, "transA") || is_transposed(ctx, "transB");
  ctx.require_rank(0, is_gemm ? 2 : 1, is_gemm ? 2 : kMaxRank);
  ctx.require_rank(roles.b, is_gemm ? 2 : 1, is_gemm ? 2 : kMaxRank);
  if (!a.has_rank() || !b.has_rank()) return ctx.set_output(0, dtype, Shape::unknown_rank());
  const Stacks stacks = stack_operands(ctx, a, b);
  const Shape& y = stacks.y;
  for (const size_t input : {roles.a_scale, roles.a_zero}) require_parameter(ctx, input, y, 1);
  for (const size_t input : {roles.b_scale, roles.b_zero, roles.factor, roles.shift})
    require_parameter(ctx, input, y, 2);
  for (const size_t input : {roles.integer_bias, roles.bias}) require_parameter(ctx, input, y, 0);
  ctx.set_output(0, dtype, result_shape(ctx, roles, product_shape(stacks, a, b)));
}

std::unique_ptr<QuantMatrices> pack_operand(const OpContext& ctx, const Tensor& b) {
  if (b.rank() == 1) return std::make_unique<QuantMatrices>(b, 1, b.count(), 1, false);
  const bool transposed = is_transposed(ctx, "transB");
  return std::make_unique<QuantMatrices>(b, b.shape().count(0, b.rank() - 2), b.size(transposed ? -1 : -2),
                                         b.size(transposed ? -2 : -1), transposed);
}

void pack_matmul(PackContext& ctx, const Roles& roles) {
  if (const Tensor* b = ctx.constant(roles.b)) ctx.set_packed(pack_operand(ctx, *b), {roles.b});
}

// Walks the product in steps of as many rows as share their B and their parameters.
class Walk {
 public:
  Walk(const RunContext& ctx, const Roles& roles, const Stacks& stacks) : ctx_(ctx), y_(stacks.y) {
    size_t axes = stacks.b.count(0, stacks.b.rank() - 2) == 1 ? 0 : y_.rank() - 2;
    for (const size_t input :
         {roles.a_scale, roles.a_zero, roles.b_scale, roles.b_zero, roles.integer_bias, roles.bias}) {
      if (!ctx.has_input(input)) continue;
      const Shape shape = parameter_shape(ctx.input(input).shape(), input == roles.a_scale || input == roles.a_zero);
      if (shape.rank() > 1 && shape.count(0, shape.rank() - 1) != 1) axes = y_.rank() - 1;
    }
    steps_ = y_.slice(0, axes);
    index_ = Shape::filled(axes, 0);
    rows_ = y_.count(axes, y_.rank() - 1);
  }

  size_t rows() const { return rows_; }
  bool next() { return next_index(index_, steps_); }

  // Where the current step starts in a tensor whose leading axes broadcast to the product's.
  size_t offset(const Shape& shape) const {
    size_t offset = 0;
    const size_t missing = y_.rank() - shape.rank();
    for (size_t axis = missing; axis < index_.rank(); ++axis) {
      if (shape[axis - missing] != 1) offset += static_cast<size_t>(index_[axis]) * shape.count(axis - missing + 1);
    }
    return offset;
  }

  template <class T>
  kernels::PerColumn<T> parameter(size_t input, bool of_a = false) const {
    if (!ctx_.has_input(input)) return {};
    const Tensor& tensor = ctx_.input(input);
    const Shape shape = parameter_shape(tensor.shape(), of_a);
    return {tensor.data<T>() + offset(shape), shape.dim(-1) > 1 ? size_t{1} : 0};
  }

 private:
  const RunContext& ctx_;
  const Shape& y_;
  Shape steps_, index_;
  size_t rows_;
};

void run_matmul(RunContext& ctx, const Roles& roles) {
  const Tensor& b = ctx.input(roles.b);
  const Stacks stacks = stack_operands(ctx, ctx.input(0).shape(), b.shape());
  const DynamicQuants dynamic = roles.quantizes_a ? quantize_dynamically(ctx.input(0)) : DynamicQuants{};
  Tensor a = roles.quantizes_a ? dynamic.quants : ctx.input(0);
  if (is_transposed(ctx, "transA")) a = ctx.apply("Transpose", {a});
  const auto* packed = ctx.packed<QuantMatrices>();
  const std::unique_ptr<QuantMatrices> own = packed == nullptr ? pack_operand(ctx, b) : nullptr;
  if (own) packed = own.get();

  const size_t k = stacks.a.size(-1);
  Walk walk(ctx, roles, stacks);
  static constexpr uint32_t kWholeRow[] = {0};
  const Tensor row_starts = grid_offsets({static_cast<Dim>(walk.rows())}, {1}, {static_cast<Dim>(k)});
  const auto multiply_step = [&](kernels::IntegerOutput output) {
    const uint8_t zero =
        roles.quantizes_a ? *dynamic.zero.data<uint8_t>() : walk.parameter<uint8_t>(roles.a_zero, true).at(0);
    const float scale =
        roles.quantizes_a ? *dynamic.scale.data<float>() : walk.parameter<float>(roles.a_scale, true).at(0, 1);
    output.stride = stacks.y.size(-1);
    output.scale = ctx.attributes().get_float("alpha", 1) * scale;
    const kernels::Patches rows = {.data = a.data<uint8_t>() + walk.offset(stacks.a),
                                   .pixels = row_starts.span<uint32_t>(),
                                   .taps = kWholeRow,
                                   .length = k,
                                   .zero = zero,
                                   .is_signed = has_sign(a.dtype())};
    Shape matrices = stacks.b;
    matrices[matrices.rank() - 2] = matrices[matrices.rank() - 1] = 1;
    kernels::integer_gemm(rows, packed->matrix(walk.offset(matrices)),
                          {walk.parameter<uint8_t>(roles.b_zero), has_sign(b.dtype())}, output);
  };
  const Shape product = product_shape(stacks, ctx.input(0).shape(), b.shape());
  ctx.set_output(
      0, integer_result(ctx, roles, product, [&](const kernels::IntegerOutput& whole) {
        size_t offset = 0;
        do {
          multiply_step(output_part(whole, roles, offset, [&]<class T>(size_t input, kernels::PerColumn<T>& values) {
            values = walk.parameter<T>(input);
          }));
          offset += walk.rows() * stacks.y.size(-1);
        } while (walk.next());
      }));
}

template <const Roles& kRoles>
constexpr OpDef matmul_op(const char* name, Arity inputs, const char* attributes = "") {
  return {.name = name,
          .infer = [](InferContext& ctx) { infer_matmul(ctx, kRoles); },
          .run = [](RunContext& ctx) { run_matmul(ctx, kRoles); },
          .inputs = inputs,
          .attributes = attributes,
          .widen = kWidenHalves,
          .work = Work::kMatrixProduct,
          .pack = [](PackContext& ctx) { pack_matmul(ctx, kRoles); }};
}

constexpr Roles kDynamicRoles = {.b = 1, .b_scale = 2, .b_zero = 3, .bias = 4, .quantizes_a = true};

constexpr OpDef kOps[] = {
    matmul_op<kIntegerRoles>("MatMulInteger", {2, 4}),
    matmul_op<kQLinearRoles>("QLinearMatMul", {8}),
    matmul_op<kQGemmRoles>("com.microsoft.QGemm", {6, 9}, "alpha=1.0 transA=0 transB=0"),
    matmul_op<kFusedRoles>("com.microsoft.MatMulIntegerToFloat", {4, 7}),
    matmul_op<kDynamicRoles>("com.microsoft.DynamicQuantizeMatMul", {3, 5}),
    matmul_op<kFusedRoles>("weft.IntegerMatMul", kFusedArity, "transA=0 transB=0" WEFT_ACTIVATION_ATTRIBUTES),
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
