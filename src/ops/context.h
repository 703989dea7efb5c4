#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/checked.h"
#include "core/error.h"
#include "core/random.h"
#include "core/value.h"
#include "ops/op.h"

// What an operator's `infer`, `run` and `pack` see. This is the one header that an operator file needs.
namespace weft {

// Refuses the inputs or attributes. The caller adds the node, the operator and the input shapes.
template <class... Args>
[[noreturn, gnu::always_inline]] inline void reject(const char* pattern, const Args&... args) {
  fail(ErrorCode::kOperatorFailed, pattern, args...);
}

class OpContext {
 public:
  OpContext(const OpDef& op, const Attributes& attributes) : op_(op), attributes_(attributes) {}

  const OpDef& op() const { return op_; }
  const Attributes& attributes() const { return attributes_; }

  // Given or defaulted.
  bool has_attr(const char* name) const;
  // These throw if the attribute is neither given nor defaulted.
  const Attribute& attr(const char* name) const;
  int64_t attr_int(const char* name) const;
  bool attr_flag(const char* name) const;
  float attr_float(const char* name) const;
  std::string_view attr_string(const char* name) const;
  // The position of a string attribute among `choices`, "constant reflect edge". Throws for any other string.
  int attr_choice(const char* name, const char* choices) const;
  // These are empty if the attribute is absent.
  std::span<const int64_t> attr_ints(const char* name) const;
  std::span<const float> attr_floats(const char* name) const;
  std::span<const std::string> attr_strings(const char* name) const;

 private:
  const OpDef& op_;
  const Attributes& attributes_;
};

// What is known of one input.
struct Operand {
  bool present = false;
  ValueType type;
  const Tensor* tensor = nullptr;   // Its elements, if they are known.
  const Shape* contents = nullptr;  // Failing that, for a short integer tensor, those of them that are.
};

// In a graph, an input's kind, dtype, rank or any dimension may be unknown. `infer` then says what it still can and
// never guesses; it rejects only what is certain to be wrong. Every check here passes for what is unknown.
class InferContext : public OpContext {
 public:
  InferContext(const OpDef& op, const Attributes& attributes, std::span<const Operand> inputs,
               std::span<ValueType> outputs)
      : OpContext(op, attributes), inputs_(inputs), outputs_(outputs) {}

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index].present; }
  // All unknown for an omitted input.
  const ValueType& input(size_t index) const;
  DType dtype(size_t index) const { return input(index).dtype; }
  const Shape& shape(size_t index) const { return input(index).shape; }
  // The input's elements, or null if they are not known or it is omitted. At run time only a packed input lacks them.
  // This and the next two are only for the inputs in the row's `infer_reads`.
  const Tensor* constant(size_t index) const;
  // An integer input that lists up to kMaxRank sizes or axes, as far as it is known: without a rank if even its length
  // is not, and otherwise with kUnknownDim or a symbol for each element that is not. Elements may be negative.
  Shape dims(size_t index) const;
  // The value of a one-element input, if it is known.
  std::optional<int64_t> constant_int(size_t index) const;

  // Whether the elements of any input are known, as they are before a run.
  bool has_elements(size_t index) const { return has_input(index) && inputs_[index].tensor != nullptr; }

  // Checks. Each does nothing for an omitted input.
  void require_type(size_t index, TypeSet allowed) const;
  // Inputs [first, last) have one type, among `allowed`. Returns it.
  DType require_same_type(size_t first, size_t last, TypeSet allowed) const;
  void require_rank(size_t index, size_t rank) const { require_rank(index, rank, rank); }
  void require_rank(size_t index, size_t min, size_t max) const;
  // `expected` may hold unknown dimensions.
  void require_shape(size_t index, const Shape& expected) const;
  // Exactly one element, at any rank.
  void require_scalar(size_t index) const;
  void require_broadcasts_to(size_t index, const Shape& target) const;

  // Counts omitted outputs before the last. Setting one past the end does nothing.
  size_t output_count() const { return outputs_.size(); }
  void set_output(size_t index, const ValueType& type);
  void set_output(size_t index, DType dtype, const Shape& shape);

 private:
  std::span<const Operand> inputs_;
  std::span<ValueType> outputs_;
};

// What a run carries from one operator to the next.
struct RunState {
  Random random;
};

// Inputs and outputs have the widened types that the operator asked for.
class RunContext : public OpContext {
 public:
  RunContext(const OpDef& op, const Attributes& attributes, std::span<Value> inputs, std::span<Value> outputs,
             std::span<const ValueType> output_types, const Packed* packed, RunState& state)
      : OpContext(op, attributes),
        inputs_(inputs),
        outputs_(outputs),
        output_types_(output_types),
        packed_(packed),
        state_(state) {}

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  // An input that `pack` replaced has its type and shape but no elements.
  const Tensor& input(size_t index) const;
  // The elements of an optional input, or null.
  template <class T>
  const T* optional_data(size_t index) const {
    return has_input(index) ? input(index).data<T>() : nullptr;
  }
  // For kAnyValues. The operator may move from it; a tensor inside may be overwritten only if its buffer is unique.
  Value& input_value(size_t index) { return inputs_[index]; }

  size_t output_count() const { return outputs_.size(); }
  // What `infer` said, widened.
  const ValueType& output_type(size_t index) const { return output_types_[index]; }
  // The output, uninitialised, with the inferred type and shape. It is made on the first call, perhaps in place.
  // Every output below output_count() must be made.
  Tensor& output(size_t index);
  // The same, for an output whose shape depends on contents.
  Tensor& output(size_t index, const Shape& shape);
  // For views, and for values made elsewhere. Does nothing past the end.
  void set_output(size_t index, Value value);

  // What `pack` made, or null, as in an eager call or while constants are folded.
  template <class T>
  const T* packed() const {
    return static_cast<const T*>(packed_);
  }

  Random& random() { return state_.random; }

  // Runs another operator and returns its first output, so that a rare operator can be built from common ones. An
  // empty Tensor is an omitted input.
  Tensor apply(const char* op, std::initializer_list<Tensor> inputs, const Attributes& attributes = {});

 private:
  std::span<Value> inputs_;
  std::span<Value> outputs_;
  std::span<const ValueType> output_types_;
  const Packed* packed_;
  RunState& state_;
};

// `infer` has accepted the node's constants by now, but may have known nothing of its other inputs. Nodes with the
// same operator, attributes and constants share one Packed.
class PackContext : public OpContext {
 public:
  PackContext(const OpDef& op, const Attributes& attributes, std::span<const Tensor> constants, uint32_t present)
      : OpContext(op, attributes), constants_(constants), present_(present) {}

  bool has_input(size_t index) const { return index < 32 && (present_ >> index & 1) != 0; }
  // The input, widened, or null if it is omitted or not constant.
  const Tensor* constant(size_t index) const {
    return index < constants_.size() && constants_[index] ? &constants_[index] : nullptr;
  }
  // `run` will not get the elements of the `replaced` inputs, and Packed::unpack must be able to rebuild them.
  void set_packed(std::unique_ptr<Packed> packed, std::initializer_list<size_t> replaced = {});

  std::unique_ptr<Packed> take_packed() { return std::move(packed_); }
  uint32_t replaced() const { return replaced_; }

 private:
  std::span<const Tensor> constants_;
  uint32_t present_;
  uint32_t replaced_ = 0;
  std::unique_ptr<Packed> packed_;
};

}  // namespace weft
