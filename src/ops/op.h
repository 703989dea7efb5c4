#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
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
};

enum Trait : uint8_t {
  kCommutative = 1,
  kView = 2,       // Output 0 always shares the memory of input 0.
  kRandom = 4,     // May give other results for the same inputs, so it is never folded or merged.
  kAnyValues = 8,  // Inputs may be sequences, maps or empty optionals. Otherwise they are checked to be tensors.
};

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
  uint8_t widen = 0;   // Widen flags.
  uint8_t traits = 0;  // Trait flags.
  // Bit i: output 0 may take over the memory of input i, if they agree in element count and width and nothing else
  // holds it. `run` must then cope with the two being the same memory.
  uint8_t in_place = 0;
  // Bit i: input i is not made dense if it is a KV cache (see Value::kv_cache). `infer` does not see its contents.
  uint8_t kv_cache_inputs = 0;
  // Prepares constant inputs or attributes once, when a model is loaded.
  void (*pack)(PackContext&) = nullptr;
  // Instead of `run`, for an operator that runs subgraphs. It owns the inputs that it is given.
  std::unique_ptr<ControlFlow> (*start)(const OpDef&, const Attributes&, std::vector<Value> inputs,
                                        size_t output_count) = nullptr;
  // Spells the operator in simpler ones, or refuses the variant. It also computes an operator that has no `run`. One
  // that has no `infer` either is expanded as a file is read, and is never in a graph.
  void (*expand)(expr::Expansion&) = nullptr;
};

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
};

// What `pack` made. The executor hands it to every `run` of the node.
class Packed {
 public:
  virtual ~Packed() = default;
  // An input that this replaced, bit for bit as `pack` saw it.
  virtual Tensor unpack(size_t input) const;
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

// The attribute as given, or else the operator's default, or null.
const Attribute* find_attribute(const OpDef& op, const Attributes& given, std::string_view name);

// The position of `wanted` among words with spaces or "/" between, each read up to any "=", or -1.
int find_word(std::string_view words, std::string_view wanted);

// Throws kInvalidModel for a wrong number of inputs or outputs, and kUnsupported for an attribute that the operator
// does not have.
void check_signature(const OpDef& op, const Attributes& attributes, size_t input_count, size_t output_count);

}  // namespace weft
