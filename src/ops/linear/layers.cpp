#include "ops/linear/layers.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_set>

#include "graph/algorithms.h"
#include "kernels/elementwise/cast.h"
#include "kernels/gemm/linear.h"
#include "kernels/ggml/product.h"
#include "ops/expr/idioms.h"
#include "ops/invoke.h"
#include "ops/packed_source.h"
#include "ops/quantized/narrowing.h"

namespace weft {
namespace {

using kernels::GgmlType;

constexpr size_t kBias = 2;

Dim weights_in(Dim bytes, const GgmlType& type) {
  return bytes / static_cast<Dim>(type.block_bytes) * static_cast<Dim>(type.block_size());
}

// Checks the matrix, and returns how many weights a row has.
Dim infer_row_length(const InferContext& ctx) {
  const GgmlType* type = ggml_type_of(ctx.attributes());
  ctx.require_type(kLayerWeights, type != nullptr ? types(DType::kUint8) : kHalfTypes | types(DType::kFloat32));
  ctx.require_rank(kLayerWeights, 2);
  const Dim length = ctx.shape(kLayerWeights).dim(1);
  if (length == 0) reject("the rows of the weights are empty");
  if (type == nullptr) return length;
  if (!is_known(length)) return kUnknownDim;
  if (length % static_cast<Dim>(type->block_bytes) != 0) {
    reject("a row of {} bytes is not a whole number of {} blocks, which have {}", length, type->name,
           type->block_bytes);
  }
  return weights_in(length, *type);
}

void pack_layer(PackContext& ctx) {
  const GgmlType* type = ggml_type_of(ctx.attributes());
  const Tensor* rows = ctx.constant(kLayerWeights);
  if (type != nullptr && rows != nullptr) ctx.set_packed(std::make_unique<GgmlWeights>(*rows, *type), {kLayerWeights});
}

// `own` holds the matrix if it was not packed at load.
const kernels::GgmlMatrix& packed_matrix(const RunContext& ctx, std::optional<GgmlWeights>& own) {
  if (const auto* packed = ctx.packed<GgmlWeights>()) return packed->matrix();
  return own.emplace(ctx.input(kLayerWeights), *ggml_type_of(ctx.attributes())).matrix();
}

void infer_linear(InferContext& ctx) {
  const Dim k = infer_row_length(ctx);
  const Dim n = ctx.shape(kLayerWeights).dim(0);
  for (const size_t input : {size_t{0}, kBias}) ctx.require_type(input, types(DType::kFloat32));
  ctx.require_rank(0, 1, kMaxRank);
  ctx.require_shape(kBias, {n});
  Shape y = ctx.shape(0);
  if (dims_conflict(y.dim(-1), k)) reject("the input has shape {}: expected {} columns", y, k);
  if (y.has_rank()) y[y.rank() - 1] = n;
  ctx.set_output(0, DType::kFloat32, y);
}

void run_linear(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const Tensor& weights = ctx.input(kLayerWeights);
  const size_t m = x.count() / x.size(-1);
  const auto* bias = ctx.optional_data<float>(kBias);
  auto* y = ctx.output(0).data<float>();
  if (weights.dtype() != DType::kUint8) {
    return kernels::linear({m, weights.size(0), x.size(-1), x.data<float>(), weights.data(), weights.dtype(), bias, y});
  }
  std::optional<GgmlWeights> own;
  kernels::ggml_product(m, x.data<float>(), packed_matrix(ctx, own), bias, y);
}

expr::Var matrix_as_floats(const expr::Expansion& e) {
  using namespace expr;
  const Var stored = e.input(kLayerWeights);
  return e.attr("ggml_type") != nullptr ? op_as_node(e, kEmbeddingOp, {iota(size_of(stored, 0)), stored})
                                        : cast(stored, DType::kFloat32);
}

void expand_linear(expr::Expansion& e) {
  e.set(0, plus_any(matmul(e.input(), transposed(matrix_as_floats(e))), e.input(kBias)));
}

void infer_transposed_linear(InferContext& ctx) {
  const Dim length = infer_row_length(ctx), rows = ctx.shape(kLayerWeights).dim(0);
  ctx.require_type(0, types(DType::kFloat32));
  ctx.require_rank(0, 1, kMaxRank);
  Shape y = ctx.shape(0);
  if (rows == 0 || dims_conflict(y.dim(-1), rows)) reject("the input has shape {}: expected {} columns", y, rows);
  if (y.has_rank()) y[y.rank() - 1] = length;
  ctx.set_output(0, DType::kFloat32, y);
}

void run_transposed_linear(RunContext& ctx) {
  const Tensor &x = ctx.input(0), &weights = ctx.input(kLayerWeights);
  Tensor& y = ctx.output(0);
  const size_t length = y.size(-1);
  std::optional<GgmlWeights> own;
  const kernels::GgmlMatrix* matrix = weights.dtype() == DType::kUint8 ? &packed_matrix(ctx, own) : nullptr;
  const auto read_row = [&](size_t row, float* target) {
    if (matrix != nullptr) return kernels::read_column(*matrix, row, target);
    const std::byte* source = weights.data() + row * length * width_of(weights.dtype());
    if (weights.dtype() == DType::kFloat32) return void(std::memcpy(target, source, length * sizeof(float)));
    kernels::find_cast_loop(weights.dtype(), DType::kFloat32)(source, target, length);
  };
  kernels::transposed_linear({y.count() / length, x.size(-1), length, x.data<float>(), read_row, y.data<float>()});
}

void expand_transposed_linear(expr::Expansion& e) { e.set(0, matmul(e.input(), matrix_as_floats(e))); }

void infer_embedding(InferContext& ctx) {
  const Dim length = infer_row_length(ctx);
  ctx.require_type(0, kIndexTypes);
  Shape y = ctx.shape(0);
  if (y.has_rank()) y.push_back(length);
  ctx.set_output(0, DType::kFloat32, y);
}

void run_embedding(RunContext& ctx) {
  const Tensor& weights = ctx.input(kLayerWeights);
  const std::vector<int64_t> ids = ctx.input(0).to_ints();
  for (const int64_t id : ids) {
    if (id < 0 || id >= weights.shape()[0])
      reject("the id {} is outside the {} rows of the table", id, weights.size(0));
  }
  if (weights.dtype() != DType::kUint8) {
    return ctx.set_output(0, convert_fast(ctx.apply("Gather", {weights, ctx.input(0)}), DType::kFloat32));
  }
  std::optional<GgmlWeights> own;
  const kernels::GgmlMatrix& matrix = packed_matrix(ctx, own);
  auto* y = ctx.output(0).data<float>();
  for (const int64_t id : ids) {
    kernels::read_column(matrix, static_cast<size_t>(id), y);
    y += matrix.depth();
  }
}

void expand_embedding(expr::Expansion& e) {
  if (e.attr("ggml_type") != nullptr) e.refuse("quantised weights");
  e.set(0, expr::gather(e.input(kLayerWeights), expr::not_negative(e.input(), "id")));
}

constexpr OpDef kOps[] = {
    {.name = kLinearOp,
     .infer = infer_linear,
     .run = run_linear,
     .inputs = {2, 3},
     .attributes = "ggml_type",
     .traits = kSharesPacking,
     .work = Work::kPackedMatrixProduct,
     .pack = pack_layer,
     .expand = expand_linear},
    {.name = kTransposedLinearOp,
     .infer = infer_transposed_linear,
     .run = run_transposed_linear,
     .inputs = {2},
     .attributes = "ggml_type",
     .traits = kSharesPacking,
     .work = Work::kPackedMatrixProduct,
     .pack = pack_layer,
     .expand = expand_transposed_linear},
    {.name = kEmbeddingOp,
     .infer = infer_embedding,
     .run = run_embedding,
     .inputs = {2},
     .attributes = "ggml_type",
     // Folding it would widen a whole table.
     .traits = kSharesPacking | kDequantizes,
     .input_types = {.int64 = {0}},
     .work = Work::kLookup,
     .pack = pack_layer,
     .expand = expand_embedding},
};
const OpRegistration kRegistered(kOps);

}  // namespace

const GgmlType* ggml_type_of(const Attributes& attributes) {
  const Attribute* name = attributes.find("ggml_type");
  if (name == nullptr) return nullptr;
  const GgmlType* type = kernels::find_ggml_type(name->as_string());
  if (type == nullptr) fail(ErrorCode::kUnsupported, "the ggml_type \"{}\" is not supported", name->as_string());
  return type;
}

GgmlWeights::GgmlWeights(const Tensor& rows, const GgmlType& type)
    : shape_(rows.shape()),
      matrix_{&type, rows.size(0), rows.size(1) / type.block_bytes},
      words_(Buffer::of<uint32_t>(checked_mul(kernels::panel_count(matrix_.columns), matrix_.panel_words()))) {
  if (!kernels::has_finite_scales(type, rows.data<uint8_t>(), rows.count() / type.block_bytes)) {
    reject("the weights are damaged: a block's scale is not finite");
  }
  matrix_.words = words_.data<uint32_t>();
  kernels::pack_ggml(rows.data<uint8_t>(), matrix_);
}

GgmlWeights::GgmlWeights(std::span<const GgmlWeights* const> parts)
    : shape_(parts[0]->shape_), matrix_(parts[0]->matrix_) {
  for (const GgmlWeights* part : parts.subspan(1)) matrix_.columns += part->matrix_.columns;
  shape_[0] = static_cast<Dim>(matrix_.columns);
  words_ = Buffer::of<uint32_t>(checked_mul(kernels::panel_count(matrix_.columns), matrix_.panel_words()));
  uint32_t* next = matrix_.words = words_.data<uint32_t>();
  for (const GgmlWeights* part : parts) {
    next = std::copy(part->matrix_.words, part->matrix_.panel(kernels::panel_count(part->matrix_.columns)), next);
  }
}

const GgmlWeights* GgmlWeights::of(const Constant& constant) {
  const auto* source = dynamic_cast<const PackedSource*>(constant.source());
  return source != nullptr ? dynamic_cast<const GgmlWeights*>(source->packed.get()) : nullptr;
}

Tensor GgmlWeights::unpack(size_t) const {
  Tensor rows(DType::kUint8, shape_);
  kernels::unpack_ggml(matrix_, rows.data<uint8_t>());
  return rows;
}

bool GgmlWeights::serves(const OpDef& op, const Attributes& attributes) const {
  const Attribute* name = attributes.find("ggml_type");
  return op.pack == pack_layer && name != nullptr && name->as_string() == matrix_.type->name;
}

bool quantize_rows(const Tensor& rows, const GgmlType& type, uint8_t* target) {
  const NarrowMatrix matrix(convert_fast(rows, DType::kFloat32), kernels::grid_of(type));
  matrix.store(type, target);
  return matrix.is_sound();
}

int64_t weights_in_blocks(const Graph& graph) {
  std::unordered_set<const void*> seen;
  int64_t more = 0;
  for_each_graph(graph, [&](const Graph& current) {
    for (const NodeId id : current.node_ids()) {
      const Node& node = current.node(id);
      if (!is_layer(node) || node.input(kLayerWeights) == kNoId) continue;
      const GgmlType* type = ggml_type_of(node.attributes);
      const Constant* rows = current.value(node.input(kLayerWeights)).constant.get();
      if (type == nullptr || rows == nullptr || !seen.insert(rows).second) continue;
      const auto bytes = static_cast<Dim>(rows->count());
      more += weights_in(bytes, *type) - bytes;
    }
  });
  return more;
}

}  // namespace weft
