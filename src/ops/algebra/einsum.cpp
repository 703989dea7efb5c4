// Einsum as transposes, sums and matrix products, so that its work lands on the tuned kernels.
#include "ops/algebra/einsum.h"

#include <algorithm>
#include <array>

#include "kernels/movement/copy.h"
#include "ops/context.h"

namespace weft {
namespace {

// A label is a letter, A to z, or one axis under the ellipsis. Those are aligned at the right, as in broadcasting.
constexpr size_t kLabels = kEinsumLabels, kLetters = kLabels - kMaxRank;
using LabelSet = uint64_t;
using Labels = Shape;
static_assert(kLabels <= 64);

constexpr LabelSet bit(Dim label) { return LabelSet{1} << label; }

LabelSet set_of(const Labels& labels) {
  LabelSet set = 0;
  for (const Dim label : labels) set |= bit(label);
  return set;
}

// One side of a comma or of the arrow.
struct Subscripts {
  Labels letters;
  int ellipsis = -1;  // How many letters come before it.

  Labels expanded(size_t ellipsis_rank) const {
    Labels labels = letters;
    for (size_t i = 1; ellipsis >= 0 && i <= ellipsis_rank; ++i) {
      labels.insert(static_cast<size_t>(ellipsis), static_cast<Dim>(kLabels - i));
    }
    return labels;
  }
};

// The inputs' subscripts, then the output's.
std::vector<Subscripts> parse(std::string_view equation, size_t inputs) {
  std::string text;
  for (const char c : equation) {
    if (c != ' ') text += c;
  }
  std::vector<Subscripts> terms(1);
  bool has_arrow = false;
  LabelSet seen = 0, repeated = 0;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(1)) {
    const char c = rest.front();
    Subscripts& term = terms.back();
    if ((c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z')) {
      const Dim label = c >= 'a' ? c - 'a' + 26 : c - 'A';
      const bool is_misplaced = (seen & bit(label)) == 0 || (set_of(term.letters) & bit(label)) != 0;
      if (has_arrow && is_misplaced) reject("the output of \"{}\" has a new or repeated letter", equation);
      repeated |= seen & bit(label);
      seen |= bit(label);
      term.letters.push_back(label);
    } else if (rest.starts_with("...") && term.ellipsis < 0) {
      term.ellipsis = static_cast<int>(term.letters.rank());
      rest.remove_prefix(2);
    } else if (!has_arrow && (c == ',' || rest.starts_with("->"))) {
      has_arrow = c != ',';
      rest.remove_prefix(has_arrow ? 1 : 0);
      terms.emplace_back();
    } else {
      reject("cannot read the equation \"{}\" from \"{}\"", equation, rest);
    }
  }
  if (!has_arrow) {
    terms.push_back({.ellipsis = 0});
    for (Dim label = 0; label < Dim{kLetters}; ++label) {
      if ((seen & ~repeated & bit(label)) != 0) terms.back().letters.push_back(label);
    }
  }
  if (terms.size() != inputs + 1) reject("\"{}\" has {} terms for {} inputs", equation, terms.size() - 1, inputs);
  return terms;
}

// The equation, matched with the shapes of the inputs.
class Equation {
 public:
  Equation(std::string_view text, size_t inputs) : text_(text), terms_(parse(text_, inputs)) { sizes_.fill(1); }

  // Returns the labels of the input's axes.
  Labels bind(size_t input, const Shape& given) {
    const Subscripts& term = terms_[input];
    const size_t letters = term.letters.rank();
    const Shape shape = given.has_rank() ? given : Shape::filled(letters, kUnknownDim);
    if (shape.rank() < letters || (shape.rank() > letters && term.ellipsis < 0)) {
      reject("term {} of \"{}\" does not fit the shape {}", input, text_, shape);
    }
    if (!given.has_rank() && term.ellipsis >= 0) ellipsis_is_known_ = false;
    ellipsis_rank_ = std::max(ellipsis_rank_, shape.rank() - letters);
    const Labels labels = term.expanded(shape.rank() - letters);
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      Dim& size = sizes_[to_size(labels[axis])];
      const auto first = static_cast<size_t>(std::find(labels.begin(), labels.end(), labels[axis]) - labels.begin());
      if (dims_conflict(shape[first], shape[axis]) ||
          (dims_conflict(size, shape[axis]) && size != 1 && shape[axis] != 1)) {
        reject("axis {} of input {} has size {}, where \"{}\" needs {}", axis, input, shape[axis], text_, size);
      }
      size = broadcast_shapes({size}, {shape[axis]})[0];
    }
    return labels;
  }

  // These need every input bound.
  bool has_output_rank() const { return ellipsis_is_known_ || terms_.back().ellipsis < 0; }
  Labels output() const { return terms_.back().expanded(ellipsis_rank_); }
  Shape shape_of(Labels labels) const {
    for (Dim& label : labels) label = sizes_[to_size(label)];
    return labels;
  }
  double volume(LabelSet set) const {
    double product = 1;
    for (size_t label = 0; label < kLabels; ++label)
      product *= (set >> label & 1) != 0 ? static_cast<double>(sizes_[label]) : 1;
    return product;
  }

 private:
  std::string_view text_;
  std::vector<Subscripts> terms_;
  std::array<Dim, kLabels> sizes_;
  size_t ellipsis_rank_ = 0;
  bool ellipsis_is_known_ = true;
};

void infer_einsum(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, ctx.input_count(), kNumberTypes);
  Equation equation(ctx.attr_string("equation"), ctx.input_count());
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    if (!ctx.has_input(i)) reject("input {} is omitted", i);
    equation.bind(i, ctx.shape(i));
  }
  ctx.set_output(0, dtype, equation.has_output_rank() ? equation.shape_of(equation.output()) : Shape::unknown_rank());
}

// Those of `labels` that are in `set`, once each, after `prefix`.
Labels select(const Labels& labels, LabelSet set, Labels prefix = {}) {
  for (const Dim label : labels) {
    if ((set & bit(label)) != 0) prefix.push_back(label);
    set &= ~bit(label);
  }
  return prefix;
}

// An operand with no axis of size 1, so that a broadcast axis is simply one that it lacks.
struct Term {
  Tensor tensor;
  Labels labels;
};

class Contraction {
 public:
  Contraction(RunContext& ctx, const Equation& equation) : ctx_(ctx), equation_(equation), output_(equation.output()) {}

  Tensor evaluate(std::vector<Term> terms) const {
    for (size_t i = 0; i < terms.size(); ++i) terms[i] = sum_out(terms[i], needed_without(terms, i, i));
    while (terms.size() > 1) {
      const auto [i, j] = cheapest_pair(terms);
      terms[i] = multiply(terms[i], terms[j], needed_without(terms, i, j));
      terms.erase(terms.begin() + static_cast<ptrdiff_t>(j));
    }
    return arrange(terms[0], select(output_, set_of(terms[0].labels)));
  }

 private:
  LabelSet needed_without(const std::vector<Term>& terms, size_t i, size_t j) const {
    LabelSet needed = set_of(output_);
    for (size_t k = 0; k < terms.size(); ++k) needed |= k == i || k == j ? 0 : set_of(terms[k].labels);
    return needed;
  }

  // The pair with the smallest product. The search is cubic, so only the first few terms take part.
  std::pair<size_t, size_t> cheapest_pair(const std::vector<Term>& terms) const {
    std::pair<size_t, size_t> best{0, 1};
    double least = -1;
    for (size_t j = 1; j < std::min<size_t>(terms.size(), 8); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const LabelSet both = set_of(terms[i].labels) | set_of(terms[j].labels);
        const double volume = equation_.volume(both & needed_without(terms, i, j));
        if (least >= 0 && volume >= least) continue;
        least = volume;
        best = {i, j};
      }
    }
    return best;
  }

  // The term with its axes in this order. A label that the term repeats becomes a diagonal.
  Tensor arrange(const Term& term, const Labels& order) const {
    const Shape shape = equation_.shape_of(order);
    if (order == term.labels) return term.tensor.view(shape);
    const Shape dense = equation_.shape_of(term.labels).strides();
    Shape strides = Shape::filled(order.rank(), 0);
    for (size_t to = 0; to < order.rank(); ++to) {
      for (size_t from = 0; from < dense.rank(); ++from)
        strides[to] += term.labels[from] == order[to] ? dense[from] : 0;
    }
    Tensor result(term.tensor.dtype(), shape);
    kernels::copy_strided(term.tensor.data(), strides.dims(), result.data(), shape.strides().dims(), shape.dims(),
                          width_of(result.dtype()));
    return result;
  }

  Term sum_out(const Term& term, LabelSet needed) const {
    const Labels distinct = select(term.labels, ~LabelSet{0});
    Shape axes;
    for (size_t axis = 0; axis < distinct.rank(); ++axis) {
      if ((needed & bit(distinct[axis])) == 0) axes.push_back(static_cast<Dim>(axis));
    }
    const Tensor tensor = arrange(term, distinct);
    return {axes.rank() == 0 ? tensor : ctx_.apply("ReduceSum", {tensor, Tensor::from_ints(axes.dims())}),
            select(distinct, needed)};
  }

  Term multiply(const Term& first, const Term& second, LabelSet needed) const {
    // The operand that has the output's last axis goes on the right, which often spares a transpose of the product.
    const bool swap = (set_of(first.labels) & ~set_of(second.labels) &
                       set_of(output_.slice(std::max<size_t>(output_.rank(), 1) - 1))) != 0;
    const Term &a = swap ? second : first, &b = swap ? first : second;
    const LabelSet shared = set_of(a.labels) & set_of(b.labels);
    const Labels batch = select(a.labels, shared & needed), summed = select(a.labels, shared & ~needed);
    const Labels batch_rows = select(a.labels, ~shared, batch), result = select(b.labels, ~shared, batch_rows);
    const Dim count = equation_.shape_of(batch).product(), k = equation_.shape_of(summed).product();
    const Dim m = equation_.shape_of(batch_rows).product() / count,
              n = equation_.shape_of(result).product() / count / m;
    const Tensor left = arrange(a, select(summed, shared, batch_rows)).view({count, m, k});
    const Tensor right = arrange(b, select(b.labels, ~shared, select(summed, shared, batch))).view({count, k, n});
    // Outer and inner products are too thin for a matrix kernel.
    if (k == 1) return {ctx_.apply("Mul", {left, right}), result};
    if (m > 1 || n > 1) return {ctx_.apply("MatMul", {left, right}), result};
    return sum_out({ctx_.apply("Mul", {left, right.view(left.shape())}), select(summed, shared, batch)}, needed);
  }

  RunContext& ctx_;
  const Equation& equation_;
  Labels output_;
};

void run_einsum(RunContext& ctx) {
  const ValueType& type = ctx.output_type(0);
  Equation equation(ctx.attr_string("equation"), ctx.input_count());
  std::vector<Term> terms;
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    const Tensor& input = ctx.input(i);
    if (input.count() == 0) return ctx.set_output(0, Tensor::zeros(type.dtype, type.shape));
    Labels labels = equation.bind(i, input.shape());
    for (size_t axis = input.rank(); axis-- > 0;) {
      if (input.shape()[axis] == 1) labels.erase(axis);
    }
    terms.push_back({input, labels});
  }
  ctx.set_output(0, Contraction(ctx, equation).evaluate(std::move(terms)).view(type.shape));
}

constexpr OpDef kOps[] = {
    {.name = "Einsum",
     .infer = infer_einsum,
     .run = run_einsum,
     .inputs = {1, kVariadic},
     .attributes = "equation",
     .widen = kWidenHalves | kWidenIntegers,
     .work = Work::kContraction},
};
const OpRegistration kRegistered(kOps);

}  // namespace

std::vector<Shape> einsum_labels(std::string_view text, std::span<const Shape> inputs) {
  Equation equation(text, inputs.size());
  std::vector<Shape> terms;
  for (const Shape& shape : inputs) terms.push_back(equation.bind(terms.size(), shape));
  terms.push_back(equation.output());
  return terms;
}

}  // namespace weft
