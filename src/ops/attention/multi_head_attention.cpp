// onnxruntime's MultiHeadAttention, and its Attention, which also projects the input to queries, keys and values.
#include <memory>
#include <vector>

#include "kernels/gemm/gemm.h"
#include "ops/attention/expansions.h"
#include "ops/attention/head_view.h"
#include "ops/attention/inputs.h"
#include "ops/linear/packed_matrices.h"

namespace weft {
namespace {

// Where each operator has the inputs that they share.
struct Slots {
  size_t key_mask, score_bias, past_length;
};
template <class Input>
constexpr Slots kSlotsOf = {Input::kKeyMask, Input::kScoreBias, Input::kPastLength};

// Checks those inputs. `keys` is the length of the cache, which is all in use unless past_sequence_length is given.
void check_masks(const InferContext& ctx, Slots slots, const Shape& q, Dim keys) {
  if (ctx.has_input(slots.past_length)) keys = kUnknownDim;
  ctx.require_type(slots.past_length, kIndexTypes);
  ctx.require_scalar(slots.past_length);
  ctx.require_type(slots.score_bias, kAttentionTypes);
  ctx.require_broadcasts_to(slots.score_bias, {q[0], q[1], q[2], keys});
  ctx.require_type(slots.key_mask, types(DType::kInt32));
  if (ctx.shape(slots.key_mask).rank() == 4) fail(ErrorCode::kUnsupported, "a mask of rank 4 is not supported");
  ctx.require_rank(slots.key_mask, 1, 3);
}

// The key mask as a bias of shape [batch or 1, 1, queries or 1, keys or 1]. A masked key is only made unlikely.
Tensor bias_from_mask(const Tensor& mask, float masked, Dim batch, Dim queries, Dim keys) {
  const auto* given = mask.data<int32_t>();
  const Shape& shape = mask.shape();
  if (mask.rank() > 1) {
    const Dim rows = mask.rank() == 3 ? shape[1] : 1, columns = shape.dim(-1);
    if ((shape[0] != batch && shape[0] != 1) || (rows != queries && rows != 1) || (columns != keys && columns != 1)) {
      reject("the mask {} does not fit {} sequences of {} queries and {} keys", shape, batch, queries, keys);
    }
    Tensor bias(DType::kFloat32, {shape[0], 1, rows, columns});
    for (size_t i = 0; i < bias.count(); ++i) bias.data<float>()[i] = given[i] > 0 ? 0 : masked;
    return bias;
  }
  // Where each sequence ends, followed by where each starts, or by offsets that only a GPU needs.
  if (shape[0] != batch && shape[0] != 2 * batch && shape[0] != 3 * batch + 2) {
    reject("the mask has {} elements: expected {}, {} or {}", shape[0], batch, 2 * batch, 3 * batch + 2);
  }
  Tensor bias(DType::kFloat32, {batch, 1, 1, keys});
  auto* next = bias.data<float>();
  for (Dim i = 0; i < batch; ++i) {
    const Dim start = shape[0] == 2 * batch ? given[batch + i] : 0;
    for (Dim key = 0; key < keys; ++key) *next++ = key >= start && key < given[i] ? 0 : masked;
  }
  return bias;
}

// How many rows of a past of this length are in use.
size_t past_rows(const RunContext& ctx, Slots slots, size_t length, size_t added) {
  if (!ctx.has_input(slots.past_length)) return length;
  const int64_t most_past = static_cast<int64_t>(length) - static_cast<int64_t>(added);
  return length_at(ctx.input(slots.past_length), 0, 0, most_past, "past_sequence_length");
}

void attend_masked(RunContext& ctx, Slots slots, const HeadView& q, const HeadView& k, const HeadView& v, size_t past,
                   DType kv_type = DType::kFloat32) {
  kernels::Attention problem = attention_problem(ctx, q, k, v, view_heads(ctx.output(0), q.heads));
  const std::vector<kernels::KeySpan> spans(q.batch, {k.length, static_cast<int64_t>(past)});
  problem.kv_type = kv_type;
  problem.spans = spans.data();
  problem.causal = ctx.attr_flag("unidirectional") && q.length > 1;

  kernels::ScoreStep steps[2];
  size_t step_count = 0;
  if (ctx.has_input(slots.score_bias)) {
    const Tensor& bias = ctx.input(slots.score_bias);
    if (bias.shape().dim(-1) < static_cast<Dim>(k.length)) reject("expected attention_bias to cover {} keys", k.length);
    steps[step_count++].operand = broadcast_heads(bias);
  }
  Tensor mask;
  if (ctx.has_input(slots.key_mask)) {
    mask = bias_from_mask(ctx.input(slots.key_mask), ctx.attr_float("mask_filter_value"), q.batch, q.length, k.length);
    steps[step_count++].operand = broadcast_heads(mask);
  }
  problem.steps = {steps, step_count};
  if (ctx.output_count() > 3) {
    problem.scores = ctx.output(3).data();
    problem.stage = kernels::ScoreStage::kMasked;
    problem.hidden_score = -__FLT_MAX__;
  }
  kernels::attend(problem);
}

// MultiHeadAttention.

// An input of shape [batch, length, heads, parts, size] holds that many operands.
Shape infer_parts(const InferContext& ctx, size_t input, Dim heads, Dim parts) {
  const Shape& shape = ctx.shape(input);
  ctx.require_shape(input, {kUnknownDim, kUnknownDim, heads, parts, kUnknownDim});
  return {shape.dim(0), heads, shape.dim(1), shape.dim(4)};
}

HeadView view_part(const Tensor& tensor, size_t part) {
  const Shape& shape = tensor.shape();
  HeadView view = view_heads(tensor.view({shape[0], shape[1], shape.product(2)}), tensor.size(2) * tensor.size(3));
  view = view.slice_heads(part, tensor.size(2));
  view.head_stride *= tensor.size(3);
  return view;
}

void infer_multi_head(InferContext& ctx) {
  using namespace multi_head_inputs;
  if (ctx.has_input(kCacheIndirection)) fail(ErrorCode::kUnsupported, "cache_indirection is not supported");
  const DType dtype = ctx.require_same_type(kQuery, kBias + 1, kAttentionTypes);
  const DType past_type = ctx.require_same_type(kPastKey, kPastLength, kAttentionTypes);
  const DType cache_type = ctx.has_input(kPastKey) ? past_type : dtype;
  const int64_t heads = head_count(ctx, "num_heads");
  Shape q, k, v;
  if (!ctx.has_input(kKey)) {
    if (ctx.has_input(kValue)) reject("expected a key with the value");
    q = k = v = infer_parts(ctx, kQuery, heads, 3);
  } else {
    ctx.require_rank(kQuery, 3);
    q = infer_heads(ctx, kQuery, heads);
    k = ctx.has_input(kValue) ? infer_heads(ctx, kKey, heads) : infer_parts(ctx, kKey, heads, 2);
    v = ctx.has_input(kValue) ? infer_heads(ctx, kValue, heads) : k;
  }
  check_heads(q, k, v);
  ctx.require_shape(kBias, {mul_dims(heads, add_dims(mul_dims(q[3], 2), v[3]))});
  const Dim past = infer_past(ctx, kPastKey, k, v);
  const bool shares_buffer = ctx.has_input(kPastLength);
  const Dim capacity = shares_buffer ? past : add_dims(past, k[2]);
  check_masks(ctx, kSlotsOf<Input>, q, capacity);

  ctx.set_output(0, dtype, {q[0], q[2], mul_dims(heads, v[3])});
  ctx.set_output(1, cache_type, {q[0], heads, capacity, k[3]});
  ctx.set_output(2, cache_type, {q[0], heads, capacity, v[3]});
  const Dim keys = shares_buffer ? add_dims(ctx.constant_int(kPastLength).value_or(kUnknownDim), k[2]) : capacity;
  if (is_known(keys) && keys < 0) reject("past_sequence_length is negative");
  ctx.set_output(3, dtype, {q[0], heads, q[2], keys});
}

void run_multi_head(RunContext& ctx) {
  using namespace multi_head_inputs;
  const auto heads = static_cast<size_t>(ctx.attr_int("num_heads"));
  const DType kv_type = settle_past(ctx, kPastKey, !ctx.has_input(kPastLength));
  HeadView views[3];
  Tensor biased[3], caches[3];
  size_t past = 0;
  for (size_t i = kQuery, bias_offset = 0; i <= kValue; ++i) {
    // An omitted input is packed into the last one that is given.
    const size_t source = ctx.has_input(i) ? i : ctx.has_input(kKey) ? kKey : kQuery;
    const Tensor& input = ctx.input(source);
    HeadView& view = views[i];
    view = input.rank() == 5 ? view_part(input, i - source) : view_heads(input, heads);
    // Keys and values that come split into heads are a cache, which holds its bias already.
    if (ctx.has_input(kBias) && input.rank() != 4) {
      const auto hidden = static_cast<Dim>(heads * view.size);
      Tensor dense = input.rank() == 3 ? input : Tensor(DType::kFloat32, {input.shape()[0], input.shape()[1], hidden});
      if (input.rank() != 3) copy_heads(view, view_heads(dense, heads));
      biased[i] = ctx.apply("Add", {dense, ctx.input(kBias).view({hidden}, bias_offset)});
      view = view_heads(biased[i], heads);
    }
    bias_offset += heads * view.size;
    if (i == kQuery) continue;
    const size_t cache = kPastKey + i - kKey;
    past = past_rows(ctx, kSlotsOf<Input>, past_length(ctx, cache), view.length);
    view = append_to_past(ctx, cache, past, view, i, caches[i]);
  }
  attend_masked(ctx, kSlotsOf<Input>, views[kQuery], views[kKey], views[kValue], past, kv_type);
}

// Attention.

void pack_projecting(PackContext& ctx) {
  using namespace projecting_inputs;
  if (const Tensor* weights = ctx.constant(kWeights)) {
    ctx.set_packed(std::make_unique<PackedMatrices>(*weights, false), {kWeights});
  }
}

void infer_projecting(InferContext& ctx) {
  using namespace projecting_inputs;
  if (ctx.attr_flag("do_rotary")) fail(ErrorCode::kUnsupported, "do_rotary is not supported");
  const DType dtype = ctx.require_same_type(kInput, kBias + 1, kAttentionTypes);
  ctx.require_type(kPast, kAttentionTypes);
  ctx.require_rank(kInput, 3);
  const Shape& x = ctx.shape(kInput);
  const int64_t heads = head_count(ctx, "num_heads");
  const Dim columns = ctx.shape(kWeights).dim(1);
  const auto sizes = ctx.attr_ints("qkv_hidden_sizes");
  if (!sizes.empty() && (sizes.size() != 3 || sizes[0] != sizes[1] || sizes[0] <= 0 || sizes[2] <= 0)) {
    reject("qkv_hidden_sizes is {}: expected three positive sizes, the first two equal", sizes);
  }
  const Dim size = sizes.empty() ? divide_among_heads(columns, 3 * heads) : divide_among_heads(sizes[0], heads);
  const Dim value_size = sizes.empty() ? size : divide_among_heads(sizes[2], heads);
  ctx.require_shape(kWeights, {x.dim(2), mul_dims(heads, add_dims(mul_dims(size, 2), value_size))});
  ctx.require_shape(kBias, {columns});

  const bool shares_buffer = ctx.has_input(kPastLength);
  if (shares_buffer != ctx.attr_flag("past_present_share_buffer") || (shares_buffer && !ctx.has_input(kPast))) {
    reject("expected past_present_share_buffer and past_sequence_length together, with a past");
  }
  if ((ctx.has_input(kPast) || ctx.output_count() > 1) && dims_conflict(size, value_size)) {
    reject("a cache needs keys and values of one size");
  }
  ctx.require_shape(kPast, {2, x.dim(0), heads, kUnknownDim, size});
  const Dim capacity = add_dims(ctx.has_input(kPast) ? ctx.shape(kPast).dim(3) : 0, shares_buffer ? 0 : x.dim(1));
  check_masks(ctx, kSlotsOf<Input>, {x.dim(0), heads, x.dim(1), size}, capacity);
  ctx.set_output(0, dtype, {x.dim(0), x.dim(1), mul_dims(heads, value_size)});
  ctx.set_output(1, dtype, {2, x.dim(0), heads, capacity, size});
}

Tensor project(const RunContext& ctx) {
  using namespace projecting_inputs;
  const Tensor& x = ctx.input(kInput);
  std::unique_ptr<PackedMatrices> own;
  const auto* weights = ctx.packed<PackedMatrices>();
  if (weights == nullptr) weights = (own = std::make_unique<PackedMatrices>(ctx.input(kWeights), false)).get();
  Tensor y(DType::kFloat32, {x.shape()[0], x.shape()[1], ctx.input(kWeights).shape()[1]});
  kernels::gemm({x.shape().count(0, 2),
                 y.size(2),
                 x.size(2),
                 x.data<float>(),
                 x.size(2),
                 weights->matrix(0),
                 y.data<float>(),
                 y.size(2),
                 {.bias = ctx.optional_data<float>(kBias), .activation = {}}});
  return y;
}

// The keys, or the values, of a cache of shape [2, batch, heads, length, size].
HeadView view_half(const Tensor& cache, size_t half) {
  return view_heads(cache.view(cache.shape().slice(1), half * (cache.count() / 2)));
}

void run_projecting(RunContext& ctx) {
  using namespace projecting_inputs;
  const auto heads = static_cast<size_t>(ctx.attr_int("num_heads"));
  const Tensor qkv = project(ctx);
  HeadView q = view_heads(qkv);
  const size_t value_size = ctx.output(0).size(2) / heads;
  q.size = q.head_stride = (q.size / heads - value_size) / 2;
  q.heads = heads;
  HeadView kv[2] = {q.slice_heads(heads, heads), q.slice_heads(2 * heads, heads)};
  kv[1].size = kv[1].head_stride = value_size;

  Tensor present = ctx.output_count() > 1 ? ctx.output(1) : Tensor();
  const size_t past = past_rows(ctx, kSlotsOf<Input>, ctx.has_input(kPast) ? ctx.input(kPast).size(3) : 0, q.length);
  if (!present && past != 0) {
    Shape shape = ctx.input(kPast).shape();
    shape[3] = static_cast<Dim>(past + q.length);
    present = Tensor(DType::kFloat32, shape);
  }
  for (size_t half = 0; present && half < 2; ++half) {
    extend_cache(past != 0 ? view_half(ctx.input(kPast), half) : HeadView{}, past, kv[half], view_half(present, half));
    kv[half] = view_half(present, half).slice_rows(0, past + q.length);
  }
  attend_masked(ctx, kSlotsOf<Input>, q, kv[0], kv[1], past);
}

std::optional<size_t> projection_channel_axis(const Attributes&, size_t index, size_t rank) {
  return index == 1 ? std::optional(rank - 1) : std::nullopt;
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.MultiHeadAttention",
     .infer = infer_multi_head,
     .run = run_multi_head,
     .inputs = {1, 10},
     .outputs = {1, 4},
     .attributes = "mask_filter_value=-10000.0 num_heads scale unidirectional=0",
     .widen = kWidenHalves | kExceptCaches,
     .kv_cache_inputs = 1 << multi_head_inputs::kPastKey | 1 << multi_head_inputs::kPastValue,
     .infer_reads = {multi_head_inputs::kPastLength},
     .work = Work::kDense,
     .expand = expr::expand_multi_head},
    {.name = "com.microsoft.Attention",
     .infer = infer_projecting,
     .run = run_projecting,
     .inputs = {2, 7},
     .outputs = {1, 2},
     .attributes = "do_rotary=0 mask_filter_value=-10000.0 num_heads past_present_share_buffer=0 qkv_hidden_sizes "
                   "rotary_embedding_dim scale unidirectional=0",
     .widen = kWidenHalves,
     .work = Work::kProjection,
     .weight_channel_axis = projection_channel_axis,
     .pack = pack_projecting,
     .expand = expr::expand_projecting},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
