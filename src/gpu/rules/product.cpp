#include "gpu/rules/product.h"

#include <algorithm>

#include "ops/linear/product.h"
#include "ops/movement/int_list.h"

namespace weft::gpu {
namespace {

// A shader that adds up the products, and the part of the result that each of its workgroups takes.
struct Sums {
  const char* file;
  Dim rows, columns;
};

constexpr Sums kNarrow = {"narrow_product", 1, 8};
constexpr Sums kTiles[] = {{"tiled_product", 64, 64}, {"tiled_product", 32, 32}, {"tiled_product", 16, 16}};
constexpr Sums kNarrowOnSoftware = {"column_product", 1, 32};
constexpr Sums kTileOnSoftware = {"register_product", 16, 32};

constexpr Dim kMostNarrowRows = 4;
// With fewer workgroups, a large GPU would have idle cores, and a smaller tile is faster.
constexpr Dim kGroupsWanted = 128;

Dim tile_count(const ProductSizes& sizes, const Sums& sums) {
  return sizes.batches * ceil_div(sizes.rows, sums.rows) * ceil_div(sizes.columns, sums.columns);
}

// A tile of half the edge takes twice the depth at each step, which a shallow product does not have.
Sums choose_tile(const ProductSizes& sizes) {
  for (const Sums& tile : kTiles) {
    const Dim step_depth = 8 * kGroupSize / tile.rows;
    const bool is_mostly_empty = 2 * std::min(sizes.rows, sizes.columns) <= tile.rows;
    if (sizes.depth <= step_depth || (!is_mostly_empty && tile_count(sizes, tile) >= kGroupsWanted)) return tile;
  }
  return kTiles[std::size(kTiles) - 1];
}

Kernel with_sums(Kernel kernel, const Sums& sums) {
  return kernel.include("tiles")
      .include(sums.file)
      .constant("TILE_ROWS", sums.rows)
      .constant("TILE_COLUMNS", sums.columns);
}

void add_ggml_weights(Kernel& kernel, const View& panels) {
  const kernels::GgmlType& type = *panels.ggml_type;
  const bool has_signed_factors = type.factors == kernels::GgmlFactors::kTwoScales;
  kernel.include("ggml_weights")
      .constant("LOW_BITS", static_cast<Dim>(type.low.bits))
      .constant("HIGH_BITS", static_cast<Dim>(type.high.bits))
      .constant("MIDDLE_VALUE", type.has_minimum ? 0 : type.middle())
      .constant("MIDDLE_FACTOR", has_signed_factors ? type.middle_factor() : 0)
      .constant("FACTOR_KIND", static_cast<Dim>(type.factors))
      .flag("HAS_MINIMUM", type.has_minimum)
      .flag("HAS_CODEBOOK", type.coding == kernels::GgmlCoding::kCodebook)
      .input("b", panels, Access::kWords);
}

// The last two, which are zero along an axis that is broadcast.
Shape last_strides(const View& view) {
  const auto stride = [&](int64_t axis) { return view.shape.dim(axis) > 1 ? view.strides.dim(axis) : 0; };
  return {stride(-2), stride(-1)};
}

// The columns of a weight that one buffer holds.
struct Piece {
  Weights weights;
  Dim first_column, columns;
};

std::vector<Piece> pieces_of(const Weights& weights) {
  const View& whole = weights.values;
  const Dim columns = whole.shape.dim(-2);
  const Allocation& memory = *whole.memory;
  if (memory.pieces.empty()) return {{weights, 0, columns}};
  if (whole.ggml_type == nullptr && (whole.rank() != 2 || whole.offset != 0 || !whole.is_dense())) Step::decline();
  if (memory.pieces.all_rows != round_up<Dim>(columns, whole.ggml_type != nullptr ? kernels::kPanelColumns : 1))
    Step::decline();
  std::vector<Piece> pieces;
  for (const std::shared_ptr<Allocation>& buffer : memory.pieces.buffers) {
    const Dim first = std::ssize(pieces) * memory.pieces.rows;
    pieces.push_back({weights, first, std::min(memory.pieces.rows, columns - first)});
    pieces.back().weights.values.memory = buffer;
  }
  return pieces;
}

}  // namespace

void add_weights(Kernel& kernel, const Weights& weights, bool has_quads) {
  if (weights.values.ggml_type != nullptr) return add_ggml_weights(kernel, weights.values);
  has_quads = has_quads && weights.values.strides.dim(-1) == 1;
  kernel.include("matrix_weights")
      .flag("HAS_WEIGHT_QUADS", has_quads)
      .list("weight_strides", last_strides(weights.values))
      .list("scale_strides", last_strides(weights.scales))
      .list("zero_strides", last_strides(weights.zeros))
      .count("block", weights.block > 0 ? std::min<Dim>(weights.block, INT32_MAX) : INT32_MAX)
      .real("zero", weights.zero)
      .input("b", weights.values, has_quads ? Access::kQuads : Access::kElements)
      .input("scales", weights.scales)
      .input("zeros", weights.zeros);
}

void add_operands(Step& step, Kernel& kernel, const ProductSizes& sizes, const Epilogue& epilogue, const View& y) {
  const View bias = epilogue.bias ? step.reshape(epilogue.bias, {epilogue.bias.shape.product()}) : View();
  const View residual = epilogue.residual ? step.dense(epilogue.residual.expanded(y.shape)) : View();
  kernel.include("math product")
      .code(step.prepared().code)
      .count("batches", sizes.batches)
      .count("rows", sizes.rows)
      .count("columns", sizes.columns)
      .count("depth", sizes.depth)
      .count("bias_stride", last_strides(bias)[1])
      .input("bias", bias)
      .input("residual", residual)
      .output("y", y);
}

void dispatch_sums(Step& step, const Kernel& kernel, const ProductSizes& sizes) {
  const bool is_on_software = step.is_on_software();
  const Sums narrow = is_on_software ? kNarrowOnSoftware : kNarrow;
  const Sums sums = sizes.rows <= kMostNarrowRows ? narrow : is_on_software ? kTileOnSoftware : choose_tile(sizes);
  with_sums(kernel, sums)
      .dispatch(tile_count(sizes, sums),
                static_cast<double>(sizes.batches * sizes.rows * sizes.columns) * static_cast<double>(sizes.depth));
  step.rehearse([&] {
    with_sums(kernel, narrow).dispatch(0, 0);
    if (is_on_software) return with_sums(kernel, kTileOnSoftware).dispatch(0, 0);
    for (const Sums& tile : kTiles) with_sums(kernel, tile).dispatch(0, 0);
  });
}

View multiply(Step& step, const View& given, const Weights& weights, const Epilogue& epilogue, const Shape& shape) {
  const View& b = weights.values;
  const Dim depth = given.shape.dim(-1);
  const Shape b_batch = b.shape.slice(0, b.rank() - 2);
  // With one matrix of weights, the stack of rows is one tall matrix.
  const bool is_tall = b_batch.product() == 1;
  View a = step.dense(given.rank() == 1 ? given.expanded({1, depth}) : given);
  if (is_tall) a = a.reshaped({a.shape.product() / depth, depth});
  const Shape batch = is_tall ? Shape() : broadcast_shapes(a.shape.slice(0, a.rank() - 2), b_batch);
  const auto batch_strides = [&](const View& stack) {
    Shape whole = batch;
    whole.append(stack.shape.slice(stack.rank() - 2).dims());
    return is_tall ? Shape() : stack.expanded(whole).strides;
  };
  const Shape a_strides = batch_strides(a), b_strides = batch_strides(b);
  const Walk batches(batch, {&a_strides, &b_strides});
  ProductSizes sizes = {batch.product(), a.shape.dim(-2), b.shape.dim(-2), depth};
  // The residual is larger than the product.
  if (sizes.batches * sizes.rows * sizes.columns != shape.product()) Step::decline();
  const View y = step.allocate(shape);
  for (const Piece& piece : pieces_of(weights)) {
    Kernel kernel = step.kernel("matrix_rows");
    kernel.axes("batch_sizes", batches.sizes, 1)
        .axes("a_strides", batches.strides[0])
        .axes("b_strides", batches.strides[1])
        .count("first_column", piece.first_column)
        .count("all_columns", b.shape.dim(-2))
        .input("a", a, Access::kQuads);
    add_weights(kernel, piece.weights);
    sizes.columns = piece.columns;
    add_operands(step, kernel, sizes, epilogue, y);
    dispatch_sums(step, kernel, sizes);
  }
  return y;
}

void look_up_rows(Step& step, const Weights& weights, const Tensor& positions) {
  const Dim rows = positions.shape().product(), depth = step.output_shape().product() / rows;
  const View y = step.result();
  for (const Piece& piece : pieces_of(weights)) {
    Kernel kernel = step.kernel("look_up_rows");
    add_weights(kernel, piece.weights);
    kernel.count("rows", rows)
        .count("depth", depth)
        .count("first_column", piece.first_column)
        .count("columns", piece.columns)
        .input("positions", step.upload(positions), Access::kWords)
        .output("y", y)
        .dispatch_threads(rows * ceil_div<Dim>(depth, 4));
  }
}

Shape columns_order(const OpContext& ctx, const Shape& b) {
  Shape order = first_axes(b.rank());
  if (b.rank() >= 2 && !transposes_b(ctx)) std::swap(order[b.rank() - 2], order[b.rank() - 1]);
  return order;
}

View columns_of(const OpContext& ctx, const View& b) {
  return b.rank() == 1 ? b.expanded({1, b.shape[0]}) : b.permuted(columns_order(ctx, b.shape));
}

}  // namespace weft::gpu
