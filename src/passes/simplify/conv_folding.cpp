#include <cmath>
#include <limits>

#include "passes/graph_passes.h"
#include "passes/rewrite/pattern.h"

// Moves constant arithmetic around a convolution into its weights, bias and padding.
namespace weft {
namespace {

// Larger weights that have other uses are not worth a second copy.
constexpr size_t kMaxCopiedBytes = size_t{64} << 10;
// Larger factors could make a weight overflow where the result would not.
constexpr double kMaxFactor = 0x1p40;

// The number of output channels, or 0 if the convolution is not one to fold into. Rounding scaled weights back to
// 16 bits would lose more than the separate operators do.
Dim foldable_channels(const Match& m) {
  const Tensor& weights = *m.constant("w");
  const Shape& output = m.shape("conv");
  if (!is_in(weights.dtype(), types(DType::kFloat32, DType::kFloat64)) || weights.count() == 0) return 0;
  if (output.rank() != weights.rank() || type_of(m.graph, m.root().output()).dtype != weights.dtype()) return 0;
  return is_known(output.dim(1)) ? output.dim(1) : 0;
}

// False for a NaN.
bool all_within(const Tensor& tensor, double magnitude) {
  for (size_t i = 0; i < tensor.count(); ++i) {
    if (!(std::abs(tensor.real_at(i)) <= magnitude)) return false;
  }
  return true;
}

// Multiples of 1/256, such as ones, sum a mask or pixel values exactly. Scaled by a third, they would not.
bool sums_exactly(const Tensor& weights) {
  for (size_t i = 0; i < weights.count(); ++i) {
    const double scaled = weights.real_at(i) * 256;
    if (scaled != std::floor(scaled)) return false;
  }
  return true;
}

Tensor bias_of(const Match& m, Dim channels) {
  return m.has("b") ? *m.constant("b") : Tensor::zeros(m.type("w").dtype, {channels});
}

// Each scaling copies the weights, so a long run of them would cost their size times its length.
bool starts_long_run(const Graph& graph, NodeId id) {
  constexpr int kLongestRun = 16;
  for (int length = 0; length < kLongestRun; ++length) {
    id = only_consumer(graph, graph.node(id).output());
    if (id == kNoId || !is_one_of(graph.node(id).op, {"Add", "Sub", "Mul", "Div", "BatchNormalization"})) return false;
  }
  return true;
}

// Replaces the root by the convolution with this bias, and its weights times `factors`, if there are any.
bool refit(Match& m, const Tensor& factors, const Tensor& bias) {
  const Node& conv = m.node("conv");
  ValueId weights = m["w"];
  if (!all_within(bias, std::numeric_limits<double>::max())) return false;
  if (factors) {
    const Tensor& w = *m.constant("w");
    if (w.bytes() > kMaxCopiedBytes && starts_long_run(m.graph, m.root_id())) return false;
    if (only_consumer(m.graph, weights) == kNoId && w.bytes() > kMaxCopiedBytes) return false;
    if (!all_within(factors, kMaxFactor) || (sums_exactly(w) && !sums_exactly(factors))) return false;
    // Conv's weights are [M, ...], and ConvTranspose's [groups, C / groups, M / groups, ...].
    const bool transposed = conv.op == "ConvTranspose";
    const Dim outer = transposed ? int_attribute(conv, "group") : w.shape()[0];
    const Dim inner = transposed ? w.shape()[1] : 1;
    const Shape split{outer, w.shape()[0] / outer, inner, w.shape().product(1) / inner};
    weights =
        m.graph.add_constant(evaluate("Mul", {w.view(split), factors.view({outer, 1, inner, 1})}).view(w.shape()));
  }
  Node folded = conv;
  folded.inputs = {m["x"], weights, m.graph.add_constant(bias)};
  folded.outputs = m.root().outputs;
  m.graph.replace_node(m.root_id(), std::move(folded));
  return true;
}

bool fold_batch_normalization(Match& m) {
  const Dim channels = foldable_channels(m);
  const Node& norm = m.root();
  if (channels == 0 || norm.outputs.size() != 1 || int_attribute(norm, "training_mode") != 0) return false;
  const DType dtype = m.type("w").dtype;
  for (const char* name : {"scale", "shift", "mean", "variance"}) {
    if (m.type(name) != ValueType::tensor(dtype, {channels})) return false;
  }
  const Tensor epsilon = Tensor::scalar(dtype, float_attribute(norm, "epsilon"));
  const Tensor deviation = evaluate("Sqrt", {evaluate("Add", {*m.constant("variance"), epsilon})});
  const Tensor factors = evaluate("Div", {*m.constant("scale"), deviation});
  const Tensor centred = evaluate("Sub", {bias_of(m, channels), *m.constant("mean")});
  return refit(m, factors, evaluate("Add", {evaluate("Mul", {centred, factors}), *m.constant("shift")}));
}

bool fold_arithmetic(Match& m) {
  const Dim channels = foldable_channels(m);
  const Tensor& operand = *m.constant("c");
  const auto rank = static_cast<int64_t>(m.shape("conv").rank());
  if (channels == 0 || operand.rank() > m.shape("conv").rank()) return false;
  const Dim count = operand.shape().product();
  if (count != 1 && (count != channels || operand.shape().dim(1 - rank) != channels)) return false;

  const std::string& op = m.root().op;
  const auto apply_to = [&](const Tensor& tensor) { return evaluate(op, {tensor, operand.view({count})}); };
  Tensor factors;
  if (op == "Mul" || op == "Div") {
    factors =
        apply_to(evaluate("Add", {Tensor::zeros(operand.dtype(), {channels}), Tensor::scalar(operand.dtype(), 1)}));
  }
  return refit(m, factors, apply_to(bias_of(m, channels)));
}

bool fold_padding(Match& m) {
  const Node& conv = m.root();
  const size_t rank = m.shape("padded").rank();
  const Tensor& amounts = *m.constant("pads");
  const std::string_view auto_pad = conv.attributes.get_string("auto_pad", "NOTSET");
  if (m.node("padded").attributes.get_string("mode", "constant") != "constant" ||
      m.scalar("value", m.has("value") ? 1 : 0) != 0 || rank < 3 ||
      type_of(m.graph, conv.output()).shape.rank() != rank || amounts.count() != 2 * rank) {
    return false;
  }
  const std::span<const int64_t> given = conv.attributes.get_ints("pads");
  if (auto_pad != "NOTSET" && (auto_pad != "VALID" || !given.empty())) return false;
  if (!given.empty() && given.size() != 2 * (rank - 2)) return false;

  std::vector<int64_t> pads;
  for (size_t i = 0; i < 2 * rank; ++i) {
    const int64_t amount = amounts.int_at(i);
    const bool is_spatial = i % rank >= 2;
    const int64_t own = is_spatial && !given.empty() ? given[pads.size()] : 0;
    if (amount < 0 || amount > (is_spatial ? INT16_MAX : 0) || own > INT16_MAX) return false;
    if (is_spatial) pads.push_back(amount + own);
  }
  Attributes& attributes = m.graph.edit_attributes(m.root_id());
  attributes.set_ints("pads", pads).erase("auto_pad");
  m.graph.set_input(m.root_id(), 0, m["x"]);
  return true;
}

constexpr PatternPart kParts[] = {{"convolution", "conv=Conv/ConvTranspose(x, #w, #b?)"}};

constexpr Fusion kFolds[] = {
    {"BatchNormalization(@convolution, #scale, #shift, #mean, #variance)", fold_batch_normalization},
    {"Add/Sub/Mul/Div(@convolution, #c)", fold_arithmetic},
    {"Conv(padded=Pad(x, #pads, #value?), ...)", fold_padding},
};

}  // namespace

void fold_into_convolutions(Graph& graph) { fuse(graph, kFolds, kParts); }

}  // namespace weft
