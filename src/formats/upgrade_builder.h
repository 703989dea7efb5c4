#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/limits.h"
#include "graph/graph.h"

namespace weft {

// A node on its way into a graph, with shorthand for the nodes and constants that it needs around it.
class Upgrade {
 public:
  Graph& graph;
  Node& node;
  int64_t opset;
  Attributes& attributes = node.attributes;

  ValueId input(size_t index) const {
    if (node.input(index) == kNoId) fail(ErrorCode::kInvalidModel, "input {} is missing", index);
    return node.inputs[index];
  }
  void set_input(size_t index, ValueId value) {
    if (node.inputs.size() <= index) node.inputs.resize(index + 1, kNoId);
    node.inputs[index] = value;
  }

  // Removes an attribute that must be there.
  Attribute take(const char* name) {
    if (!attributes.has(name)) fail(ErrorCode::kInvalidModel, "attribute \"{}\" is missing", name);
    Attribute attribute = *attributes.find(name);
    attributes.erase(name);
    return attribute;
  }
  int64_t take_int(const char* name, int64_t fallback) { return attributes.has(name) ? take(name).as_int() : fallback; }
  float take_float(const char* name, float fallback) { return attributes.has(name) ? take(name).as_float() : fallback; }
  std::string take_string(const char* name) { return attributes.has(name) ? std::string(take(name).as_string()) : ""; }
  ValueId take_ints(const char* name) { return graph.add_constant(Tensor::from_ints(take(name).as_ints())); }
  // An empty list meant the same as none.
  void ints_to_input(const char* name, size_t index) {
    if (!attributes.get_ints(name).empty()) set_input(index, take_ints(name));
    attributes.erase(name);
  }
  void rename_mode(const char* from, const char* to) {
    if (attributes.get_string("mode", "") == from) attributes.set_string("mode", to);
  }

  ValueId ints(std::initializer_list<int64_t> values) { return graph.add_constant(Tensor::from_ints(values)); }
  ValueId scalar(DType dtype, double value) { return graph.add_constant(Tensor::scalar(dtype, value)); }
  // A number of the first input's type.
  ValueId number(float value) { return emit("CastLike", {scalar(DType::kFloat32, value), input(0)}); }
  ValueId emit(const char* op, std::initializer_list<ValueId> inputs) { return graph.emit(op, inputs); }
  ValueId emit(const char* op, std::initializer_list<ValueId> inputs, const char* attribute, int64_t value) {
    return graph.emit(op, inputs, Attributes().set_int(attribute, value));
  }
  ValueId to_int64(ValueId value) { return emit("Cast", {value}, "to", static_cast<int64_t>(DType::kInt64)); }
  ValueId shape(ValueId value, int64_t start, int64_t end) {
    return graph.emit("Shape", {value}, Attributes().set_int("start", start).set_int("end", end));
  }
  ValueId flat(ValueId value) { return emit("Reshape", {value, ints({-1})}); }

  // Makes the node another operator altogether.
  void become(const char* op, std::initializer_list<ValueId> inputs) {
    node.op = op;
    node.inputs = inputs;
  }
  // Gives the node a new output, and lets `op` make the old one from that and `others`. So of several followers, the
  // one that is named last runs first.
  void follow(size_t index, std::string_view op, std::initializer_list<ValueId> others, Attributes settings = {}) {
    if (node.output(index) == kNoId) return;
    const ValueId result = std::exchange(node.outputs[index], graph.add_value());
    std::vector<ValueId> inputs = others;
    inputs.insert(inputs.begin(), node.outputs[index]);
    followers_.push_back({std::string(op), {}, std::move(inputs), {result}, {}, std::move(settings)});
  }
  // Runs the node on its first input as a matrix that is split at `axis`.
  void as_matrix(int64_t axis) {
    follow(0, "Reshape", {emit("Shape", {input(0)})}, Attributes().set_int("allowzero", 1));
    set_input(0, emit("Flatten", {input(0)}, "axis", axis));
  }
  // Appends ones to the shape of input 1, so that its first axis meets `axis` of input 0.
  void align_operand(int64_t axis) {
    const ValueId ones = graph.add_constant(Tensor::from_ints(Shape::filled(kMaxRank, 1).dims()));
    const ValueId padded =
        emit("Concat", {emit("Shape", {input(1)}), emit("Slice", {ones, rank(input(1)), ints({kMaxRank})})}, "axis", 0);
    const ValueId length = emit("Shape", {emit("Shape", {input(0)}, "start", axis)});
    set_input(1, emit("Reshape", {input(1), emit("Slice", {padded, ints({0}), length})}, "allowzero", 1));
  }
  ValueId rank(ValueId value) { return emit("Shape", {emit("Shape", {value})}); }

  void finish() {
    while (!node.inputs.empty() && node.inputs.back() == kNoId) node.inputs.pop_back();
    graph.add_node(std::move(node));
    for (Node& follower : followers_) graph.add_node(std::move(follower));
  }

  std::vector<Node> followers_ = {};
};

// Operators that onnxruntime's optimiser and quantiser leave in models, as the operators that they stand for.
void expand_fused_conv(Upgrade& u);
void expand_fused_gemm(Upgrade& u);
void expand_fused_matmul(Upgrade& u);
void expand_quantized_attention(Upgrade& u);
void expand_quantized_lstm(Upgrade& u);

}  // namespace weft
