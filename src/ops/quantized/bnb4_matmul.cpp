// MatMulBnb4: a product with weights in the 4-bit formats of bitsandbytes. They are read as the file has them.
#include "kernels/quantized/codebook_gemm.h"
#include "ops/context.h"

namespace weft {
namespace {

enum Input : uint8_t { kA, kB, kAbsMax };

// By quant_type: FP4, a tiny float divided by its largest value, and NF4, quantiles of the normal distribution.
constexpr float kCodebooks[][16] = {
    {0.0F, 0.0625F / 12, 8.0F / 12, 1, 4.0F / 12, 6.0F / 12, 2.0F / 12, 3.0F / 12,  //
     -0.0F, -0.0625F / 12, -8.0F / 12, -1, -4.0F / 12, -6.0F / 12, -2.0F / 12, -3.0F / 12},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,  //
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

void infer_bnb4(InferContext& ctx) {
  const int64_t k = ctx.attr_int("K"), n = ctx.attr_int("N");
  const int64_t block = ctx.attr_int("block_size"), quant_type = ctx.attr_int("quant_type");
  if (k < 0 || n < 0 || k > INT32_MAX || n > INT32_MAX) reject("K is {} and N is {}: expected sizes", k, n);
  if (block < 16 || block > INT32_MAX || (block & (block - 1)) != 0) {
    reject("block_size is {}: expected a power of two, 16 or more", block);
  }
  if (quant_type != 0 && quant_type != 1) reject("quant_type is {}: expected 0 for FP4 or 1 for NF4", quant_type);
  ctx.require_type(kA, kHalfTypes | types(DType::kFloat32));
  ctx.require_type(kB, types(DType::kUint8));
  ctx.require_type(kAbsMax, kHalfTypes | types(DType::kFloat32));
  const auto require_count = [&](size_t input, int64_t count) {
    if (!dims_conflict(ctx.shape(input).product(), count)) return;
    reject("input {} has shape {}: expected {} elements", input, ctx.shape(input), count);
  };
  require_count(kB, ceil_div<int64_t>(k * n, 2));
  require_count(kAbsMax, ceil_div(k * n, block));

  const bool transposed = ctx.attr_flag("transB");
  ctx.require_rank(kA, 1, kMaxRank);
  Shape y = ctx.shape(kA);
  if (dims_conflict(y.dim(-1), transposed ? k : n))
    reject("A has shape {}: expected {} columns", y, transposed ? k : n);
  if (y.has_rank()) y[y.rank() - 1] = transposed ? n : k;
  ctx.set_output(0, ctx.dtype(kA), y);
}

void run_bnb4(RunContext& ctx) {
  const Tensor& a = ctx.input(kA);
  const kernels::CodebookWeights weights = {.rows = to_size(ctx.attr_int("N")),
                                            .columns = to_size(ctx.attr_int("K")),
                                            .codes = ctx.input(kB).data<uint8_t>(),
                                            .codebook = kCodebooks[ctx.attr_int("quant_type")],
                                            .scales = ctx.input(kAbsMax).data<float>(),
                                            .block_size = to_size(ctx.attr_int("block_size"))};
  const auto multiply = ctx.attr_flag("transB") ? kernels::codebook_gemm_transposed : kernels::codebook_gemm;
  multiply(a.shape().count(0, a.rank() - 1), a.data<float>(), weights, ctx.output(0).data<float>());
}

// training_mode does not affect the result.
constexpr OpDef kOps[] = {
    {.name = "com.microsoft.MatMulBnb4",
     .infer = infer_bnb4,
     .run = run_bnb4,
     .inputs = {3},
     .attributes = "K N block_size quant_type training_mode=0 transB=1",
     .widen = kWidenHalves,
     .work = Work::kPackedMatrixProduct},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
