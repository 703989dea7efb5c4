// An expansion may run in place of its operator, so it must give the same results or refuse the variant.
// An operator with no `run` is held here only to its own expansion for known sizes; tests/ops has its oracle.
#include "ops/expr/expansion.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/convert.h"
#include "node_cases.h"
#include "ops/attention/attention_gradient.h"
#include "ops/invoke.h"
#include "ops/linear/layers.h"
#include "passes/passes.h"
#include "passes/rewrite/rewrite.h"
#include "passes/rewrite/typed_scope.h"
#include "support.h"

namespace weft::testing {
namespace {

enum class Expect : uint8_t { kSame, kRefusal, kBadInput };

struct Case {
  const char* op;
  std::vector<Tensor> inputs;  // No tensor for an omitted one.
  Attributes attributes;
  size_t outputs = 1;
  Expect expect = Expect::kSame;
};

Attributes with(expr::Settings settings) {
  Attributes attributes;
  for (const expr::Setting& setting : settings) attributes.set(setting.attribute());
  return attributes;
}

Tensor int64s(const Shape& shape, std::initializer_list<int64_t> values) {
  return Tensor::from_ints(values).view(shape);
}
Tensor int32s(const Shape& shape, std::initializer_list<int64_t> values) {
  return convert(int64s(shape, values), DType::kInt32);
}
Tensor reals(const Shape& shape, std::initializer_list<float> values) {
  return Tensor::from_floats(values).view(shape);
}

Tensor ending_in_nans(Tensor tensor, size_t count) {
  std::ranges::fill(tensor.span<float>().last(count), NAN);
  return tensor;
}

// Seeded float32 tensors: `random({2, 3})`.
class RandomTensors {
 public:
  Tensor operator()(const Shape& shape) { return dice_.floats(shape); }

 private:
  Dice dice_{14};
};

const Tensor kNone = {};

std::vector<Case> attention_cases(RandomTensors& r) {
  const char* const multi_head = "com.microsoft.MultiHeadAttention";
  const char* const projecting = "com.microsoft.Attention";
  const Attributes two_heads = with({{"num_heads", 2}});
  const Tensor q = r({2, 4, 3, 4}), k = r({2, 2, 5, 4}), v = r({2, 2, 5, 6});
  const Tensor tokens = r({2, 3, 8}), keys = r({2, 5, 8}), values = r({2, 5, 8}), past = r({2, 2, 2, 4});
  const int64_t hidden_sizes[] = {4, 4, 6};
  std::vector<Case> cases = {
      {"Attention", {q, k, v}, with({{"scale", 0.0F}})},
      {"Attention",
       {q, k, v, convert(int64s({3, 2}, {1, 0, 0, 0, 0, 1}), DType::kBool)},
       with({{"softmax_precision", DType::kFloat64}})},
      {"Attention",
       {q, ending_in_nans(k.clone(), 4), ending_in_nans(v.clone(), 6), kNone, kNone, kNone, int64s({2}, {2, 4})},
       with({{"is_causal", 1}})},
      {"Attention", {q, k, v, kNone, kNone, kNone, int64s({2}, {2, 6})}, {}, 1, Expect::kBadInput},
      {multi_head, {tokens, keys, values, r({24}), int32s({4}, {4, 5, 1, 0}), r({1, 2, 3, 5})}, two_heads, 3},
      {multi_head,
       {tokens, keys, values, kNone, int32s({2, 5}, {1, 1, 0, 1, 0, 0, 0, 0, 0, 0})},
       with({{"num_heads", 2}, {"mask_filter_value", -3.0F}})},
      {multi_head,
       {tokens, tokens, r({2, 3, 8}), kNone, kNone, kNone, past, r({2, 2, 2, 4})},
       with({{"num_heads", 2}, {"unidirectional", 1}}),
       3},
      {multi_head, {r({2, 3, 2, 3, 4}), kNone, kNone, r({24})}, two_heads, 3},
      {multi_head, {tokens, r({2, 5, 2, 2, 4})}, two_heads},
      {multi_head, {tokens, k, r({2, 2, 5, 4}), r({24})}, two_heads},
      {multi_head,
       {r({1, 1, 2}), r({1, 1, 2}), r({1, 1, 2}), kNone, int32s({2, 1}, {1, 1})},
       two_heads,
       1,
       Expect::kBadInput},
      {multi_head, {tokens, keys, values}, two_heads, 4, Expect::kRefusal},
      {multi_head,
       {tokens, tokens, tokens, kNone, kNone, kNone, k, k, int32s({1}, {1})},
       two_heads,
       3,
       Expect::kRefusal},
      {projecting,
       {tokens, r({8, 24}), r({24}), int32s({2}, {5, 3}), r({2, 2, 2, 2, 4})},
       with({{"num_heads", 2}, {"unidirectional", 1}}),
       2},
      {projecting,
       {tokens, r({8, 14}), kNone, kNone, kNone, r({2, 1, 3, 3})},
       with({{"num_heads", 2}, {"qkv_hidden_sizes", hidden_sizes}})},
      {"RotaryEmbedding", {q, r({2, 3, 1}), r({2, 3, 1})}, with({{"interleaved", 1}, {"rotary_embedding_dim", 2}})},
      {"RotaryEmbedding", {tokens, r({6, 2}), r({6, 2}), int64s({1, 3}, {5, 0, 2})}, two_heads},
      {"com.microsoft.RotaryEmbedding", {tokens, int64s({1}, {2}), r({6, 2}), r({6, 2})}},
      {"com.microsoft.RotaryEmbedding", {q, int64s({1}, {4}), r({6, 2}), r({6, 2})}, {}, 1, Expect::kBadInput},
      {"LinearAttention",
       {r({2, 3, 16}), tokens, r({2, 3, 6}), r({2, 2, 4, 3}), r({2, 3, 8}), r({2, 3, 1})},
       with({{"q_num_heads", 4}, {"kv_num_heads", 2}}),
       2},
      {"com.microsoft.LinearAttention",
       {r({2, 3, 4}), r({2, 3, 4}), r({2, 3, 6}), kNone, r({2, 3, 2}), r({2, 3, 2})},
       with({{"q_num_heads", 1}, {"kv_num_heads", 2}, {"update_rule", "gated"}}),
       2},
  };
  for (const int stage : {0, 1, 2, 3}) {
    const Attributes attributes = with({{"qk_matmul_output_mode", stage}, {"is_causal", 1}, {"softcap", 0.5F}});
    cases.push_back({"Attention", {q, k, v, r({3, 6}), past, r({2, 2, 2, 6})}, attributes, 4});
    cases.push_back({"Attention", {q, k, v, kNone, kNone, kNone, int64s({2}, {2, 4})}, attributes, 4});
  }
  return cases;
}

std::vector<Case> group_query_cases(RandomTensors& r) {
  const char* const op = "com.microsoft.GroupQueryAttention";
  const auto heads = [](expr::Settings more) { return with(more).set_int("num_heads", 4).set_int("kv_num_heads", 2); };
  const Tensor q = r({2, 3, 16}), k = r({2, 3, 8}), v = r({2, 3, 8}), no_keys = r({2, 0, 8});
  const Tensor past_k = r({2, 2, 6, 4}), past_v = r({2, 2, 6, 4}), cos = r({8, 2}), sin = r({8, 2});
  const Tensor prompt = int32s({2}, {2, 1}), three = int32s({}, {3}), later = int32s({2}, {4, 3}),
               five = int32s({}, {5});
  const Attributes rotary = heads({{"do_rotary", 1}});
  return {
      {op, {q, ending_in_nans(k.clone(), 8), ending_in_nans(v.clone(), 8), kNone, kNone, prompt, three}, heads({}), 3},
      {op, {r({2, 3, 32}), kNone, kNone, past_k, past_v, prompt, three, cos, sin, int64s({1, 1}, {2})}, rotary, 3},
      {op,
       {q, k, v, past_k, past_v, later, five, cos, sin, kNone, r({2, 1, 3, 5}), r({4}), kNone, kNone, r({4}), r({4})},
       heads({{"do_rotary", 1}, {"rotary_interleaved", 1}, {"local_window_size", 2}, {"softcap", 0.7F}}),
       3},
      {op, {q, k, v, past_k, past_v, later, five}, heads({{"causal", 0}, {"smooth_softmax", 1}}), 3},
      {op,
       {r({2, 1, 16}), r({2, 1, 8}), r({2, 1, 8}), past_k, past_v, later, five, cos, sin, int64s({2}, {7, 1})},
       rotary,
       3},
      {op, {q, no_keys, no_keys, past_k, past_v, later, five, cos, sin}, rotary, 3},
      {op, {q, k, v, past_k, past_v, later, five, cos, sin, int64s({1, 3}, {1, 2, 3})}, rotary, 3, Expect::kBadInput},
      {kAttentionGradientOp, {q, k, v, r({2, 3, 16}), prompt}, heads({}), 3},
      {kAttentionGradientOp, {q, k, v, r({2, 3, 16}), prompt, r({2, 1, 3, 3})}, heads({{"local_window_size", 2}}), 3},
      {kAttentionGradientOp,
       {r({1, 150, 16}), r({1, 150, 8}), r({1, 150, 8}), r({1, 150, 16}), int32s({1}, {149})},
       heads({{"local_window_size", 70}}),
       3},
      {op, {q, k, v, past_k, past_v, later, five}, heads({{"qk_output", 1}}), 4, Expect::kRefusal},
  };
}

std::vector<Case> normalization_cases(RandomTensors& r) {
  const Tensor x = r({2, 3, 4}), image = r({2, 5, 3, 2}), ids = int32s({2, 2}, {0, 4, 2, 2}),
               flags = int32s({2, 2}, {1, 0, 1, 1});
  const Tensor large = reals({1, 4}, {60000, 50000, 40000, 10000});
  const Tensor quants = convert(int64s({2, 3}, {1, 9, 4, 200, 30, 7}), DType::kUint8), row = quants.view({3});
  const Tensor step = reals({}, {0.1F}), zero = Tensor::scalar(DType::kUint8, 5);
  return {
      {"com.microsoft.SkipLayerNormalization", {x, r({3, 4}), r({4}), r({4}), r({4})}, {}, 4},
      {"com.microsoft.SkipLayerNormalization", {large, large, r({4})}},
      {"com.microsoft.SkipSimplifiedLayerNormalization", {x, r({2, 3, 4}), r({4}), r({4})}, {}, 4},
      {"com.microsoft.EmbedLayerNormalization",
       {ids, flags, r({5, 4}), r({3, 4}), r({2, 4}), r({4}), r({4}), flags},
       {},
       3},
      {"com.microsoft.EmbedLayerNormalization",
       {int32s({1, 1}, {-1}), kNone, r({5, 4}), r({3, 4}), kNone, r({4}), r({4})},
       {},
       1,
       Expect::kBadInput},
      {"com.microsoft.QEmbedLayerNormalization",
       {flags, kNone, quants, quants, kNone, row, row, kNone, step, step, kNone, step, step, zero, zero, kNone, zero,
        zero},
       {},
       2},
      {"LpNormalization", {reals({2, 2}, {0, 0, 3, -4})}, with({{"p", 1}})},
      {"MeanVarianceNormalization", {image}},
      {"LRN", {image}, with({{"size", 12}, {"alpha", 2.0F}})},
      {"GlobalLpPool", {image}, with({{"p", 3}})},
  };
}

std::vector<Case> sampling_cases(RandomTensors& r) {
  const Tensor image = r({2, 2, 4, 5}), images = int64s({3}, {1, 0, 1});
  const Tensor regions = reals({3, 4}, {0, 0.5F, 3.5F, 3, -2, -2, 7, 1, 3, 3, 1, 1});
  const Tensor far = reals({1, 1, 4, 2}, {1.5F, -2.25F, 1e10F, 0, 0.5F, -1e10F, 1e30F, 1e30F});
  const int64_t pads[] = {1, 0, 0, 1}, strides[] = {2, 1};
  std::vector<Case> cases = {
      {"GridSample", {image, r({2, 3, 2, 2})}, with({{"mode", "nearest"}}), 1, Expect::kRefusal},
      {"GridSample", {int32s({1, 1, 2}, {0, 10}), r({1, 3, 1})}, {}, 1, Expect::kRefusal},
      {"RoiAlign", {image, regions, images}, with({{"output_height", 2}, {"output_width", 3}})},
      {"RoiAlign",
       {image, regions, images},
       with({{"coordinate_transformation_mode", "output_half_pixel"}, {"sampling_ratio", 2}, {"spatial_scale", 0.5F}})},
      {"RoiAlign", {image, reals({1, 4}, {0, 0, NAN, 1}), int64s({1}, {0})}, {}, 1, Expect::kBadInput},
      {"RoiAlign", {image, regions, images}, with({{"mode", "max"}}), 1, Expect::kRefusal},
      {"DeformConv",
       {image, r({4, 1, 2, 2}), r({2, 16, 2, 5}), r({4}), r({2, 8, 2, 5})},
       with({{"group", 2}, {"offset_group", 2}, {"pads", pads}, {"strides", strides}})},
      {"DeformConv",
       {image, r({1, 2, 1, 1}), r({2, 2, 4, 5})},
       with({{"auto_pad", "SAME_UPPER"}}),
       1,
       Expect::kRefusal},
  };
  for (const char* mode : {"linear", "cubic"}) {
    for (const char* padding : {"zeros", "border", "reflection"}) {
      const Attributes attributes = with({{"mode", mode}, {"padding_mode", padding}});
      cases.push_back({"GridSample", {image, r({2, 3, 2, 2})}, attributes});
      cases.push_back({"GridSample", {image, r({2, 3, 2, 2})}, Attributes(attributes).set_int("align_corners", 1)});
      // Where so distant a point is reflected to depends on rounding.
      if (std::string_view(padding) != "reflection")
        cases.push_back({"GridSample", {r({1, 2, 4, 5}), far}, attributes});
    }
  }
  return cases;
}

std::vector<Case> other_cases(RandomTensors& r) {
  const Tensor x = r({4, 3, 2}), lengths = int32s({3}, {4, 0, 2}), state = r({2, 3, 3});
  const Attributes both_ways = with({{"hidden_size", 3}, {"direction", "bidirectional"}, {"clip", 0.6F}});
  return {
      {"RNN", {x, r({2, 3, 2}), r({2, 3, 3}), r({2, 6}), lengths, state}, both_ways, 2},
      {"GRU", {x, r({2, 9, 2}), r({2, 9, 3}), r({2, 18}), lengths, state}, both_ways, 2},
      {"GRU",
       {x, r({1, 9, 2}), r({1, 9, 3}), r({1, 18})},
       with({{"hidden_size", 3}, {"linear_before_reset", 1}, {"layout", 1}}),
       2},
      {"LSTM", {x, r({2, 12, 2}), r({2, 12, 3}), r({2, 24}), lengths, state, r({2, 3, 3}), r({2, 9})}, both_ways, 3},
      {"LSTM",
       {x, r({1, 12, 2}), r({1, 12, 3})},
       with({{"hidden_size", 3}, {"input_forget", 1}, {"direction", "reverse"}}),
       3},
      {"CausalConvWithState", {x, r({3, 1, 4}), r({3}), r({4, 3, 3})}, with({{"activation", "silu"}}), 2},
      {"CausalConvWithState", {r({1, 3, 0}), r({3, 1, 2}), kNone, r({1, 3, 1})}, {}, 2},
      {"com.microsoft.CausalConvWithState",
       {r({2, 4, 3, 2}), r({6, 1, 2})},
       with({{"channels_last", 1}, {"dilation", 2}}),
       2},
      {"com.microsoft.BiasGelu", {x, r({2})}},
      {"com.microsoft.FastGelu", {x}},
      {"com.microsoft.CDist", {r({3, 4}), r({5, 4})}, with({{"metric", "euclidean"}})},
      {"STFT", {r({2, 16}), int64s({}, {3}), r({6})}},
      {"STFT", {r({1, 9, 2}), int64s({}, {2}), kNone, int64s({}, {5})}, with({{"onesided", 0}})},
  };
}

std::vector<Case> quantized_cases(RandomTensors& r) {
  const auto bytes = [&](const Shape& shape) {
    return convert(evaluate("Mul", {r(shape), reals({}, {127})}), DType::kInt8);
  };
  const Tensor x = bytes({1, 2, 3, 4}), row = bytes({4}), zero = bytes({}), step = reals({}, {0.03F});
  const Tensor mask = convert(int64s({4}, {1, 0, 0, 1}), DType::kBool);
  const std::vector<Tensor> one = {x, step, zero, step}, two = {x, step, zero, row, step, kNone, step, zero};
  const int64_t kernel[] = {2, 2};
  return {
      {"com.microsoft.QLinearAdd", two},
      {"com.microsoft.QLinearMul", two},
      {"com.microsoft.QLinearSigmoid", one},
      {"com.microsoft.QLinearLeakyRelu", one, with({{"alpha", 0.5F}})},
      {"com.microsoft.QLinearSoftmax", one, with({{"opset", 11}, {"axis", 2}})},
      {"com.microsoft.QLinearGlobalAveragePool", one, with({{"channels_last", 1}})},
      {"com.microsoft.QLinearAveragePool", one, with({{"kernel_shape", kernel}})},
      {"com.microsoft.QLinearConcat", {step, zero, x, step, zero, x, step, zero}, with({{"axis", 1}})},
      {"com.microsoft.QLinearWhere", {mask, x, step, zero, row, step, zero, step, zero}},
  };
}

std::vector<Case> layer_cases(RandomTensors& r) {
  const Tensor ids = int64s({2, 2}, {4, 0, 2, 2}), table = r({5, 32}), halves = convert(table, DType::kBfloat16);
  Tensor blocks(DType::kUint8, {5, 34});
  quantize_rows(table, *kernels::find_ggml_type("Q8_0"), blocks.data<uint8_t>());
  const Attributes quantized = with({{"ggml_type", "Q8_0"}});
  // The product by blocks rounds its other operand, which changes no sign.
  const Tensor signs = evaluate("Sign", {r({2, 3, 32})});
  return {
      {kLinearOp, {r({2, 3, 32}), table, r({5})}},
      {kLinearOp, {r({32}), halves}},
      {kLinearOp, {signs, blocks, r({5})}, quantized},
      {kTransposedLinearOp, {r({2, 3, 5}), table}},
      {kTransposedLinearOp, {r({5}), halves}},
      {kTransposedLinearOp, {r({7, 5}), blocks}, quantized},
      {kEmbeddingOp, {ids, table}},
      {kEmbeddingOp, {ids, halves}},
      {kEmbeddingOp, {int64s({1}, {-1}), table}, {}, 1, Expect::kBadInput},
      {kEmbeddingOp, {int64s({1}, {5}), table}, {}, 1, Expect::kBadInput},
      {kEmbeddingOp, {ids, blocks}, quantized, 1, Expect::kRefusal},
  };
}

std::vector<Case> all_cases() {
  RandomTensors random;
  std::vector<Case> cases;
  for (const auto family : {attention_cases, group_query_cases, normalization_cases, sampling_cases, other_cases,
                            quantized_cases, layer_cases}) {
    for (Case& subject : family(random)) cases.push_back(std::move(subject));
  }
  return cases;
}

std::vector<Value> run_operator(const Case& subject) {
  std::vector<Value> inputs(subject.inputs.begin(), subject.inputs.end()), outputs(subject.outputs);
  RunState state;
  Invoker().invoke(require_op(subject.op), subject.attributes, inputs, outputs, nullptr, state);
  return outputs;
}

// With `open`, the expansion is told the rank of each input, but no size other than a convolution's channels.
std::vector<Value> run_expanded(const Case& subject, bool open) {
  Graph graph;
  Node node{.op = subject.op, .attributes = subject.attributes};
  std::vector<Value> feeds;
  for (const Tensor& input : subject.inputs) {
    node.inputs.push_back(kNoId);
    if (!input) continue;
    const bool shows_channels = node.op.ends_with("CausalConvWithState") && feeds.size() == 1;
    const Shape shape = open && !shows_channels ? Shape::filled(input.rank(), kUnknownDim) : input.shape();
    node.inputs.back() = add_input(graph, format("x{}", feeds.size()), ValueType::tensor(input.dtype(), shape));
    graph.set_type(node.inputs.back(), graph.inputs().back().declared);
    feeds.emplace_back(input);
  }
  while (node.outputs.size() < subject.outputs) {
    node.outputs.push_back(graph.add_value());
    add_output(graph, node.outputs.back(), format("y{}", node.outputs.size()));
  }
  const NodeId id = graph.add_node(node);
  {
    const TypedScope scope(graph);
    expr::expand_node(id);
  }
  for (const ValueId output : node.outputs) EXPECT_NE(graph.value(output).producer, id);
  return run(load(graph, {.optimize = false}), feeds);
}

void check(const Case& subject) {
  for (const bool open : {false, true}) {
    SCOPED_TRACE(open ? "open sizes" : "known sizes");
    if (subject.expect == Expect::kBadInput) {
      EXPECT_EQ(failure_of([&] { run_operator(subject); }), ErrorCode::kOperatorFailed);
      const std::optional<ErrorCode> code = failure_of([&] { run_expanded(subject, open); });
      EXPECT_TRUE(code == ErrorCode::kOperatorFailed || code == ErrorCode::kInvalidModel);
      continue;
    }
    const std::vector<Value> expected = run_operator(subject);
    if (subject.expect == Expect::kRefusal) {
      EXPECT_EQ(failure_of([&] { run_expanded(subject, open); }), ErrorCode::kUnsupported);
      continue;
    }
    const std::vector<Value> actual = run_expanded(subject, open);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_EQ(difference(actual[i], expected[i], 1e-4), "") << "output " << i;
  }
}

Case in_float16(Case subject) {
  for (Tensor& input : subject.inputs) {
    if (input && input.dtype() == DType::kFloat32) input = convert(input, DType::kFloat16);
  }
  return subject;
}

TEST(Expansions, EqualTheirOperatorsOrRefuse) {
  const std::vector<Case> cases = all_cases();
  for (size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(format("case {}, {}", i, cases[i].op));
    EXPECT_NO_THROW(check(cases[i]));
    // The scales of the quantised operators can only be float32, and so can what a layer multiplies.
    const std::string_view op = cases[i].op;
    if (op.starts_with("com.microsoft.Q") || op == kLinearOp || op == kTransposedLinearOp) continue;
    SCOPED_TRACE("float16");
    EXPECT_NO_THROW(check(in_float16(cases[i])));
  }
}

TEST(Expansions, EachHaveACase) {
  const std::vector<Case> cases = all_cases();
  for (const OpDef* op : all_ops()) {
    const auto compares = [&](const Case& subject) {
      return std::string_view(subject.op) == op->name && subject.expect == Expect::kSame;
    };
    EXPECT_EQ(std::ranges::any_of(cases, compares), op->expand != nullptr) << op->name;
  }
}

TEST(Expansions, GiveTheRecordedOutputsOfNodeCases) {
  size_t compared = 0;
  for (const std::string& name : node_case_names()) {
    if (name.contains("_expanded")) continue;
    NodeCase given;
    if (failure_of([&] { given = read_node_case(name); })) continue;
    const std::vector<NodeId> ids = given.graph.node_ids();
    const OpDef* op = ids.size() == 1 ? find_op(given.graph.node(ids[0]).op) : nullptr;
    if (op == nullptr || op->expand == nullptr) continue;
    infer_types(given.graph);
    const std::optional<ErrorCode> refusal = failure_of([&] {
      const TypedScope scope(given.graph);
      expr::expand_node(ids[0]);
    });
    EXPECT_EQ(refusal.has_value(), name.contains("nearest") || name == "test_roialign_mode_max") << name;
    if (refusal) continue;
    const std::vector<Value> outputs = run(load(given.graph), given.feeds);
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_EQ(difference(outputs[i], given.expected[i], 1e-3), "") << name;
    ++compared;
  }
  EXPECT_GT(compared, 100U);
}

}  // namespace
}  // namespace weft::testing
