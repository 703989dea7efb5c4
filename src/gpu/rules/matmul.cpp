// Products of matrices of floats, and the layers of decoders.
#include <algorithm>
#include <utility>

#include "gpu/rules/formulas.h"
#include "gpu/rules/indexing.h"
#include "gpu/rules/product.h"
#include "ops/algebra/einsum.h"
#include "ops/linear/product.h"
#include "ops/movement/positions.h"

namespace weft::gpu {
namespace {

void dispatch_matmul(Step& step) {
  const Weights weights = {columns_of(step, step.view(1))};
  step.give(0, multiply(step, step.view(0), weights, {step.view(2), step.view(3)}, step.output_shape()));
}

void dispatch_gemm(Step& step) {
  const View a = step.attr_flag("transA") ? step.view(0).permuted({1, 0}) : step.view(0);
  const View y = multiply(step, a, {columns_of(step, step.view(1))}, {}, step.output_shape());
  // As in BLAS, C is not read when beta is 0.
  const float beta = step.attr_float("beta");
  step.give(0, map(step, {"alpha * a + beta * b", step.attr_float("alpha"), beta},
                   {y, beta != 0 ? step.view(2) : View()}, y.shape));
}

void dispatch_gathered_matmul(Step& step) {
  const Product product(step.shape(0), step.shape(1), transposes_b(step));
  const View whole = multiply(step, step.view(0), {columns_of(step, step.view(1))}, {}, product.result);
  gather_elements(step, whole, step.input(2), -1);
}

// The operand's size and stride for each of these labels. A repeated label walks a diagonal.
View along_labels(const View& x, const Shape& own, const Shape& labels, std::span<const Dim> sizes) {
  View view = x;
  view.shape = view.strides = Shape::filled(labels.rank(), 0);
  for (size_t i = 0; i < labels.rank(); ++i) {
    view.shape[i] = sizes[to_size(labels[i])];
    for (size_t axis = 0; axis < own.rank(); ++axis) {
      if (own[axis] == labels[i] && x.shape[axis] > 1) view.strides[i] += x.strides[axis];
    }
  }
  return view;
}

// A lone operand is multiplied by one.
void dispatch_einsum(Step& step) {
  const View operands[] = {step.view(0),
                           step.has_input(1) ? step.view(1) : step.upload(Tensor::scalar(DType::kFloat32, 1))};
  const Shape shapes[] = {operands[0].shape, operands[1].shape};
  std::vector<Shape> labels = einsum_labels(step.attr_string("equation"), std::span(shapes).first(step.input_count()));
  const Shape result = std::exchange(labels.back(), {});
  Dim sizes[kEinsumLabels] = {};
  for (size_t i = 0; i < 2; ++i) {
    for (size_t axis = 0; axis < labels[i].rank(); ++axis)
      sizes[labels[i][axis]] = std::max(sizes[labels[i][axis]], shapes[i][axis]);
  }
  Shape batch, rows, columns, depth;
  for (Dim label = 0; label < Dim{kEinsumLabels}; ++label) {
    const bool in_a = std::ranges::contains(labels[0], label), in_b = std::ranges::contains(labels[1], label);
    if (!in_a && !in_b) continue;
    (!std::ranges::contains(result, label) ? depth : !in_b ? rows : !in_a ? columns : batch).push_back(label);
  }
  // Its axes in three runs, and the size of each run.
  const auto stacked = [&](const Shape& middle, const Shape& last) {
    std::pair<Shape, Shape> axes_and_sizes;
    for (const Shape* run : {&std::as_const(batch), &middle, &last}) {
      axes_and_sizes.first.append(run->dims());
      axes_and_sizes.second.push_back(along_labels({}, {}, *run, sizes).shape.product());
    }
    return axes_and_sizes;
  };
  const auto as_stack = [&](size_t i, const Shape& own) {
    const auto [axes, stack] = stacked(own, depth);
    return step.reshape(along_labels(operands[i], labels[i], axes, sizes), stack);
  };
  const Shape axes = stacked(rows, columns).first;
  const View y = multiply(step, as_stack(0, rows), {as_stack(1, columns)}, {}, along_labels({}, {}, axes, sizes).shape);
  step.give(0, along_labels(y, axes, result, sizes));
}

const char* refuse_chains(const Graph&, const Node& node) {
  return node.inputs.size() > 2 ? "too many inputs" : nullptr;
}

// As the CPU's operator does, and which no product can: a real bin that is negative gets a tiny positive imaginary
// part.
View lift_off_cut(Step& step, const View& spectra, Dim length) {
  const size_t parts_axis = spectra.rank() - 1;
  Tensor is_lifted = Tensor::zeros(DType::kFloat32, spectra.shape.slice(parts_axis - 1));
  for (const Dim bin : {Dim{0}, length % 2 == 0 ? length / 2 : 0}) is_lifted.data<float>()[2 * bin + 1] = 1;
  const Formula formula = {"select(a, alpha * max(-b, 0), c != 0 && is_finite(b))", 0x1p-60F};
  return map(step, formula, {spectra, spectra.sliced(parts_axis, 0, 1), step.upload(is_lifted)}, spectra.shape);
}

// A short transform is a product with the transforms of the unit vectors, which the CPU's operator gives.
void dispatch_dft(Step& step) {
  constexpr Dim kMostTerms = 2048;
  const size_t rank = step.shape(0).rank(), axis = resolve_axis(step.has_input(2) ? step.input(2).int_at(0) : -2, rank);
  const View x = step.view(0).with_axis_moved(axis, rank - 2);
  const Dim depth = x.shape.product(rank - 2);
  if (std::max(depth, step.output_shape()[axis]) > kMostTerms) Step::decline();
  const Tensor units = step.apply("EyeLike", {Tensor::placeholder(DType::kFloat32, {depth, depth})})
                           .view({depth, x.shape[rank - 2], x.shape[rank - 1]});
  const Tensor transforms = step.apply("DFT", {units, step.has_input(1) ? step.input(1) : Tensor()}, step.attributes());
  Shape shape = x.shape.slice(0, rank - 2);
  shape.append(transforms.shape().slice(1).dims());
  const View columns = step.upload(transforms.view({depth, transforms.shape().product(1)})).permuted({1, 0});
  View spectra = multiply(step, step.reshape(x, {x.shape.product() / depth, depth}), {columns}, {}, shape);
  if (x.shape[rank - 1] == 1 && !step.attr_flag("inverse")) {
    spectra = lift_off_cut(step, spectra, step.has_input(1) ? step.input(1).int_at(0) : depth);
  }
  step.give(0, spectra.with_axis_moved(rank - 2, axis));
}

View layer_weights(Step& step) {
  const View weights = step.view(kLayerWeights);
  // Blocks that are fed have not been packed.
  if (step.attributes().has("ggml_type") && weights.ggml_type == nullptr) Step::decline();
  return weights;
}

void dispatch_linear(Step& step) {
  step.give(0, multiply(step, step.view(0), {layer_weights(step)}, {step.view(2), step.view(3)}, step.output_shape()));
}

void dispatch_embedding(Step& step) {
  const Tensor& ids = step.input(0);
  const View table = layer_weights(step);
  for (const int64_t id : ids.to_ints()) {
    if (id < 0 || id >= table.shape[0]) reject("the id {} is outside the {} rows of the table", id, table.shape[0]);
  }
  look_up_rows(step, {table}, row_positions(ids, ids.count(), table.shape, 0, 1));
}

constexpr TypeSet kLayerTypes = kRealTypes | types(DType::kUint8);

constexpr Rule kRules[] = {
    in_pieces({.op = "MatMul", .dispatch = dispatch_matmul, .code = activation_code, .weight_order = columns_order}, 2),
    in_pieces(
        {.op = "weft.MatMul", .dispatch = dispatch_matmul, .code = activation_code, .weight_order = columns_order}, 2),
    in_pieces({.op = "Gemm", .dispatch = dispatch_gemm, .code = activation_code, .weight_order = columns_order}, 2),
    {.op = "weft.GatheredMatMul",
     .dispatch = dispatch_gathered_matmul,
     .engine_inputs = {2},
     .code = activation_code,
     .weight_order = columns_order},
    {.op = "Einsum", .dispatch = dispatch_einsum, .refuse = refuse_chains, .code = activation_code},
    {.op = "DFT", .dispatch = dispatch_dft, .code = activation_code},
    in_pieces({.op = kLinearOp, .dispatch = dispatch_linear, .input_types = kLayerTypes, .code = activation_code}, 2),
    in_pieces({.op = kEmbeddingOp, .dispatch = dispatch_embedding, .input_types = kLayerTypes, .engine_inputs = {0}},
              2),
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::gpu
