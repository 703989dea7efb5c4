#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "graph/graph.h"
#include "ops/context.h"
#include "ops/nodes.h"

// What passes share: questions about a graph, and edits that leave its types valid. All accept kNoId for a value.
namespace weft {

// A float16 constant with no more elements than this is taken for a parameter of the arithmetic, and not a weight.
inline constexpr size_t kSmallCount = 4096;

// The value of a numeric constant of one element, at any rank.
std::optional<double> scalar_of(const Graph& graph, ValueId id);
// The node that reads it, if that is its only use and it is not exposed. Otherwise kNoId.
NodeId only_consumer(const Graph& graph, ValueId id);

bool has_trait(const Node& node, Trait trait);
// The attribute as given, or else the operator's default. It must have one or the other.
int64_t int_attribute(const Node& node, const char* name);
float float_attribute(const Node& node, const char* name);
// A Transpose's permutation, spelled out. Without a rank if it is not known or not valid.
Shape permutation_of(const Graph& graph, const Node& transpose);

// Adds a node with one new, nameless output, whose type is inferred, and returns that.
ValueId emit_typed(Graph& graph, std::string_view op, std::initializer_list<ValueId> inputs,
                   const Attributes& attributes = {});
// A new int64 constant of rank 1.
ValueId add_ints(Graph& graph, std::span<const int64_t> values);

// Gives a node another operator, inputs and attributes. It keeps its id, name and outputs.
void replace_op(Graph& graph, NodeId id, std::string_view op, std::span<const ValueId> inputs,
                const Attributes& attributes = {});
// Makes all that reads `from` read `to`, which holds the same. Returns false if `from` is kept.
bool forward_value(Graph& graph, ValueId from, ValueId to);
// Removes those of the values that are unused constants or come from nodes with no used output, and then whatever
// only those nodes read. Values that are gone already are skipped.
void remove_unused(Graph& graph, std::vector<ValueId> values);

// Visits the node's own subgraphs, but not those inside them.
void edit_subgraphs(Graph& graph, NodeId id, FunctionRef<void(Graph&)> edit);

// Runs an operator on tensors, and returns its first output.
Tensor evaluate(std::string_view op, std::initializer_list<Tensor> inputs, const Attributes& attributes = {});

}  // namespace weft
