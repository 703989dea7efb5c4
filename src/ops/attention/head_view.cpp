#include "ops/attention/head_view.h"

#include <cmath>
#include <cstring>

#include "kernels/movement/copy.h"
#include "ops/invoke.h"

namespace weft {
namespace {

HeadView advanced(HeadView view, size_t elements) {
  if (view.data != nullptr) view.data = static_cast<std::byte*>(view.data) + elements * view.width;
  return view;
}

Shape shape_of(size_t a, size_t b, size_t c, size_t d) {
  return {static_cast<Dim>(a), static_cast<Dim>(b), static_cast<Dim>(c), static_cast<Dim>(d)};
}

Shape strides_of(const HeadView& view) {
  return shape_of(view.batch_stride, view.head_stride, view.row_stride, view.column_stride);
}

}  // namespace

HeadView HeadView::slice_batch(size_t first, size_t count) const {
  HeadView part = advanced(*this, first * batch_stride);
  part.batch = count;
  return part;
}

HeadView HeadView::slice_heads(size_t first, size_t count) const {
  HeadView part = advanced(*this, first * head_stride);
  part.heads = count;
  return part;
}

HeadView HeadView::slice_rows(size_t first, size_t count) const {
  HeadView part = advanced(*this, first * row_stride);
  part.length = count;
  return part;
}

HeadView view_heads(const Tensor& tensor, size_t heads) {
  const bool merged = tensor.rank() == 3;
  HeadView view;
  view.data = const_cast<std::byte*>(tensor.data());
  view.width = width_of(tensor.dtype());
  view.batch = tensor.size(0);
  view.heads = merged ? heads : tensor.size(1);
  view.length = tensor.size(-2);
  view.size = tensor.size(-1) / (merged ? heads : 1);
  view.row_stride = tensor.size(-1);
  view.head_stride = merged ? view.size : view.length * view.size;
  view.batch_stride = view.heads * view.length * view.size;
  return view;
}

Shape infer_heads(const InferContext& ctx, size_t input, Dim heads) {
  ctx.require_rank(input, 3, 4);
  const Shape& shape = ctx.shape(input);
  if (shape.rank() == 3) return {shape[0], heads, shape[1], divide_among_heads(shape[2], heads)};
  if (!shape.has_rank()) return Shape::filled(4, kUnknownDim);
  if (dims_conflict(shape[1], heads)) reject("expected {} heads in {}", heads, shape);
  return shape;
}

kernels::Heads broadcast_heads(const Tensor& tensor) {
  size_t strides[4] = {}, stride = 1;
  for (size_t i = 1; i <= tensor.rank(); ++i) {
    const size_t size = tensor.size(-static_cast<int64_t>(i));
    strides[4 - i] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return {const_cast<std::byte*>(tensor.data()), strides[0], strides[1], strides[2], strides[3]};
}

int64_t head_count(const OpContext& ctx, const char* name) {
  const int64_t heads = ctx.attr_int(name);
  if (heads <= 0 || heads > 1 << 20) reject("{} is {}: expected a positive number of heads", name, heads);
  return heads;
}

Dim divide_among_heads(Dim whole, Dim parts) {
  if (!is_known(whole) || !is_known(parts)) return kUnknownDim;
  if (parts <= 0 || whole % parts != 0) reject("cannot divide {} evenly among {} heads", whole, parts);
  return whole / parts;
}

void check_heads(const Shape& q, const Shape& k, const Shape& v) {
  if (dims_conflict(q[0], k[0]) || dims_conflict(q[3], k[3]) || shapes_conflict(k.slice(0, 3), v.slice(0, 3))) {
    reject("queries {}, keys {} and values {}, as [batch, heads, sequence, size], do not fit together", q, k, v);
  }
  divide_among_heads(q[1], k[1]);
}

Dim infer_past(const InferContext& ctx, size_t input, const Shape& k, const Shape& v) {
  if (ctx.has_input(input) != ctx.has_input(input + 1)) reject("expected past keys and past values together");
  const Dim length = ctx.has_input(input) ? ctx.shape(input).dim(2) : 0;
  ctx.require_shape(input, {k[0], k[1], length, k[3]});
  ctx.require_shape(input + 1, {v[0], v[1], length, v[3]});
  return length;
}

size_t length_at(const Tensor& lengths, size_t index, int64_t min, int64_t max, const char* name) {
  const int64_t length = lengths.int_at(index);
  if (length < min || length > max) reject("{} holds {}: expected {} to {}", name, length, min, max);
  return static_cast<size_t>(length);
}

void copy_heads(const HeadView& from, const HeadView& to) {
  const Shape sizes = shape_of(from.batch, from.heads, from.length, from.size);
  if (sizes.count() == 0) return;
  kernels::copy_strided(from.data, strides_of(from).dims(), to.data, strides_of(to).dims(), sizes.dims(), to.width);
}

void extend_cache(const HeadView& past, size_t kept, const HeadView& fresh, const HeadView& present) {
  if (past.data != present.data) copy_heads(past.slice_rows(0, kept), present);
  copy_heads(fresh, present.slice_rows(kept, fresh.length));
  const size_t used = kept + fresh.length, spare_bytes = (present.length - used) * present.size * present.width;
  for (size_t i = 0; spare_bytes != 0 && i < present.batch * present.heads; ++i) {
    std::memset(advanced(present, i * present.head_stride + used * present.size).data, 0, spare_bytes);
  }
}

HeadView as_cached(const HeadView& x, DType cache_type, Tensor& storage) {
  if (!is_in(cache_type, kHalfTypes)) return x;
  const Tensor dense(DType::kFloat32, shape_of(x.batch, x.heads, x.length, x.size));
  copy_heads(x, view_heads(dense));
  storage = convert_fast(dense, cache_type);
  return view_heads(storage);
}

DType settle_past(RunContext& ctx, size_t input, bool may_append) {
  if (!ctx.has_input(input)) return DType::kFloat32;
  Value& k = ctx.input_value(input);
  Value& v = ctx.input_value(input + 1);
  const DType dtype = k.storage().dtype();
  if (may_append && k.is_kv_cache() && v.is_kv_cache() && v.storage().dtype() == dtype) return dtype;
  for (Value* past : {&k, &v}) {
    if (is_in(past->storage().dtype(), kHalfTypes)) *past = convert_fast(past->tensor(), DType::kFloat32);
  }
  return DType::kFloat32;
}

size_t past_length(RunContext& ctx, size_t input) {
  return ctx.has_input(input) ? ctx.input_value(input).shape().size(2) : 0;
}

HeadView append_to_past(RunContext& ctx, size_t input, size_t kept, const HeadView& fresh, size_t output,
                        Tensor& storage) {
  if (ctx.has_input(input) && ctx.input_value(input).is_kv_cache() && kept == past_length(ctx, input)) {
    Value present = ctx.input_value(input).extended(kept + fresh.length);
    Tensor narrowed;
    const bool is_narrower = width_of(present.storage().dtype()) < fresh.width;
    const HeadView rows = is_narrower ? as_cached(fresh, present.storage().dtype(), narrowed) : fresh;
    storage = present.storage();
    copy_heads(rows, view_heads(storage).slice_rows(kept, fresh.length));
    ctx.set_output(output, std::move(present));
    return view_heads(storage).slice_rows(0, kept + fresh.length);
  }
  const HeadView past = ctx.has_input(input) ? view_heads(ctx.input(input)) : HeadView{};
  if (output < ctx.output_count()) {
    storage = ctx.output(output);
  } else if (kept == 0) {
    return fresh;
  } else {
    storage = Tensor(ctx.input(input).dtype(), shape_of(past.batch, past.heads, kept + fresh.length, past.size));
  }
  const HeadView present = view_heads(storage);
  extend_cache(past, kept, fresh, present);
  return present.slice_rows(0, kept + fresh.length);
}

float attention_scale(const OpContext& ctx, size_t head_size) {
  const float scale = ctx.attributes().get_float("scale", 0);
  return scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(head_size));
}

kernels::Attention attention_problem(const OpContext& ctx, const HeadView& q, const HeadView& k, const HeadView& v,
                                     const HeadView& y) {
  kernels::Attention problem;
  problem.batch = q.batch;
  problem.heads = q.heads;
  problem.queries = q.length;
  problem.keys = k.length;
  problem.head_size = q.size;
  problem.value_size = v.size;
  problem.group = q.heads / k.heads;
  problem.q = q;
  problem.k = k;
  problem.v = v;
  problem.y = y;
  problem.scale = attention_scale(ctx, q.size);
  problem.softcap = ctx.attributes().get_float("softcap", 0);
  return problem;
}

}  // namespace weft
