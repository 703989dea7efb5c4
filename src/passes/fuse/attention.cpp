#include "passes/fuse/attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/attention/attention.h"
#include "passes/rewrite/pattern.h"

namespace weft {
namespace {

using Kind = kernels::ScoreStep::Kind;

// Bounds the search for the first MatMul, which tries both sides of each Add.
constexpr int kMaxDepth = 8;

struct Step {
  Kind kind;
  ValueId operand;
  float fill = 0;
};

// Q, K or V as its MatMul sees it: a value under a permutation.
struct Source {
  ValueId value;
  Shape permutation;
  bool may_be_half = false;  // K and V may, whatever type the products have.
};

// Gathers the parts of one attention, and changes nothing until it has them all.
class Gatherer {
 public:
  explicit Gatherer(Graph& graph) : graph_(graph) {}

  // Walks from the scores back to the MatMul that made them, and notes the steps between, first to last.
  const Node* find_product(ValueId scores, int depth = 0) {
    const Node* node = graph_.producer(scores);
    if (node == nullptr || only_consumer(graph_, scores) == kNoId || depth > kMaxDepth) return nullptr;
    if (node->op == "MatMul") return node;
    const bool is_where = node->op == "Where";
    const size_t first = is_where ? 1 : 0;
    if (node->inputs.size() != first + 2) return nullptr;
    for (size_t side = 0; side < 2; ++side) {
      const ValueId inner = node->input(first + side), other = node->input(first + 1 - side);
      const std::optional<double> number = is_scalar_for(other, inner) ? scalar_of(graph_, other) : std::nullopt;
      Step step{Kind::kAdd, other};
      if (is_where && number) {
        step = {side == 0 ? Kind::kFillUnless : Kind::kFillIf, node->input(0), static_cast<float>(*number)};
      } else if (node->op == "Mul") {
        step.kind = Kind::kMultiply;
      } else if (node->op == "Div" && side == 0) {
        step.kind = Kind::kDivide;
      } else if (node->op == "Max" && number && !std::isnan(*number)) {
        step.kind = Kind::kMaximum;
      } else if (node->op != "Add") {
        continue;
      }
      if (const Node* product = find_product(inner, depth + 1)) {
        if (!steps_.empty() || !number || !fold(step)) steps_.push_back(step);
        return product;
      }
    }
    return nullptr;
  }

  // Looks through whatever only rearranges an operand, or scales it if `is_factor`.
  void absorb(Source& source, bool is_factor) {
    while (const Node* node = inner_producer(source.value)) {
      const size_t rank = source.permutation.rank();
      ValueId inner = node->input(0);
      Shape permutation = identity(rank);
      if (node->op == "Transpose") {
        permutation = permutation_of(graph_, *node);
      } else if (node->op == "Reshape") {
        inner = matrices_transposed_by(*node);
        std::swap(permutation[rank - 2], permutation[rank - 1]);
      } else if (node->op == "Cast") {
        if (!source.may_be_half || !is_in(type_of(graph_, inner).dtype, kHalfTypes) ||
            type_of(graph_, source.value).dtype != DType::kFloat32) {
          return;
        }
      } else if (is_factor && (node->op == "Mul" || node->op == "Div")) {
        Step step{node->op == "Mul" ? Kind::kMultiply : Kind::kDivide, node->input(1)};
        if (step.kind == Kind::kMultiply && !is_scalar_for(step.operand, inner)) std::swap(step.operand, inner);
        if (!is_scalar_for(step.operand, inner) || shape_of(inner).rank() != rank) return;
        if (!fold(step)) {
          // A constant that will not fold is extreme, so where it is applied matters.
          if (graph_.constant(step.operand) != nullptr) return;
          steps_.insert(steps_.begin(), step);
        }
      } else {
        return;
      }
      if (inner == kNoId || permutation.rank() != rank) return;
      for (Dim& axis : source.permutation) axis = permutation[static_cast<size_t>(axis)];
      source.value = inner;
    }
  }

  // Looks through the repetition of each head of K and V that grouped attention spells out.
  int64_t absorb_repeats(Source& k, Source& v) {
    const ValueId keys = repeated_by(k), values = repeated_by(v);
    const Dim heads = shape_of(keys).dim(1), all_heads = shape_of(k.value).dim(1);
    if (keys == kNoId || values == kNoId || shape_of(values)[1] != heads || shape_of(v.value)[1] != all_heads) return 1;
    k.value = keys;
    v.value = values;
    absorb(k, true);
    absorb(v, false);
    return all_heads / heads;
  }

  bool replace(Match& match, std::span<const Source> sources, Attributes& attributes) {
    std::vector<ValueId> inputs;
    std::vector<int64_t> kinds;
    std::vector<float> fills;
    for (size_t i = 0; i < sources.size(); ++i) {
      constexpr const char* kNames[] = {"perm_q", "perm_k", "perm_v"};
      inputs.push_back(sources[i].value);
      attributes.set_ints(kNames[i], sources[i].permutation.dims());
    }
    for (const Step& step : steps_) {
      inputs.push_back(step.operand);
      kinds.push_back(static_cast<int64_t>(step.kind));
      fills.push_back(step.fill);
    }
    attributes.set_ints("steps", kinds).set(Attribute::of_floats("fills", fills));
    for (const ValueId value : passed_) {
      if (std::find(inputs.begin(), inputs.end(), value) == inputs.end()) graph_.set_unfeedable(value);
    }
    return match.replace("weft.Attention", inputs, attributes.set_float("scale", static_cast<float>(scale_)));
  }

  static Shape identity(size_t rank) {
    Shape permutation;
    for (size_t axis = 0; axis < rank; ++axis) permutation.push_back(static_cast<Dim>(axis));
    return permutation;
  }

 private:
  const Shape& shape_of(ValueId id) const { return type_of(graph_, id).shape; }

  // The producer of a value that may be bypassed, if it has this operator.
  const Node* inner_producer(ValueId id, const char* op = nullptr) {
    const Node* node = graph_.producer(id);
    if (node == nullptr || graph_.value(id).kept || (op != nullptr && node->op != op)) return nullptr;
    passed_.push_back(id);
    return node;
  }

  // It has one element, and broadcasting by it adds no axes.
  bool is_scalar_for(ValueId scalar, ValueId operand) const {
    const Shape& shape = shape_of(scalar);
    return shape.is_static() && shape.product() == 1 && shape.rank() <= shape_of(operand).rank();
  }

  // Takes a moderate constant factor into the scale.
  bool fold(const Step& step) {
    const std::optional<double> number = scalar_of(graph_, step.operand);
    if (!number || (step.kind != Kind::kMultiply && step.kind != Kind::kDivide)) return false;
    const double scale = step.kind == Kind::kMultiply ? scale_ * *number : scale_ / *number;
    if (!(std::abs(scale) >= 1e-6 && std::abs(scale) <= 1e6)) return false;
    scale_ = scale;
    return true;
  }

  // Finds x in Reshape(Transpose(Reshape(x))), if that merges the leading axes only to swap the last two.
  ValueId matrices_transposed_by(const Node& outer) {
    const Node* transpose = inner_producer(outer.input(0), "Transpose");
    const Node* inner = transpose != nullptr ? inner_producer(transpose->input(0), "Reshape") : nullptr;
    if (inner == nullptr || permutation_of(graph_, *transpose) != Shape{0, 2, 1}) return kNoId;
    Shape shape = shape_of(inner->input(0));
    const size_t rank = shape.rank();
    if (rank < 2 || !shapes_equal(shape.slice(rank - 2), shape_of(inner->output()).slice(1))) return kNoId;
    std::swap(shape[rank - 2], shape[rank - 1]);
    return shapes_equal(shape, shape_of(outer.output())) ? inner->input(0) : kNoId;
  }

  // Finds x [b, h, n, d] in Reshape(Expand(Unsqueeze(x))), if that goes by [b, h, g, n, d] to [b, h * g, n, d].
  ValueId repeated_by(const Source& source) {
    const Node* reshape = inner_producer(source.value, "Reshape");
    const Node* expand = reshape != nullptr ? inner_producer(reshape->input(0), "Expand") : nullptr;
    const Node* unsqueeze = expand != nullptr ? inner_producer(expand->input(0), "Unsqueeze") : nullptr;
    if (unsqueeze == nullptr || source.permutation.rank() != 4 || source.permutation[1] != 1) return kNoId;
    const Shape& shape = shape_of(unsqueeze->input(0));
    const Dim group = shape_of(expand->output()).dim(2);
    if (shape.rank() != 4 || shape[1] <= 0 || group <= 0) return kNoId;
    const bool is_repeat =
        shapes_equal(shape_of(unsqueeze->output()), {shape[0], shape[1], 1, shape[2], shape[3]}) &&
        shapes_equal(shape_of(expand->output()), {shape[0], shape[1], group, shape[2], shape[3]}) &&
        shapes_equal(shape_of(source.value), {shape[0], mul_dims(shape[1], group), shape[2], shape[3]});
    return is_repeat ? unsqueeze->input(0) : kNoId;
  }

  Graph& graph_;
  double scale_ = 1;
  std::vector<Step> steps_;
  std::vector<ValueId> passed_;
};

bool fuse_products(Match& m) {
  const DType dtype = m.type("v").dtype;
  const int64_t axis = int_attribute(m.node("p"), "axis");
  if (!is_in(dtype, kHalfTypes | types(DType::kFloat32))) return false;
  if (axis != -1 && (!m.shape("p").has_rank() || axis + 1 != static_cast<int64_t>(m.shape("p").rank()))) return false;
  if (m.has("guard") && m.shape("guard").rank() != m.shape("p").rank()) return false;
  Gatherer gatherer(m.graph);
  const Node* product = gatherer.find_product(m["s"]);
  if (product == nullptr) return false;

  Source sources[] = {{product->input(0), {}}, {product->input(1), {}, true}, {m["v"], {}, true}};
  for (size_t i = 0; i < 3; ++i) {
    const ValueType& type = type_of(m.graph, sources[i].value);
    // MatMul packs a constant once, where attention would pack it on every run.
    if (type.dtype != dtype || type.shape.rank() < 2 || (i != 0 && m.graph.constant(sources[i].value))) return false;
    sources[i].permutation = Gatherer::identity(type.shape.rank());
    gatherer.absorb(sources[i], i != 2);
  }
  Attributes attributes;
  attributes.set_int("group", gatherer.absorb_repeats(sources[1], sources[2]));
  return gatherer.replace(m, sources, attributes.set_int("zero_nan", m.has("guard") ? 1 : 0));
}

bool absorb_transpose(Match& m) {
  Node attention = m.node("y");
  const Shape permutation = permutation_of(m.graph, m.root());
  if (!permutation.has_rank() || attention.attributes.has("perm_y")) return false;
  return m.replace(attention.op, attention.inputs, attention.attributes.set_ints("perm_y", permutation.dims()));
}

constexpr Fusion kFusions[] = {
    {"MatMul(guard=Where(IsNaN(p=Softmax(s)), 0, p)|p=Softmax(s), v)", fuse_products},
    {"Transpose(y=weft.Attention(_, ...))", absorb_transpose},
};

}  // namespace

void fuse_attention(Graph& graph) { fuse(graph, kFusions); }

}  // namespace weft
