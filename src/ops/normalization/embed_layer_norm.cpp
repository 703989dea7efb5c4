// The first layer of BERT: word, position and segment embeddings, summed and normalised.
#include "ops/expr/idioms.h"

namespace weft {
namespace {

using namespace expr;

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

// The expansion refuses these ids too, but cannot say which one is wrong.
void check_ids(const InferContext& ctx) {
  if (ctx.constant(kIds) == nullptr) return;
  const auto check = [&](Input table, int64_t id) {
    const Dim rows = ctx.shape(table).dim(0);
    if (is_known(rows) && (id < 0 || id >= rows))
      reject("id {} is outside the {} rows of input {}", id, rows, static_cast<int>(table));
  };
  const auto check_all = [&](Input table, Input input) {
    const Tensor* ids = ctx.constant(input);
    for (size_t i = 0; ids != nullptr && i < ids->count(); ++i) check(table, ids->int_at(i));
  };
  check_all(kWords, kIds);
  if (!is_quantized(ctx) && ctx.has_input(kPositionIds)) {
    check_all(kPositions, kPositionIds);
  } else if (ctx.constant(kIds)->count() > 0) {
    for (Dim position = 0; position < ctx.shape(kIds)[1]; ++position) check(kPositions, position);
  }
  check_all(kSegments, kSegmentIds);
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
  check_ids(ctx);
  ctx.set_output(0, dtype, {batch, length, hidden});
  ctx.set_output(1, DType::kInt32, {batch});
  ctx.set_output(2, dtype, {batch, length, hidden});
}

// The operator does not ask for widening, which would convert whole tables to read a few rows.
void expand_embed(Expansion& e) {
  const bool quantized = is_quantized(e.op_context());
  const auto as_floats = [&](Input input, Var elements) {
    if (!quantized) return widen(elements);
    const auto parameter = [&](size_t index) { return op("Squeeze", e.input(index)); };
    return op("DequantizeLinear", elements, parameter(scale_of(input)), parameter(zero_of(input)));
  };
  const auto rows = [&](Input table, Var ids) { return as_floats(table, gather(e.input(table), ids)); };
  const auto given = [&](Input ids) { return not_negative(e.input(ids), "id"); };
  const Var ids = e.input(kIds), mask = e.input(kMask);
  Var sum = rows(kWords, given(kIds));
  sum = sum + rows(kPositions, !quantized && e.input(kPositionIds) ? given(kPositionIds) : iota(size_of(ids, 1)));
  if (e.input(kSegments)) sum = sum + rows(kSegments, given(kSegmentIds));
  e.set(0, op("LayerNormalization", {sum, as_floats(kScale, e.input(kScale)), as_floats(kBias, e.input(kBias))},
              {{"epsilon", e.float_attr("epsilon")}}));
  // How many tokens of each sequence the mask lets through.
  if (e.wants(1)) e.set(1, reduce_sum(cast(mask ? equal(mask, 1) : zeros_like(ids), DType::kInt32), ints({1}), false));
  e.set(2, sum);
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.EmbedLayerNormalization",
     .infer = infer_embed,
     .inputs = {1, 9},
     .outputs = {1, 3},
     .attributes = "epsilon=1e-12 mask_index_type",
     .infer_reads = {kIds, kSegmentIds, kPositionIds},
     .expand = expand_embed},
    {.name = "com.microsoft.QEmbedLayerNormalization",
     .infer = infer_embed,
     .inputs = {1, 18},
     .outputs = {1, 2},
     .attributes = "epsilon=1e-12",
     .infer_reads = {kIds, kSegmentIds},
     .expand = expand_embed},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
