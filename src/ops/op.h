#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/dtype.h"
#include "graph/attributes.h"

namespace weft {

class InferContext;
class RunContext;
class PackContext;
class ControlFlow;
namespace expr {
class Expansion;
}

inline constexpr uint16_t kVariadic = 0xffff;

// How many inputs or outputs an operator takes. The first `min` inputs may not be omitted.
struct Arity {
  uint16_t min = 1;
  uint16_t max = min;
};

// Types that `run` and `pack` never see. Such inputs are converted before the call, and such outputs are given to it
// in the wide type and converted after, so an operator needs no code of its own for rare types.
enum Widen : uint8_t {
  kWidenHalves = 1,    // float16 and bfloat16 become float32.
  kWidenFloats = 2,    // Those and float32 become float64: one implementation for an operator that is never hot.
  kWidenIntegers = 4,  // Integers of 8 to 32 bits become int64, and wrap on the way back. uint64 stays.
  // The inputs in `kv_cache_inputs` stay as they are, and the operator may give an output in its own type.
  kExceptCaches = 8,
};

enum Trait : uint16_t {
  kCommutative = 1 << 0,
  // Output 0 always shares the memory of input 0.
  kView = 1 << 1,
  // May give other results for the same inputs, so it is never folded or merged.
  kRandom = 1 << 2,
  // Inputs may be sequences, maps or empty optionals. Otherwise they are checked to be tensors.
  kAnyValues = 1 << 3,
  // The inputs broadcast, and each element of the result depends only on their elements at its position.
  kElementwise = 1 << 4,
  // Copies elements and computes none, unless a `reduction` attribute combines them. It loses nothing in float16.
  kMovesData = 1 << 5,
  // Reads the shape of its input, and no element.
  kReadsOnlyShape = 1 << 6,
  // Asks about the encoding of its input, so a float16 input may not be replaced by its float32 source.
  kReadsEncoding = 1 << 7,
  // A rounding error in an input can change the result by a whole step, as with Floor.
  kStepwise = 1 << 8,
  // Gives its input in another order or encoding, cheaply enough for each pipeline stage that needs it to repeat it.
  kChangesForm = 1 << 9,
  // Decodes quantised values. It is never folded, so that weights stay quantised for the operators that use them so.
  kDequantizes = 1 << 10,
  // Outputs after the first may be dropped when nothing reads them, and the others stay the same.
  kExtraOutputs = 1 << 11,
  // An eager call returns every output, and not only the required ones.
  kGivesAllOutputs = 1 << 12,
  // The elements of its inputs decide which subgraph runs, or how often.
  kDynamicControlFlow = 1 << 13,
  // Each element of its results is one of input 0, so it can run on quantised values as they are.
  kSelects = 1 << 14,
  // Its `pack` serves other operators too, which share the result if they have the same constants and attributes.
  kSharesPacking = 1 << 15,
};

// Positions among an operator's inputs: `{1, 3}`, or `InputSet::from(1)` for all but the first.
class InputSet {
 public:
  static constexpr size_t kSize = 16;

  constexpr InputSet() = default;
  consteval InputSet(std::initializer_list<size_t> positions) {
    for (const size_t position : positions) {
      if (position >= kLast) std::unreachable();  // Fails the build.
      bits_ |= 1U << position;
    }
  }
  static consteval InputSet from(size_t first) {
    InputSet set;
    set.bits_ = static_cast<uint16_t>(~0U << first);
    return set;
  }

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool contains(size_t position) const { return (bits_ >> std::min(position, kLast) & 1) != 0; }

 private:
  static constexpr size_t kLast = kSize - 1;  // This bit also stands for every later input.
  uint16_t bits_ = 0;
};

// The inputs that do not take the type of the operator's data. A bare number in an eager call gets its type from here.
struct InputTypes {
  InputSet int64_list;  // Sizes or axes: int64, and a list even if it has one element.
  InputSet int64;
  InputSet int32;
  InputSet uint8;
  InputSet float32;
  InputSet float64;
  InputSet boolean;
};

// How an operator's work grows with its tensors. It bounds constant folding and balances pipeline stages.
enum class Work : uint8_t {
  kPerElement,             // With the elements that it reads and writes.
  kLookup,                 // With those that it writes, however large its input is.
  kMatrixProduct,          // Each element of the result sums over the last axis of input 0.
  kPackedMatrixProduct,    // The same, but one element of the weights holds several values.
  kContraction,            // A product over whichever axes an attribute names.
  kProjection,             // Each row of input 0 meets all the weights, and perhaps the other rows.
  kConvolution,            // Each element of the result meets one filter.
  kTransposedConvolution,  // Each element of input 0 does.
  kDense,                  // In some other way, an element of the result may depend on most of the input.
};

// How an operator runs on channels-last tensors. passes/cpu/layout_rules.cpp has the rewrite for each.
enum class ChannelsLast : uint8_t {
  kNone,            // It does not, unless it is kElementwise.
  kFirstInput,      // As it is, since no attribute or other input depends on the order of input 0's axes.
  kAlongAxis,       // With its `axis` attribute renumbered.
  kJoinsAlongAxis,  // The same, and every input changes layout.
  kReduction,       // With the axes in input 1 renumbered.
  kByAttribute,     // With `channels_last` set.
  kPool,            // As the operator of its name in the `weft` domain, with `channels_last` set.
  kPoolGradient,    // With `channels_last` set, and every input changes layout.
  kConvolution,     // Always. The weights are input 1, and input 3 is added to the result.
  kIntegerConvolution,
  kQuantization,         // As it is, if input 1 is one scale for the whole tensor.
  kDynamicQuantization,  // As it is. The outputs after the first are scalars.
  kQuantizedBinary,      // Inputs 0 and 3 broadcast.
  // These have a rewrite of their own.
  kBatchNormalization,
  kGroupNormalization,
  kPad,
  kReshape,
  kResize,
  kShape,
  kSlice,
};

// For input `index`, a weight of `rank` 2 or more: the axis along which each result depends on one slice of it, so
// that each slice can be quantised with a scale of its own.
using WeightChannelAxis = std::optional<size_t>(const Attributes&, size_t index, size_t rank);

// One row of the registry. See docs/adding-an-operator.md.
struct OpDef {
  const char* name;  // As Node::op.
  // Checks the inputs and attributes, and sets the outputs' types from whatever is known. It runs on graphs, where
  // anything may be unknown, and again before every `run`, where all is known.
  void (*infer)(InferContext&);
  // Trusts `infer`, and checks only what depends on contents. It is skipped if every output is known to be empty.
  void (*run)(RunContext&) = nullptr;
  Arity inputs = {};
  Arity outputs = {};
  // Every attribute, with its default if it has one: "axis=-1 epsilon=1e-5 mode=constant pads". A node with any other
  // attribute is refused.
  const char* attributes = "";
  uint8_t widen = 0;    // Widen flags.
  uint16_t traits = 0;  // Trait flags.
  // Bit i: output 0 may take over the memory of input i, if they agree in element count and width and nothing else
  // holds it. `run` must then cope with the two being the same memory.
  uint8_t in_place = 0;
  // Bit i: input i is not made dense if it is a KV cache (see Value::kv_cache). `infer` does not see its contents.
  uint8_t kv_cache_inputs = 0;
  InputTypes input_types = {};
  // The inputs whose elements `infer` reads, such as Reshape's target. It may ask for those of no other.
  InputSet infer_reads = {};
  // The inputs that hold settings or statistics, which no gradient step should move.
  InputSet setting_inputs = {};
  // If models compute shapes with the operator: the inputs whose elements it only copies to its one output. Inference
  // runs it with symbolic sizes in these.
  InputSet symbolic_inputs = {};
  Work work = Work::kPerElement;
  ChannelsLast channels_last = ChannelsLast::kNone;
  WeightChannelAxis* weight_channel_axis = nullptr;
  // Prepares constant inputs or attributes once, when a model is loaded.
  void (*pack)(PackContext&) = nullptr;
  // Instead of `run`, for an operator that runs subgraphs. It owns the inputs that it is given.
  std::unique_ptr<ControlFlow> (*start)(const OpDef&, const Attributes&, std::vector<Value> inputs,
                                        size_t output_count) = nullptr;
  // Spells the operator in simpler ones, or refuses the variant. It also computes an operator that has no `run`. One
  // that has no `infer` either is expanded as a file is read, and is never in a graph.
  void (*expand)(expr::Expansion&) = nullptr;
};

inline bool has_trait(const OpDef& op, Trait trait) { return (op.traits & trait) != 0; }

inline bool takes_kv_cache(const OpDef& op, size_t input) {
  return input < 8 && (op.kv_cache_inputs >> input & 1) != 0;
}

inline bool keeps_type(const OpDef& op, size_t input) {
  return (op.widen & kExceptCaches) != 0 && takes_kv_cache(op, input);
}

// Steers the executor through an operator's subgraphs, one call at a time, so that a run can pause anywhere.
class ControlFlow {
 public:
  virtual ~ControlFlow() = default;
  // On entry `values` holds the outputs of the subgraph that just ran; nothing on the first call. Either returns the
  // subgraph to run next, with its inputs in `values`, or null, with the operator's outputs there. Captures are the
  // executor's concern.
  virtual const Graph* next(std::vector<Value>& values) = 0;
  // Whether the subgraph just returned is the last, in which case it may use up the captured values.
  virtual bool is_last() const { return false; }
  // If not, a subgraph's outputs are only passed on, and may stay on a device.
  virtual bool reads_results() const { return true; }
};

// What `pack` made. The executor hands it to every `run` of the node.
class Packed {
 public:
  virtual ~Packed() = default;
  // An input that this replaced, bit for bit as `pack` saw it.
  virtual Tensor unpack(size_t input) const;
  // Whether such a node would pack the same constant into this very form.
  virtual bool serves(const OpDef&, const Attributes&) const { return false; }
};

// Each file of operators ends with one: `const OpRegistration kRegistered(kOps);`
class OpRegistration {
 public:
  explicit OpRegistration(std::span<const OpDef> ops) noexcept;

 private:
  friend struct Registry;
  std::span<const OpDef> ops_;
  const OpRegistration* next_;
};

const OpDef* find_op(std::string_view name);
// Throws kUnsupported.
const OpDef& require_op(std::string_view name);
// Sorted by name.
std::span<const OpDef* const> all_ops();
// A row without `infer`, which the three functions above do not know. Otherwise null.
const OpDef* find_imported_op(std::string_view name);

// For code that looks for particular operators. What is true of a kind of operator belongs on their rows.
bool is_one_of(std::string_view op, std::initializer_list<std::string_view> names);

// The attribute as given, or else the operator's default, or null.
const Attribute* find_attribute(const OpDef& op, const Attributes& given, std::string_view name);

// The position of `wanted` among words with spaces or "/" between, each read up to any "=", or -1.
int find_word(std::string_view words, std::string_view wanted);

// Throws kInvalidModel for a wrong number of inputs or outputs, and kUnsupported for an attribute that the operator
// does not have.
void check_signature(const OpDef& op, const Attributes& attributes, size_t input_count, size_t output_count);

}  // namespace weft
