// Products of floats with quantised weights: MatMulNBits, and DequantizeLinear fused into the MatMul that reads it.
#include <algorithm>
#include <cmath>

#include "kernels/quantized/block_gemm.h"
#include "ops/fused_activation.h"
#include "ops/invoke.h"
#include "ops/quantized/precise_product.h"
#include "ops/quantized/quants.h"
#include "ops/quantized/row_order.h"

namespace weft {
namespace {

using kernels::kPanelColumns;

// The inputs of both operators. The fused one has no group indices.
enum Input : uint8_t { kA, kB, kScales, kZeros, kGroups, kBias };

// Columns of 32-bit elements as panels, and back.
Tensor to_panels(const void* source, size_t columns, size_t length) {
  Tensor panels(DType::kFloat32, {static_cast<Dim>(round_up(columns, kPanelColumns)), static_cast<Dim>(length)});
  kernels::interleave_columns(source, columns, length, panels.data());
  return panels;
}

Tensor from_panels(const Tensor& panels, size_t columns, Tensor result) {
  kernels::deinterleave_columns(panels.data(), columns, panels.size(1), result.data());
  return result;
}

void infer_product(InferContext& ctx, Dim k, Dim n) {
  ctx.require_type(kA, kRealTypes);
  ctx.require_type(kScales, kRealTypes);
  ctx.require_type(kBias, kRealTypes);
  ctx.require_rank(kA, 1, kMaxRank);
  if (dims_conflict(ctx.shape(kBias).product(), n)) reject("the bias has shape {}: expected [{}]", ctx.shape(kBias), n);
  Shape y = ctx.shape(kA);
  if (dims_conflict(y.dim(-1), k)) reject("A has shape {}: expected {} columns", y, k);
  if (y.has_rank()) y[y.rank() - 1] = n;
  ctx.set_output(0, ctx.dtype(kA), y);
}

kernels::BlockGemm describe_product(RunContext& ctx) {
  const Tensor& a = ctx.input(kA);
  return {.m = a.shape().count(0, a.rank() - 1),
          .k = a.size(-1),
          .a = a.data<float>(),
          .c = ctx.output(0).data<float>(),
          .coarse = ctx.attributes().get_int("accuracy_level", 0) == 4,
          .epilogue = {.bias = ctx.optional_data<float>(kBias), .activation = fused_activation(ctx.attributes())}};
}

struct NBitsSizes {
  explicit NBitsSizes(const OpContext& ctx)
      : k(ctx.attr_int("K")), n(ctx.attr_int("N")), bits(ctx.attr_int("bits")), block(ctx.attr_int("block_size")) {
    if (k < 0 || n < 0 || k > INT32_MAX || n > INT32_MAX) reject("K is {} and N is {}: expected sizes", k, n);
    if (bits != 2 && bits != 4 && bits != 8) fail(ErrorCode::kUnsupported, "bits is {}: expected 2, 4 or 8", bits);
    if (block < 16 || block > INT32_MAX || (block & (block - 1)) != 0) {
      reject("block_size is {}: expected a power of two, 16 or more", block);
    }
    blocks = ceil_div(k, block);
  }
  // In each column.
  int64_t weight_bytes() const { return blocks * block * bits / 8; }
  int64_t zero_bytes() const { return ceil_div<int64_t>(blocks * bits, 8); }

  int64_t k, n, bits, block, blocks;
};

void infer_nbits(InferContext& ctx) {
  const NBitsSizes sizes(ctx);
  if (ctx.attr_flag("weight_prepacked")) fail(ErrorCode::kUnsupported, "the weights are packed for a GPU");
  // Exporters write these inputs both flat and by column.
  const auto require_count = [&](size_t input, int64_t per_column) {
    if (!dims_conflict(ctx.shape(input).product(), checked_mul(sizes.n, per_column))) return;
    reject("input {} has shape {}: expected {} columns of {} elements", input, ctx.shape(input), sizes.n, per_column);
  };
  ctx.require_type(kB, types(DType::kUint8));
  ctx.require_type(kZeros, kRealTypes | types(DType::kUint8));
  ctx.require_type(kGroups, types(DType::kInt32));
  require_count(kB, sizes.weight_bytes());
  require_count(kScales, sizes.blocks);
  if (ctx.dtype(kZeros) != DType::kUnknown) {
    require_count(kZeros, ctx.dtype(kZeros) == DType::kUint8 ? sizes.zero_bytes() : sizes.blocks);
  }
  const Dim indices = ctx.shape(kGroups).product();
  if (dims_conflict(indices, sizes.k) && indices != sizes.blocks * sizes.block) {
    reject("g_idx has shape {}: expected [{}]", ctx.shape(kGroups), sizes.k);
  }
  infer_product(ctx, sizes.k, sizes.n);
}

// [N, blocks], from floats or from packed quantised values.
Tensor zeros_as_floats(const NBitsSizes& sizes, const Tensor& zeros) {
  if (zeros.dtype() == DType::kFloat32) return zeros;
  return convert_fast(spread_bits(zeros.view({sizes.n, sizes.zero_bytes()}), sizes.bits, sizes.blocks),
                      DType::kFloat32);
}

class NBitsWeights : public Packed {
 public:
  NBitsWeights(const NBitsSizes& sizes, const Tensor& b, const Tensor& scales, const Tensor* zeros)
      : b_shape_(b.shape()), scales_shape_(scales.shape()) {
    const auto columns = static_cast<size_t>(sizes.n);
    const auto blocks = static_cast<size_t>(sizes.blocks);
    view.quants = {nullptr, static_cast<size_t>(sizes.bits), to_size(sizes.blocks * sizes.block), columns};
    words_ = to_panels(b.data(), columns, view.quants.column_words());
    scales_ = to_panels(scales.data(), columns, blocks);
    view.quants.words = words_.data<uint32_t>();
    view.block_size = static_cast<size_t>(sizes.block);
    view.scales = scales_.data<float>();
    if (zeros == nullptr) return;
    zeros_ = to_panels(zeros_as_floats(sizes, *zeros).data(), columns, blocks);
    view.zeros = zeros_.data<float>();
    if (zeros->dtype() == DType::kUint8) return;
    for (const float zero : zeros->span<float>())
      view.whole_zeros &= zero >= 0 && zero <= 255 && zero == std::floor(zero);
  }

  Tensor unpack(size_t input) const override {
    if (input == kB) return from_panels(words_, view.quants.columns, Tensor(DType::kUint8, b_shape_));
    return from_panels(scales_, view.quants.columns, Tensor(DType::kFloat32, scales_shape_));
  }

  kernels::BlockWeights view;

 private:
  Shape b_shape_, scales_shape_;
  Tensor words_, scales_, zeros_;
};

// g_idx, without its padding.
Tensor checked_groups(const NBitsSizes& sizes, const Tensor& indices) {
  const Tensor groups = indices.view({sizes.k});
  for (const int32_t group : groups.span<int32_t>()) {
    if (group < 0 || group >= sizes.blocks) reject("g_idx holds {}: expected 0 to {}", group, sizes.blocks - 1);
  }
  return groups;
}

// Weights with g_idx, whose rows are sorted by group. A's columns are put in the same order at each run.
class SortedWeights : public Packed {
 public:
  SortedWeights(NBitsSizes sizes, const Tensor& b, const Tensor& scales, const Tensor* zeros, const Tensor& groups)
      : b_shape_(b.shape()), order_(groups.span<int32_t>(), to_size(sizes.blocks), to_size(sizes.block)) {
    const Shape by_group = {sizes.n, sizes.blocks};
    const Tensor quants = order_.arrange_weights(b.view({sizes.n, sizes.weight_bytes()}), to_size(sizes.bits));
    const Tensor block_scales = order_.arrange_parameters(scales.view(by_group));
    const Tensor block_zeros =
        zeros != nullptr ? order_.arrange_parameters(zeros_as_floats(sizes, *zeros).view(by_group)) : Tensor();
    sizes.blocks = static_cast<int64_t>(order_.block_count());
    sorted_ = std::make_unique<NBitsWeights>(sizes, quants, block_scales, zeros != nullptr ? &block_zeros : nullptr);
  }

  void multiply(RunContext& ctx) const {
    multiply_precisely(order_.arrange_activations(ctx.input(kA)), sorted_->view, ctx.optional_data<float>(kBias),
                       ctx.output(0));
  }

  Tensor unpack(size_t) const override {
    return order_.restore_weights(sorted_->unpack(kB), sorted_->view.quants.bits).view(b_shape_);
  }

 private:
  Shape b_shape_;
  RowOrder order_;
  std::unique_ptr<NBitsWeights> sorted_;
};

void pack_nbits(PackContext& ctx) {
  const Tensor* b = ctx.constant(kB);
  const Tensor* scales = ctx.constant(kScales);
  const Tensor* zeros = ctx.constant(kZeros);
  if (b == nullptr || scales == nullptr || ctx.has_input(kZeros) != (zeros != nullptr)) return;
  const NBitsSizes sizes(ctx);
  if (!ctx.has_input(kGroups)) {
    ctx.set_packed(std::make_unique<NBitsWeights>(sizes, *b, *scales, zeros), {kB, kScales});
  } else if (const Tensor* groups = ctx.constant(kGroups)) {
    ctx.set_packed(std::make_unique<SortedWeights>(sizes, *b, *scales, zeros, checked_groups(sizes, *groups)), {kB});
  }
}

// Weights with g_idx that are not constant are expanded for the length of the call.
void run_with_groups(RunContext& ctx, const NBitsSizes& sizes) {
  const Tensor groups = checked_groups(sizes, ctx.input(kGroups));
  const auto by_row = [&](const Tensor& by_block) {
    return ctx.apply("Gather", {by_block.view({sizes.n, sizes.blocks}), groups}, Attributes().set_int("axis", 1));
  };
  const Tensor bytes = ctx.input(kB).view({sizes.n, sizes.weight_bytes()});
  const Tensor zeros = ctx.has_input(kZeros) ? by_row(zeros_as_floats(sizes, ctx.input(kZeros)))
                                             : Tensor::scalar(DType::kFloat32, 1 << (sizes.bits - 1));
  Tensor weights = convert_fast(spread_bits(bytes, sizes.bits, sizes.k), DType::kFloat32);
  weights = ctx.apply("Mul", {ctx.apply("Sub", {weights, zeros}), by_row(ctx.input(kScales))});
  Tensor y = ctx.apply("MatMul", {ctx.input(kA), ctx.apply("Transpose", {weights})});
  ctx.set_output(0, ctx.has_input(kBias) ? ctx.apply("Add", {y, ctx.input(kBias).view({sizes.n})}) : y);
}

void run_nbits(RunContext& ctx) {
  if (ctx.has_input(kGroups)) {
    const auto* sorted = ctx.packed<SortedWeights>();
    return sorted != nullptr ? sorted->multiply(ctx) : run_with_groups(ctx, NBitsSizes(ctx));
  }
  if (const auto* packed = ctx.packed<NBitsWeights>()) return kernels::block_gemm(describe_product(ctx), packed->view);
  const NBitsWeights own(NBitsSizes(ctx), ctx.input(kB), ctx.input(kScales),
                         ctx.has_input(kZeros) ? &ctx.input(kZeros) : nullptr);
  kernels::block_gemm(describe_product(ctx), own.view);
}

// The fused operator's B is [K, N], or [N, K] with transB. It has one scale, or one for each column, or one for each
// block along K, as DequantizeLinear's `axis` and `block_size` say.
void infer_dequantized(InferContext& ctx) {
  const bool transposed = ctx.attr_flag("transB");
  const int64_t block = ctx.attr_int("block_size");
  const Shape& b = ctx.shape(kB);
  ctx.require_type(kB, kByteQuantTypes | kTinyIntegerTypes);
  if (ctx.dtype(kB) != DType::kUnknown) ctx.require_type(kZeros, types(ctx.dtype(kB)));
  ctx.require_rank(kB, 2);
  require_granularity(ctx, b, kScales);
  const bool along_k = (resolve_axis(ctx.attr_int("axis"), 2) == 0) != transposed;
  if (dims_conflict(ctx.shape(kScales).product(), 1) && (block % 16 != 0 || along_k != (block > 0))) {
    reject("the scales {} are neither by column nor by blocks of a multiple of 16 rows", ctx.shape(kScales));
  }
  infer_product(ctx, b.dim(transposed ? 1 : 0), b.dim(transposed ? 0 : 1));
}

class DequantizedWeights : public QuantMatrices {
 public:
  DequantizedWeights(const Tensor& b, const Tensor& scales, const Tensor* zeros, bool transposed, size_t block)
      : QuantMatrices(b, 1, b.size(transposed ? 1 : 0), b.size(transposed ? 0 : 1), transposed, block) {
    view.quants = matrix(0);
    view.block_size = block;
    const Shape by_column = {static_cast<Dim>(view.quants.columns), static_cast<Dim>(view.quants.depth / block)};
    const auto panels = [&](const Tensor& parameter, int offset) {
      Tensor values(DType::kFloat32, by_column);
      const size_t blocks = values.size(1);
      for (size_t i = 0; i < values.count(); ++i) {
        const size_t at = parameter.count() == 1 ? 0 : transposed ? i : i % blocks * values.size(0) + i / blocks;
        values.data<float>()[i] = static_cast<float>(parameter.real_at(at) + offset);
      }
      return to_panels(values.data(), values.size(0), blocks);
    };
    scales_ = panels(scales, 0);
    view.scales = scales_.data<float>();
    if (zeros == nullptr && has_sign(b.dtype())) return;
    zeros_ = panels(zeros != nullptr ? *zeros : Tensor::scalar(b.dtype(), 0), -quant_range(b.dtype()).low);
    view.zeros = zeros_.data<float>();
  }

  kernels::BlockWeights view;

 private:
  Tensor scales_, zeros_;
};

std::unique_ptr<DequantizedWeights> pack_weights(const OpContext& ctx, const Tensor& b, const Tensor& scales,
                                                 const Tensor* zeros) {
  const bool transposed = ctx.attr_flag("transB");
  const int64_t whole = round_up<int64_t>(std::max<int64_t>(b.shape()[transposed ? 1 : 0], 1), 32);
  const int64_t block = scales.count() == 1 ? 0 : ctx.attr_int("block_size");
  return std::make_unique<DequantizedWeights>(b, scales, zeros, transposed,
                                              to_size(block > 0 ? std::min(block, whole) : whole));
}

void pack_dequantized(PackContext& ctx) {
  const Tensor* b = ctx.constant(kB);
  const Tensor* scales = ctx.constant(kScales);
  const Tensor* zeros = ctx.constant(kZeros);
  if (b == nullptr || scales == nullptr || ctx.has_input(kZeros) != (zeros != nullptr)) return;
  ctx.set_packed(pack_weights(ctx, *b, *scales, zeros), {kB});
}

void run_dequantized(RunContext& ctx) {
  const auto* packed = ctx.packed<DequantizedWeights>();
  if (packed != nullptr) return kernels::block_gemm(describe_product(ctx), packed->view);
  const Tensor* zeros = ctx.has_input(kZeros) ? &ctx.input(kZeros) : nullptr;
  kernels::block_gemm(describe_product(ctx), pack_weights(ctx, ctx.input(kB), ctx.input(kScales), zeros)->view);
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.MatMulNBits",
     .infer = infer_nbits,
     .run = run_nbits,
     .inputs = {3, 6},
     .attributes = "K N accuracy_level=0 bits=4 block_size weight_prepacked=0",
     .widen = kWidenHalves,
     .work = Work::kPackedMatrixProduct,
     .pack = pack_nbits},
    {.name = "weft.DequantizedMatMul",
     .infer = infer_dequantized,
     .run = run_dequantized,
     .inputs = {3, 6},
     .attributes = "axis=1 block_size=0 transB=0" WEFT_ACTIVATION_ATTRIBUTES,
     .widen = kWidenHalves,
     .work = Work::kMatrixProduct,
     .pack = pack_dequantized},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
