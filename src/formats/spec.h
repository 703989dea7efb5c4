#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/model.h"

// A model as files hold it: values go by name, a subgraph sees the names around it, and operators have versions.
// Each format only moves a ModelSpec to and from bytes; build_model and describe_model do the rest for all of them.
namespace weft {

inline constexpr int64_t kNewestOpset = 27;
inline constexpr int64_t kNewestMlOpset = 5;
inline constexpr const char* kMlDomain = "ai.onnx.ml";

using StringPairs = std::vector<std::pair<std::string, std::string>>;
using NameIndex = std::unordered_map<std::string, int32_t>;

struct GraphSpec;

struct NodeSpec {
  std::string op;  // As Node::op.
  std::string name;
  std::string overload;
  std::vector<std::string> inputs;  // An omitted one is empty.
  std::vector<std::string> outputs;
  Attributes attributes;  // All but the next two kinds.
  std::vector<GraphSpec> subgraphs;
  StringPairs references;  // In a function's body: an attribute, and the caller's attribute that it stands for.
  int32_t line = 0;        // In a text file.
};

struct PortSpec {
  std::string name;
  ValueType type;
  std::string value;  // For an output, the value behind it, if that has another name.
};

struct ConstantSpec {
  std::string name;
  std::shared_ptr<Constant> constant;
};

struct GraphSpec {
  std::string attribute;  // For a subgraph, the attribute that holds it.
  std::string name;
  std::vector<PortSpec> inputs;
  std::vector<PortSpec> outputs;
  std::vector<ConstantSpec> constants;  // One with an input's name is that input's fallback.
  std::vector<NodeSpec> nodes;
};

struct Opset {
  std::string domain;  // Empty for the default one.
  int64_t version = 0;
};

struct FunctionSpec {
  // As a call that gives every attribute its default: `op`, `overload`, and the formal inputs and outputs.
  NodeSpec signature;
  std::vector<NodeSpec> nodes;
  std::vector<Opset> opsets;
};

struct ModelSpec {
  GraphSpec graph;
  Metadata metadata;
  std::vector<Opset> opsets;  // A domain that is not listed has its newest version.
  std::vector<FunctionSpec> functions;
};

// "Relu", "com.microsoft.Gelu".
std::string qualified_op(std::string_view domain, std::string_view type);
std::string_view domain_of(std::string_view op);
// Throws kUnsupported for an operator of the `weft` domain, whose meaning may change in any release.
void require_portable(std::string_view op);
// Throws kLimit past kMaxNesting.
void check_nesting(size_t depth);
// Throws kLimit past kMaxNodes.
void check_node_count(size_t count);

// Gives each subgraph an entry for each of the node's captures.
void pad_captures(Node& node);

// Resolves names into ids and captures, inlines functions, upgrades operators, and validates the result.
Model build_model(const ModelSpec& spec);

// The inverse. Every value gets a name that no other has in any subgraph, nodes are in an order in which they can run,
// and each Constant appears once. A port that declares no type gets the inferred one.
ModelSpec describe_model(const Graph& graph, const Metadata& metadata);

}  // namespace weft
