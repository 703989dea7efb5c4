// Every change of meaning in the history of ONNX's operators. A version that only added types, or an attribute whose
// default is the old behaviour, needs no row.
#include "formats/upgrade.h"

#include <cmath>
#include <limits>
#include <memory>
#include <utility>

#include "core/error.h"
#include "core/limits.h"
#include "formats/upgraded_node.h"
#include "ops/expr/idioms.h"

namespace weft {
namespace {

using namespace expr;

Var to_int64(Var x) { return cast(x, DType::kInt64); }
Var typed_scalar(DType dtype, double value) { return constant(Tensor::scalar(dtype, value)); }

// Runs the node on its first input as a matrix that is split at `axis`.
void as_matrix(Upgrade& u, int64_t axis) {
  u.follow(0, "Reshape", shape_of(u.input(0)), Attributes().set_int("allowzero", 1));
  u.set_input(0, op("Flatten", {u.input(0)}, {{"axis", axis}}));
}

// Appends ones to the shape of input 1, so that its first axis meets `axis` of input 0.
void align_operand(Upgrade& u, int64_t axis) {
  const Var operand = u.input(1), ones = ints(Shape::filled(kMaxRank, 1).dims());
  const Var padded = concat({shape_of(operand), op("Slice", ones, rank_of(operand), ints({kMaxRank}))});
  u.set_input(1, reshape(operand, op("Slice", padded, ints({0}), shape_of(shape_of(u.input(0), axis)))));
}

void legacy_broadcast(Upgrade& u) {
  const bool broadcast = u.take_int("broadcast", 0) != 0;
  if (broadcast && u.attributes.has("axis")) align_operand(u, u.take("axis").as_int());
  u.attributes.erase("axis");
}

// A vector of slopes had one per channel.
void prelu_6(Upgrade& u) {
  const Tensor* slope = u.input(1).constant();
  if (slope == nullptr || (slope->rank() == 1 && slope->count() > 1)) align_operand(u, 1);
}

void softmax_11(Upgrade& u) {
  const int64_t axis = u.take_int("axis", 1);
  if (axis != -1) as_matrix(u, axis);
}

void cast_1(Upgrade& u) {
  std::string name(u.take("to").as_string());
  for (char& c : name) c = static_cast<char>(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
  const DType dtype = dtype_from_name(name == "float" ? "float32" : name == "double" ? "float64" : name.c_str());
  if (dtype == DType::kUnknown) fail(ErrorCode::kUnsupported, "cannot cast to \"{}\"", name);
  u.attributes.set_int("to", static_cast<int64_t>(dtype));
}

void clip_6(Upgrade& u) {
  if (u.attributes.has("min")) u.set_input(1, scalar(u.input(0), u.take("min").as_float()));
  if (u.attributes.has("max")) u.set_input(2, scalar(u.input(0), u.take("max").as_float()));
}

void lp_pool_1(Upgrade& u) {
  const float p = u.take_float("p", 2);
  if (!(p >= 1 && p <= 1e6F) || p != std::floor(p))
    fail(ErrorCode::kUnsupported, "p is {}, but must be a whole number", p);
  u.attributes.set_int("p", static_cast<int64_t>(p));
}

void pad_2(Upgrade& u) {
  u.set_input(1, u.take_ints(u.attributes.has("paddings") ? "paddings" : "pads"));
  if (const float value = u.take_float("value", 0); value != 0) u.set_input(2, scalar(u.input(0), value));
}

void slice_1(Upgrade& u) {
  u.set_input(1, u.take_ints("starts"));
  u.set_input(2, u.take_ints("ends"));
  u.ints_to_input("axes", 3);
}

void split_13(Upgrade& u) {
  if (u.opset == 1 && u.has_input(1)) u.set_input(1, to_int64(u.input(1)));
  if (u.opset < 13) u.ints_to_input("split", 1);
  if (!u.has_input(1)) u.attributes.set_int("num_outputs", static_cast<int64_t>(u.node.outputs.size()));
}

// One count and one axis, where later there is a count for each axis.
void tile_1(Upgrade& u) {
  if (u.node.inputs.size() != 3) return;
  const Var ones = op("Expand", ints({1}), rank_of(u.input(0)));
  const Var repeats = op("ScatterElements", {ones, flatten(to_int64(u.input(2))), flatten(to_int64(u.input(1)))});
  u.become("Tile", {u.input(0), repeats});
}

// A negative index was out of range, and did not count from the end.
void one_hot_9(Upgrade& u) {
  const Var indices = to_int64(u.input(0));
  const Var negative = indices < integer(0);
  u.set_input(0, where(negative, integer(std::numeric_limits<int32_t>::max()), indices));
}

void dropout_10(Upgrade& u) {
  const float ratio = u.take_float("ratio", 0.5F);
  if (u.opset < 7 && u.take_int("is_test", 0) == 0) {
    u.set_input(1, typed_scalar(DType::kFloat32, ratio));
    u.set_input(2, typed_scalar(DType::kBool, 1));
  }
  if (u.opset < 10) u.follow(1, "CastLike", u.input(0));
}

// Statistics among the outputs asked for training.
void batch_normalization_9(Upgrade& u) {
  Node& node = u.node;
  const bool is_test = u.take_int("is_test", 0) != 0;
  const Tensor* scale = u.input(1).constant();
  // Without `spatial`, each position has parameters of its own. MXNet writes it with one per channel all the same.
  if (u.take_int("spatial", 1) == 0 && (scale == nullptr || scale->rank() > 1)) {
    for (size_t i = 1; i < node.outputs.size(); ++i) u.follow(i, "Reshape", shape_of(u.input(1)));
    for (size_t i = 1; i < node.inputs.size(); ++i) u.set_input(i, flatten(u.input(i)));
    as_matrix(u, 1);
  }
  if (is_test && node.outputs.size() > 1) node.outputs.resize(1);
  if (node.outputs.size() <= 1) return;
  u.attributes.set_int("training_mode", 1);
  if (node.outputs.size() > 3) {
    // With no momentum, the running statistics are those of the batch.
    Node batch = node;
    batch.name.clear();
    batch.attributes.set_float("momentum", 0);
    batch.outputs = {u.scope.graph.add_value(), node.output(3), node.output(4)};
    u.scope.graph.add_node(std::move(batch));
  }
  node.outputs.resize(3, kNoId);
}

// Scale and bias had one element per group.
void group_normalization_18(Upgrade& u) {
  const Var size = size_of(u.input(0), 1) / ints({u.attributes.get_int("num_groups", 1)});
  for (const size_t i : {size_t{1}, size_t{2}}) {
    u.set_input(i, flatten(op("Expand", unsqueeze(u.input(i), {1}), size)));
  }
}

void as_asymmetric_resize(Upgrade& u, Var scales) {
  u.become("Resize", {u.input(0), Var(), scales});
  u.rename_mode("bilinear", "linear");
  u.attributes.set_string("coordinate_transformation_mode", "asymmetric").set_string("nearest_mode", "floor");
}

void upsample(Upgrade& u) {
  if (u.attributes.has("height_scale")) {
    const float scales[] = {1, 1, u.take("height_scale").as_float(), u.take("width_scale").as_float()};
    u.set_input(1, constant(Tensor::from_floats(scales)));
  } else if (u.attributes.has("scales")) {
    u.set_input(1, constant(Tensor::from_floats(u.take("scales").as_floats())));
  }
  as_asymmetric_resize(u, u.input(1));
}

// The nearest element is the one below on an axis that grows, and the one above on an axis that shrinks.
void resize_10(Upgrade& u) {
  const Var scales = u.input(1);
  as_asymmetric_resize(u, scales);
  const Tensor* known = scales.constant();
  bool may_shrink = known == nullptr;
  for (size_t i = 0; known != nullptr && i < known->count(); ++i) may_shrink |= known->real_at(i) < 1;
  if (!may_shrink || u.attributes.get_string("mode", "nearest") != "nearest") return;
  const Var one = typed_scalar(DType::kFloat32, 1);
  const Var inputs[] = {u.input(0), Var(), op("Min", scales, one)};
  const Var shrunk = op_outputs("Resize", inputs, 1, {{"nearest_mode", "ceil"}}, &u.attributes)[0];
  u.become("Resize", {shrunk, Var(), op("Max", scales, one)});
}

void resize_11(Upgrade& u) {
  // These inputs could not be omitted, and so were empty.
  for (const size_t i : {size_t{1}, size_t{2}}) {
    const Tensor* tensor = u.has_input(i) ? u.input(i).constant() : nullptr;
    if (tensor != nullptr && tensor->count() == 0) u.set_input(i, Var());
  }
  // This mode is half_pixel plus one half, which the rounding can add instead.
  Attributes& a = u.attributes;
  const std::string_view rounding = a.get_string("nearest_mode", "round_prefer_floor");
  if (a.get_string("coordinate_transformation_mode", "") == "tf_half_pixel_for_nn" &&
      a.get_string("mode", "nearest") == "nearest" && rounding.ends_with("floor")) {
    a.set_string("nearest_mode", rounding == "floor" ? "round_prefer_ceil" : "ceil");
    a.erase("coordinate_transformation_mode");
  }
}

// Every input and output had a batch axis in front, so the scan goes inside another, along that axis.
void scan_8(Upgrade& u) {
  Node& outer = u.node;
  const int64_t scanned = u.attributes.get_int("num_scan_inputs", 0);
  if (scanned < 1 || scanned >= static_cast<int64_t>(outer.inputs.size())) {
    fail(ErrorCode::kInvalidModel, "num_scan_inputs is {}, with {} inputs", scanned, outer.inputs.size());
  }
  const size_t states = outer.inputs.size() - 1 - static_cast<size_t>(scanned);
  auto body = std::make_shared<Graph>();
  Node inner{"Scan", {}, {}, {}, {}, std::exchange(outer.attributes, {})};
  Upgrade in(*body, inner, u.opset);
  if (in.attributes.has("directions")) in.attributes.set(in.take("directions").renamed("scan_input_directions"));
  for (size_t i = 0; i < outer.captures.size(); ++i) inner.captures.push_back(body->add_value());
  body->set_captures(inner.captures);

  const bool has_lengths = outer.inputs[0] != kNoId;
  if (!has_lengths) outer.inputs.erase(outer.inputs.begin());
  std::vector<Port> ports(outer.inputs.size());
  for (Port& port : ports) inner.inputs.push_back(port.value = body->add_value());
  body->set_inputs(std::move(ports));
  ports = std::vector<Port>(outer.outputs.size());
  for (Port& port : ports) inner.outputs.push_back(port.value = body->add_value());

  if (has_lengths) {
    const Var length = flatten(in.input(0)), zero = ints({0});
    inner.inputs.erase(inner.inputs.begin());
    const Var rest = size_of(in.input(states), 0) - length, pads = concat({zero, rest});
    for (size_t i = states; i < inner.inputs.size(); ++i) in.set_input(i, op("Slice", in.input(i), zero, length));
    for (size_t i = states; i < ports.size(); ++i) {
      ports[i].value = in.scope.id(op("Pad", {in.scope.var(ports[i].value), pads, Var(), zero}));
    }
  }
  in.finish();
  body->set_outputs(std::move(ports));
  outer.attributes.set(Attribute::of_graph("body", std::move(body)));
  outer.attributes.set_int("num_scan_inputs", static_cast<int64_t>(outer.inputs.size()));
}

// It mapped either way, by the type of its input, as CategoryMapper does.
void label_encoder_1(Upgrade& u) {
  if (!u.attributes.has("classes_strings")) return;
  const Attribute classes = u.take("classes_strings");
  std::vector<int64_t> indices(classes.as_strings().size());
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<int64_t>(i);
  u.node.op = "ai.onnx.ml.CategoryMapper";
  u.attributes.set(classes.renamed("cats_strings")).set_ints("cats_int64s", indices);
}

struct Row {
  const char* ops;
  int64_t before;  // The first version that does not need it.
  void (*apply)(Upgrade&);
};

constexpr int64_t kRemoved = std::numeric_limits<int64_t>::max();

// A node takes the first row that fits it.
constexpr Row kUpgrades[] = {
    {"Add Sub Mul Div Pow And Or Xor Equal Greater Less", 7, legacy_broadcast},
    {"Gemm", 7, [](Upgrade& u) { u.attributes.erase("broadcast"); }},
    {"PRelu", 7, prelu_6},
    {"Softmax LogSoftmax Hardmax", 13, softmax_11},
    {"ReduceSum Squeeze", 13, [](Upgrade& u) { u.ints_to_input("axes", 1); }},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare", 18,
     [](Upgrade& u) { u.ints_to_input("axes", 1); }},
    {"Unsqueeze", 13, [](Upgrade& u) { u.set_input(1, u.take_ints("axes")); }},
    {"Reshape", 5, [](Upgrade& u) { u.set_input(1, u.take_ints("shape")); }},
    {"Concat", 4, [](Upgrade& u) { u.attributes.set_int("axis", u.attributes.get_int("axis", 1)); }},
    {"TopK", 10, [](Upgrade& u) { u.set_input(1, ints({u.take("k").as_int()})); }},
    {"Cast", 6, cast_1},
    {"Clip", 11, clip_6},
    {"Pad", 11, pad_2},
    {"Slice", 10, slice_1},
    {"Split", 18, split_13},
    {"Tile", 6, tile_1},
    {"OneHot", 11, one_hot_9},
    {"Dropout", 12, dropout_10},
    {"BatchNormalization", 14, batch_normalization_9},
    {"GroupNormalization", 21, group_normalization_18},
    {"LpPool GlobalLpPool", 2, lp_pool_1},
    {"Resize", 11, resize_10},
    {"Resize", 13, resize_11},
    {"Scan", 9, scan_8},
    {"RNN GRU LSTM", 7, [](Upgrade& u) { u.attributes.erase("output_sequence"); }},
    {"Selu", 6,
     [](Upgrade& u) {
       u.attributes.set_float("alpha", u.take_float("alpha", 1.6732F));
       u.attributes.set_float("gamma", u.take_float("gamma", 1.0507F));
     }},
    {"GridSample", 20,
     [](Upgrade& u) {
       u.rename_mode("bilinear", "linear");
       u.rename_mode("bicubic", "cubic");
     }},
    {"RoiAlign", 16,
     [](Upgrade& u) { u.attributes.set_string("coordinate_transformation_mode", "output_half_pixel"); }},
    {"DFT", 20, [](Upgrade& u) { u.set_input(2, integer(u.take_int("axis", 1))); }},
    {"ai.onnx.ml.LabelEncoder", 2, label_encoder_1},
    {"Upsample", kRemoved, upsample},
    {"Scatter", kRemoved, [](Upgrade& u) { u.node.op = "ScatterElements"; }},
    // An experimental operator of the first opsets that published models still hold.
    {"DynamicSlice", kRemoved, [](Upgrade& u) { u.node.op = "Slice"; }},
};

}  // namespace

void add_upgraded(Graph& graph, Node node, int64_t opset) {
  if (opset < 6) node.attributes.erase("consumed_inputs");
  if (const OpDef* imported = find_imported_op(node.op)) {
    check_signature(*imported, node.attributes, node.inputs.size(), node.outputs.size());
    const BuilderScope scope(graph);
    return expand_node(graph.add_node(std::move(node)));
  }
  Upgrade upgrade(graph, node, opset);
  for (const Row& row : kUpgrades) {
    if (opset < row.before && find_word(row.ops, node.op) >= 0) {
      row.apply(upgrade);
      break;
    }
  }
  upgrade.finish();
}

}  // namespace weft
