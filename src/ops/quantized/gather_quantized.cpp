// GatherBlockQuantized: gathers quantised values with their scales and zero points, and dequantises only those.
#include "ops/quantized/quants.h"

namespace weft {
namespace {

enum Input : uint8_t { kData, kIndices, kScales, kZeros };

// More than one only for uint8, whose bytes hold them along the last axis.
int64_t quants_per_element(const OpContext& ctx, DType dtype) {
  return dtype == DType::kUint8 ? 8 / ctx.attr_int("bits") : 1;
}

Shape quant_shape(const OpContext& ctx, DType dtype, Shape data) {
  Dim& last = data[data.rank() - 1];
  last = dtype == DType::kUnknown ? kUnknownDim : mul_dims(last, quants_per_element(ctx, dtype));
  return data;
}

Shape replace_axis(const Shape& shape, size_t axis, const Shape& dims) {
  Shape result = shape.slice(0, axis);
  result.append(dims.dims());
  result.append(shape.slice(axis + 1).dims());
  return result;
}

// Zero stands for the whole axis.
Dim block_size(const OpContext& ctx, Dim length) {
  const int64_t block = ctx.attr_int("block_size");
  return block > 0 ? block : std::max<Dim>(length, 1);
}

void infer_gather(InferContext& ctx) {
  const DType dtype = ctx.dtype(kData);
  const int64_t bits = ctx.attr_int("bits");
  ctx.require_type(kData, kByteQuantTypes | kTinyIntegerTypes | (kTinyFloatTypes & ~types(DType::kFloat8E8M0)));
  if (dtype != DType::kUnknown) ctx.require_type(kZeros, types(dtype));
  ctx.require_type(kIndices, kIndexTypes);
  ctx.require_type(kScales, kRealTypes);
  ctx.require_rank(kData, 1, kMaxRank);
  if (bits != 2 && bits != 4 && bits != 8) reject("bits is {}: expected 2, 4 or 8", bits);
  if (ctx.attr_int("block_size") < 0) reject("block_size is {}: expected 0 or more", ctx.attr_int("block_size"));
  if (!ctx.shape(kData).has_rank() || !ctx.shape(kIndices).has_rank()) {
    return ctx.set_output(0, ctx.dtype(kScales), Shape::unknown_rank());
  }
  const Shape quants = quant_shape(ctx, dtype, ctx.shape(kData));
  const size_t last = quants.rank() - 1;
  const size_t gathered = resolve_axis(ctx.attr_int("gather_axis"), quants.rank());
  const size_t axis = resolve_axis(ctx.attr_int("quantize_axis"), quants.rank());
  const int64_t packing = quants_per_element(ctx, dtype);
  if (packing > 1 && (axis != last || gathered == last)) {
    reject("packed data {} must be quantised along its last axis, and gathered along another", ctx.shape(kData));
  }
  Shape blocks = quants;
  blocks[axis] = is_known(quants[axis]) ? ceil_div(quants[axis], block_size(ctx, quants[axis])) : kUnknownDim;
  ctx.require_rank(kScales, quants.rank());
  ctx.require_broadcasts_to(kScales, blocks);
  if (dims_conflict(ctx.shape(kScales).dim(static_cast<int64_t>(axis)), blocks[axis]))
    ctx.require_shape(kScales, blocks);
  if (is_known(blocks[axis])) blocks[axis] = ceil_div(blocks[axis], packing);
  ctx.require_shape(kZeros, blocks);
  ctx.set_output(0, ctx.dtype(kScales), replace_axis(quants, gathered, ctx.shape(kIndices)));
}

void run_gather(RunContext& ctx) {
  const Tensor& data = ctx.input(kData);
  const size_t gathered = resolve_axis(ctx.attr_int("gather_axis"), data.rank());
  const size_t axis = resolve_axis(ctx.attr_int("quantize_axis"), data.rank());
  const int64_t bits = ctx.attr_int("bits");
  const Shape all_quants = quant_shape(ctx, data.dtype(), data.shape());
  Dim block = block_size(ctx, all_quants[axis]);
  Tensor indices = ctx.input(kIndices).view({ctx.input(kIndices).shape().product()});
  // Gathers, and spreads packed quantised values so that the result has `shape`.
  const auto gather = [&](const Tensor& source, const Shape& shape) {
    Tensor part = ctx.apply("Gather", {source, indices}, Attributes().set_int("axis", static_cast<int64_t>(gathered)));
    if (quants_per_element(ctx, source.dtype()) == 1) return part;
    return spread_bits(part.view({shape.product(0, shape.rank() - 1), part.shape().dim(-1)}), bits, shape.dim(-1))
        .view(shape);
  };
  const Tensor quants = gather(data, replace_axis(all_quants, gathered, indices.shape()));

  if (gathered == axis) {
    // Each index, which Gather has checked, picks its block's scale.
    std::vector<int64_t> blocks = indices.to_ints();
    for (int64_t& index : blocks) index = (index < 0 ? index + all_quants[axis] : index) / block;
    indices = Tensor::from_ints(blocks);
    block = 1;
  }
  Shape shape = quants.shape();
  shape[axis] = ceil_div(shape[axis], block);
  Tensor scales = ctx.input(kScales);
  if (scales.shape()[gathered] != 1) scales = gather(scales, shape);
  if (scales.shape() != shape) scales = ctx.apply("Expand", {scales, Tensor::from_ints(shape.dims())});
  Tensor zeros;
  if (ctx.has_input(kZeros)) {
    zeros = gather(ctx.input(kZeros), shape);
  } else if (data.dtype() == DType::kUint8) {
    zeros = ctx.apply("Expand", {Tensor::scalar(DType::kUint8, 1 << (bits - 1)), Tensor::from_ints(shape.dims())});
  }
  const Attributes granularity = Attributes().set_int("axis", static_cast<int64_t>(axis)).set_int("block_size", block);
  ctx.set_output(0, ctx.apply("DequantizeLinear", {quants, scales, zeros}, granularity).view(ctx.output_type(0).shape));
}

// The scales are not widened, because that would convert the whole table at each run.
constexpr OpDef kOps[] = {
    {.name = "com.microsoft.GatherBlockQuantized",
     .infer = infer_gather,
     .run = run_gather,
     .inputs = {3, 4},
     .attributes = "bits=4 block_size=128 gather_axis=0 quantize_axis=1"},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
