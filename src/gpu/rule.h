#pragma once

#include <span>
#include <string>

#include "gpu/kernel.h"
#include "gpu/transfers.h"
#include "graph/graph.h"
#include "ops/context.h"

// What the GPU can do. This is the one header that a file of rules needs.
namespace weft::gpu {

struct Rule;

// A node that the GPU takes, as it was made ready at load.
struct Prepared : Packed {
  const Rule* rule = nullptr;
  const char* code = "";  // What the rule's `code` gave.
  // The graph leaves its sizes open, and the rule has not yet seen to that.
  mutable bool expects_other_sizes = false;
};

// One call of an operator. `infer` has accepted it, and some output has elements. An input that is on the device is a
// placeholder to `input`.
class Step : public RunContext {
 public:
  Step(const RunContext& ctx, const Prepared& prepared, std::span<const Value> values, Queue& queue,
       Transfers& transfers)
      : RunContext(ctx), prepared_(prepared), values_(values), queue_(queue), transfers_(transfers) {}

  const Prepared& prepared() const { return prepared_; }
  const Shape& shape(size_t index) const { return values_[index].shape(); }
  const Shape& output_shape(size_t index = 0) const { return output_type(index).shape; }
  // As the executor has it, which shows whether it is a KV cache.
  const Value& value(size_t index) const { return values_[index]; }

  // The input on the device, or no view if it is omitted.
  View view(size_t index);
  View upload(const Tensor& tensor) { return transfers_.upload(tensor); }
  View allocate(const Shape& shape, DType stored = DType::kFloat32) { return transfers_.allocate(shape, stored); }
  View dense(const View& view) { return transfers_.dense(view); }
  // Copies only if no strides give that shape.
  View reshape(const View& view, const Shape& shape);
  void copy(const View& source, const View& target) { transfers_.copy(source, target); }
  bool is_on_software() const { return queue_.memory().traits().is_software; }
  Kernel kernel(const char* files) { return {queue_, files}; }
  const char* intern(const std::string& text) { return queue_.intern(text); }

  // Does nothing past the last output.
  void give(size_t index, const View& view);
  // A new dense view, which is that output.
  View result(size_t index = 0);

  // On a node's first call, if the graph leaves its sizes open, calls `dispatch` only to have its shaders compiled. So
  // no run at another length has to wait for a compiler.
  void rehearse(FunctionRef<void()> dispatch);

  // Leaves this call to the CPU. Where the graph shows that it will come to this, the rule's `refuse` must say so.
  [[noreturn]] static void decline() { fail(ErrorCode::kUnsupported, "the GPU declines"); }

 private:
  const Prepared& prepared_;
  std::span<const Value> values_;
  Queue& queue_;
  Transfers& transfers_;
};

// One row of the GPU's table. An operator without one is expanded, or else runs on the CPU.
struct Rule {
  const char* op;
  // Queues the kernels, and gives every output. Null to keep an operator whole on the CPU.
  void (*dispatch)(Step&);
  // Of the inputs that shaders read, and of the outputs.
  TypeSet input_types = kRealTypes;
  TypeSet output_types = kRealTypes;
  // The inputs whose elements the rule itself reads, beside the operator's `infer_reads`. Indices are among them, so
  // that the engine checks each, and no int64 reaches a shader.
  InputSet engine_inputs = {};
  // Otherwise a call with an input that has no elements goes to the CPU.
  bool takes_empty_inputs = false;
  // Why this node cannot run on the GPU, or null.
  const char* (*refuse)(const Graph&, const Node&) = nullptr;
  // WGSL that follows from the node alone.
  std::string (*code)(const Graph&, const Node&) = nullptr;
  // The order of axes in which the rule wants one input, which is how that is stored if it is a weight.
  Shape (*weight_order)(const OpContext&, const Shape&) = nullptr;
  uint8_t weight_input = 1;
  // At this rank, that weight may be larger than a buffer.
  uint8_t rank_in_pieces = 0;
};

constexpr Rule in_pieces(Rule rule, uint8_t rank, uint8_t weight_input = 1) {
  rule.rank_in_pieces = rank;
  rule.weight_input = weight_input;
  return rule;
}

// Each file of rules ends with one: `const RuleRegistration kRegistered(kRules);`
class RuleRegistration {
 public:
  explicit RuleRegistration(std::span<const Rule> rules) noexcept;

 private:
  friend const Rule* find_rule(std::string_view op);
  std::span<const Rule> rules_;
  const RuleRegistration* next_;
};

const Rule* find_rule(std::string_view op);

inline bool is_read_by_engine(const Rule& rule, const OpDef& op, size_t input) {
  return rule.engine_inputs.contains(input) || op.infer_reads.contains(input);
}

}  // namespace weft::gpu
