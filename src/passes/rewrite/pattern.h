#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "passes/rewrite/pattern_syntax.h"
#include "passes/rewrite/rewrite.h"

// A fusion is a pattern, and a function that replaces what it matched or declines:
//
//   constexpr Fusion kFusions[] = {
//       {"Mul(x, Tanh(Softplus(x)))", [](Match& m) { return m.replace("Mish", {m["x"]}); }},
//   };
//
// A pattern describes how a value is made:
//
//   x             Any value. Every use of a name is the same value.
//   #w            A constant.
//   $s            A constant of one element, whose rank is 0 or no more than that of another input of its node.
//   0.5           The same, with this value as nearly as its type or float32 can hold it; ~0.797885 within 0.01%.
//   _             Anything, an omitted input too.
//   b?  #b?       The same as without the mark, or an omitted input.
//   Op(a, b)      Output 0 of a node with exactly these inputs, in either order if the operator is commutative.
//   Op(a, ...)    It may have more inputs.
//   Mul(a, b, c)  Two nested nodes, in any order and grouping. Also for Add.
//   Add/Sub(a, b) One of these operators. *(a) is any operator without subgraphs.
//   Op:1(a)       Output 1.
//   Op?(a, b)     An optional step: the node, or else just `a`.
//   Op!(a)        A node that others may read as well. It stays for as long as they do. What it reads may too.
//   name=P        Names what P matched. A name before an optional step is bound only if the step is there.
//   P|Q  (P|Q)    Alternatives, tried in order. `=` binds tighter than `|`.
//   @part         A named part of the pattern, from the list given to `fuse`. In @part(a) it is a list of operators.
//
// The matcher refuses a match if a value inside it is read elsewhere, is a graph output or is kept.
namespace weft {

class Match {
 public:
  Graph& graph;

  // The node whose output the whole pattern describes.
  NodeId root_id() const { return root_; }
  const Node& root() const { return graph.node(root_); }

  // kNoId for an omitted input, or a name in a part of the pattern that was not taken.
  ValueId operator[](const char* name) const;
  bool has(const char* name) const { return (*this)[name] != kNoId; }
  // The node that makes the value, which must exist.
  const Node& node(const char* name) const;
  // All unknown if the name is not bound.
  const ValueType& type(const char* name) const;
  const Shape& shape(const char* name) const { return type(name).shape; }
  // Null if it is not bound to a constant.
  const Tensor* constant(const char* name) const;
  // The value of a `$name`.
  double scalar(const char* name, double fallback = 0) const;

  // Puts this node in place of the root, with the root's name and outputs, and returns true. Nodes and constants that
  // nothing reads any more are then removed. Use emit_typed for any nodes that come before it.
  bool replace(std::string_view op, std::initializer_list<ValueId> inputs, const Attributes& attributes = {});
  bool replace(std::string_view op, std::span<const ValueId> inputs, const Attributes& attributes = {});
  // Makes the root's readers read `value` instead. Declines if the root's output is kept.
  bool replace_with(ValueId value);

 protected:
  explicit Match(Graph& target) : graph(target) {}

  struct Binding {
    std::string_view name;
    ValueId value;
    bool is_leaf;
  };
  const Binding* find(std::string_view name) const;

  NodeId root_ = kNoId;
  std::vector<Binding> bindings_;
};

struct Fusion {
  const char* pattern;
  // Returns false to decline, and must then have left the graph alone: the matcher goes on to other ways to match. It
  // may edit the graph freely otherwise, as long as each value that remains keeps its meaning.
  bool (*rewrite)(Match&);
};

enum class FusionOrder : uint8_t {
  kProducersFirst,  // A fused node can be part of a later match, so a chain can be absorbed one step at a time.
  kConsumersFirst,  // Of two matches that overlap, the one that ends later wins.
};

// Visits each node once, and applies the first of the fusions that matches with it as root. Does not enter subgraphs.
// Returns whether any did.
bool fuse(Graph& graph, std::span<const Fusion> fusions, std::span<const PatternPart> parts = {},
          FusionOrder order = FusionOrder::kProducersFirst);

}  // namespace weft
