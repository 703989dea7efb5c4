#include <algorithm>
#include <string>

#include "ops/algebra/einsum.h"
#include "train/rules/idioms.h"

namespace weft::train {
namespace {

// All axes but the last become the rows of one matrix.
Var stack_rows(Var x) { return x.rank() == 2 ? x : op("Flatten", {x}, {{"axis", -1}}); }

// a' b summed over the whole stack, as one product.
Var summed_product(Var a, Var b) { return matmul(transposed(stack_rows(a)), stack_rows(b)); }

void matmul_vjp(Backward& g) {
  Var a = g.input(), b = g.input(1), dy = g.dy();
  if (b.rank() == 1) {
    b = unsqueeze(b, {1});
    dy = unsqueeze(dy, {-1});
  }
  if (a.rank() == 1) {
    a = unsqueeze(a, {0});
    dy = unsqueeze(dy, {-2});
  }
  if (g.needs(0)) {
    const bool is_shared = a.rank() == 2 && b.rank() > 2;
    const Var da = is_shared ? summed_product(transposed(dy), transposed(b)) : sum_to(matmul(dy, transposed(b)), a);
    g.set(0, a == g.input() ? da : squeeze(da, 0));
  }
  if (g.needs(1)) {
    const Var db = b.rank() == 2 ? summed_product(a, dy) : sum_to(matmul(transposed(a), dy), b);
    g.set(1, b == g.input(1) ? db : squeeze(db, 1));
  }
}

void gemm_vjp(Backward& g) {
  const Var a = g.input(), b = g.input(1), dy = g.dy() * g.float_attr("alpha");
  const bool flips_a = flag(g, "transA"), flips_b = flag(g, "transB");
  const auto product = [](Var left, bool flip_left, Var right, bool flip_right) {
    return matmul(flip_left ? transposed(left) : left, flip_right ? transposed(right) : right);
  };
  g.set(0, flips_a ? product(b, flips_b, dy, true) : product(dy, false, b, !flips_b));
  g.set(1, flips_b ? product(dy, true, a, flips_a) : product(a, !flips_a, dy, false));
  if (g.needs(2)) g.set(2, sum_to(g.dy(), g.input(2)) * g.float_attr("beta"));
}

// Builds an equation from labels, which it numbers anew so that those of an ellipsis get letters too.
class Subscripts {
 public:
  void add(Var operand, const Shape& labels) {
    if (!operands_.empty()) text_ += ',';
    operands_.push_back(operand);
    write(labels);
  }

  bool has(Dim label) const { return seen_.contains(static_cast<char>(label)); }

  Var contract(const Shape& result) {
    text_ += "->";
    write(result);
    return op_outputs("Einsum", operands_, 1, {{"equation", text_}})[0];
  }

 private:
  void write(const Shape& labels) {
    for (const Dim label : labels) {
      if (!has(label)) seen_ += static_cast<char>(label);
      const size_t letter = seen_.find(static_cast<char>(label));
      text_ += static_cast<char>(letter < 26 ? 'a' + letter : 'A' + letter - 26);
    }
  }

  Vars operands_;
  std::string text_, seen_;
};

// An operand's gradient is the contraction of the others with that of the result.
void einsum_vjp(Backward& g) {
  std::vector<Shape> shapes;
  for (size_t i = 0; i < g.input_count(); ++i) shapes.push_back(Shape::filled(g.input(i).rank(), kUnknownDim));
  const std::vector<Shape> terms = einsum_labels(g.string_attr("equation"), shapes);
  for (size_t i = 0; i < g.input_count(); ++i) {
    if (!g.needs(i)) continue;
    const Var x = g.input(i);
    Subscripts subscripts;
    for (size_t j = 0; j < terms.size(); ++j) {
      if (j != i) subscripts.add(j < shapes.size() ? g.input(j) : g.dy(), terms[j]);
    }
    Shape labels = terms[i], kept, missing;
    for (size_t axis = 0; axis < labels.rank(); ++axis) {
      if (std::find(labels.begin(), &labels[axis], labels[axis]) == &labels[axis]) continue;
      // Only the diagonal was read.
      const auto twin = static_cast<Dim>(kEinsumLabels + axis);
      subscripts.add(identity_matrix(size_of(x, static_cast<Dim>(axis)), x), {labels[axis], twin});
      labels[axis] = twin;
    }
    for (size_t axis = 0; axis < labels.rank(); ++axis) {
      subscripts.has(labels[axis]) ? kept.push_back(labels[axis]) : missing.push_back(static_cast<Dim>(axis));
    }
    // Any operand may have been broadcast along any label.
    g.set_summed(i, op("Expand", op("Unsqueeze", subscripts.contract(kept), ints(missing.dims())), shape_of(x)));
  }
}

// Cofactor (i, j) is the determinant with row i replaced by unit vector j. An inverse would fail on singular matrices.
void det_vjp(Backward& g) {
  const Var x = g.input(), identity = identity_matrix(size_of(x, -1), x);
  const Var replaced = where(unsqueeze(identity, {1, 3}) > 0, unsqueeze(identity, {1}), unsqueeze(x, {-4, -3}));
  g.set(0, unsqueeze(g.dy(), {-2, -1}) * op("Det", replaced));
}

// The quantised weights stay as they are. Multiplying the identity by them spells them out.
void block_matmul_vjp(Backward& g) {
  if (g.needs(2) || g.needs(3)) g.refuse("the scales and zero points of quantised weights");
  const Var identity = identity_matrix(ints({g.int_attr("K")}), g.input());
  const Var weights = op_as_node(g, "com.microsoft.MatMulNBits",
                                 {identity, g.input(1), g.input(2), g.input(3), g.input(4)}, {{"accuracy_level", 0}});
  g.set(0, matmul(g.dy(), transposed(weights)));
  if (g.needs(5)) g.set_summed(5, g.dy());
}

void bnb4_vjp(Backward& g) {
  if (g.needs(2)) g.refuse("the scales of quantised weights");
  g.set(0, op_as_node(g, "com.microsoft.MatMulBnb4", {g.dy(), g.input(1), g.input(2)},
                      {{"transB", flag(g, "transB") ? 0 : 1}}));
}

constexpr GradientRule kRules[] = {
    {"MatMul", matmul_vjp},
    {"Gemm", gemm_vjp},
    {"Einsum", einsum_vjp},
    {"Det", det_vjp},
    {"com.microsoft.MatMulNBits", block_matmul_vjp},
    {"com.microsoft.MatMulBnb4", bnb4_vjp},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
