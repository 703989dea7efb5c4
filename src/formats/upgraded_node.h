#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"
#include "ops/expr/builder_scope.h"

namespace weft {

// A node of an old opset on its way into a graph. While it lives, the functions of var.h add to that graph.
class Upgrade {
  using Var = expr::Var;

 public:
  Upgrade(Graph& graph, Node& node, int64_t opset)
      : node(node), attributes(node.attributes), opset(opset), scope(graph) {}

  bool has_input(size_t index) const { return node.input(index) != kNoId; }
  Var input(size_t index) const {
    if (!has_input(index)) fail(ErrorCode::kInvalidModel, "input {} is missing", index);
    return scope.var(node.inputs[index]);
  }
  void set_input(size_t index, Var value) {
    if (node.inputs.size() <= index) node.inputs.resize(index + 1, kNoId);
    node.inputs[index] = scope.id(value);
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
  Var take_ints(const char* name) { return expr::ints(take(name).as_ints()); }
  // An empty list meant the same as none.
  void ints_to_input(const char* name, size_t index) {
    if (!attributes.get_ints(name).empty()) set_input(index, take_ints(name));
    attributes.erase(name);
  }
  void rename_mode(const char* from, const char* to) {
    if (attributes.get_string("mode", "") == from) attributes.set_string("mode", to);
  }

  // Makes the node another operator altogether.
  void become(const char* op, std::initializer_list<Var> inputs) {
    node.op = op;
    node.inputs.clear();
    for (const Var input : inputs) node.inputs.push_back(scope.id(input));
  }
  // Gives the node a new output, and lets `op` make the old one from that and `other`. So of several followers, the one
  // that is named last runs first.
  void follow(size_t index, const char* op, Var other, Attributes settings = {}) {
    if (node.output(index) == kNoId) return;
    const ValueId result = std::exchange(node.outputs[index], scope.graph.add_value());
    followers_.push_back({.op = op,
                          .inputs = {node.outputs[index], scope.id(other)},
                          .outputs = {result},
                          .attributes = std::move(settings)});
  }

  void finish() {
    while (!node.inputs.empty() && node.inputs.back() == kNoId) node.inputs.pop_back();
    scope.graph.add_node(std::move(node));
    for (Node& follower : followers_) scope.graph.add_node(std::move(follower));
  }

  Node& node;
  Attributes& attributes;
  int64_t opset;
  expr::BuilderScope scope;

 private:
  std::vector<Node> followers_;
};

}  // namespace weft
