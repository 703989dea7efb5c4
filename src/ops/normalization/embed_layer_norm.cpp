// The first layer of BERT: word, position and segment embeddings, summed and normalised.
#include "ops/invoke.h"

namespace weft {
namespace {

enum Input : uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kBias, kMask, kPositionIds };

// QEmbedLayerNormalization has no position ids. From their place on come the scales of inputs kWords to kBias, and then
// their zero points.
bool is_quantized(const OpContext& ctx) {
  return std::string_view(ctx.op().name) == "com.microsoft.QEmbedLayerNormalization";
}
constexpr size_t scale_of(size_t input) { return kPositionIds + input - kWords; }
constexpr size_t zero_of(size_t input) { return scale_of(input) + kMask - kWords; }

void check_quantization(const InferContext& ctx) {
  for (size_t i = kWords; i <= kBias; ++i) {
    ctx.require_type(i, types(DType::kInt8, DType::kUint8));
    if (ctx.has_input(i) && !(ctx.has_input(scale_of(i)) && ctx.has_input(zero_of(i)))) {
      reject("input {} needs a scale and a zero point, inputs {} and {}", i, scale_of(i), zero_of(i));
    }
    ctx.require_type(scale_of(i), types(DType::kFloat32));
    if (ctx.dtype(i) != DType::kUnknown) ctx.require_type(zero_of(i), types(ctx.dtype(i)));
    ctx.require_scalar(scale_of(i));
    ctx.require_scalar(zero_of(i));
  }
}

void infer_embed(InferContext& ctx) {
  for (const size_t i : {kWords, kPositions, kScale, kBias}) {
    if (!ctx.has_input(i)) reject("input {} may not be omitted", i);
  }
  if (ctx.has_input(kSegmentIds) != ctx.has_input(kSegments)) reject("segment ids and their table must come together");
  ctx.require_rank(kIds, 2);
  const Dim batch = ctx.shape(kIds).dim(0), length = ctx.shape(kIds).dim(1), hidden = ctx.shape(kWords).dim(1);
  for (const size_t i : {kIds, kSegmentIds, kMask}) {
    ctx.require_type(i, kIndexTypes);
    ctx.require_shape(i, {batch, length});
  }
  for (const size_t i : {kWords, kPositions, kSegments}) ctx.require_shape(i, {kUnknownDim, hidden});
  for (const size_t i : {kScale, kBias}) ctx.require_shape(i, {hidden});
  DType dtype = DType::kFloat32;
  if (is_quantized(ctx)) {
    check_quantization(ctx);
  } else {
    ctx.require_type(kPositionIds, kIndexTypes);
    ctx.require_shape(kPositionIds, {kUnknownDim, length});
    ctx.require_broadcasts_to(kPositionIds, {batch, length});
    dtype = ctx.require_same_type(kWords, kMask, kFloatTypes);
  }
  ctx.set_output(0, dtype, {batch, length, hidden});
  ctx.set_output(1, DType::kInt32, {batch});
  ctx.set_output(2, dtype, {batch, length, hidden});
}

// Elements of `input` as float32 or wider. The operator does not ask for widening, which would convert whole tables to
// read a few rows.
Tensor as_floats(RunContext& ctx, size_t input, const Tensor& elements) {
  if (is_quantized(ctx)) {
    return ctx.apply("DequantizeLinear",
                     {elements, ctx.input(scale_of(input)).view({}), ctx.input(zero_of(input)).view({})});
  }
  return is_in(elements.dtype(), kHalfTypes) ? convert_fast(elements, DType::kFloat32) : elements;
}

Tensor look_up(RunContext& ctx, size_t table, const Tensor& ids) {
  const Dim rows = ctx.input(table).shape()[0];
  for (const int64_t id : ids.to_ints()) {
    if (id < 0 || id >= rows) reject("id {} is outside the {} rows of input {}", id, rows, table);
  }
  return as_floats(ctx, table, ctx.apply("Gather", {ctx.input(table), ids}));
}

Tensor position_ids(const RunContext& ctx) {
  if (!is_quantized(ctx) && ctx.has_input(kPositionIds)) return ctx.input(kPositionIds);
  Tensor ids(DType::kInt64, {ctx.input(kIds).shape()[1]});
  for (size_t i = 0; i < ids.count(); ++i) ids.data<int64_t>()[i] = static_cast<int64_t>(i);
  return ids;
}

// How many tokens of each sequence the mask lets through.
Tensor mask_lengths(const RunContext& ctx) {
  Tensor lengths = Tensor::zeros(DType::kInt32, ctx.output_type(1).shape);
  if (!ctx.has_input(kMask)) return lengths;
  const Tensor& mask = ctx.input(kMask);
  for (size_t i = 0; i < mask.count(); ++i) lengths.data<int32_t>()[i / mask.size(1)] += mask.int_at(i) == 1 ? 1 : 0;
  return lengths;
}

void run_embed(RunContext& ctx) {
  Tensor sum = ctx.apply("Add", {look_up(ctx, kWords, ctx.input(kIds)), look_up(ctx, kPositions, position_ids(ctx))});
  if (ctx.has_input(kSegments)) sum = ctx.apply("Add", {sum, look_up(ctx, kSegments, ctx.input(kSegmentIds))});
  const Tensor y = ctx.apply("LayerNormalization",
                             {sum, as_floats(ctx, kScale, ctx.input(kScale)), as_floats(ctx, kBias, ctx.input(kBias))},
                             Attributes().set_float("epsilon", ctx.attr_float("epsilon")));
  const DType dtype = ctx.output_type(0).dtype;
  ctx.set_output(0, convert_fast(y, dtype));
  if (ctx.output_count() > 1) ctx.set_output(1, mask_lengths(ctx));
  if (ctx.output_count() > 2) ctx.set_output(2, convert_fast(sum, dtype));
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.EmbedLayerNormalization",
     .infer = infer_embed,
     .run = run_embed,
     .inputs = {1, 9},
     .outputs = {1, 3},
     .attributes = "epsilon=1e-12 mask_index_type"},
    {.name = "com.microsoft.QEmbedLayerNormalization",
     .infer = infer_embed,
     .run = run_embed,
     .inputs = {1, 18},
     .outputs = {1, 2},
     .attributes = "epsilon=1e-12"},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
