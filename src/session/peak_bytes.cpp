#include "session/peak_bytes.h"

#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "exec/frame.h"
#include "ops/linear/layers.h"
#include "session/function.h"
#include "session/request.h"

namespace weft {
namespace {

// Integer results this small are kept as they are, since they may be shapes, or masks from which lengths are counted.
constexpr size_t kMostKeptBytes = 256, kMostKeptFromShapes = 1 << 16;
// For the small constants of the graphs from which the function was made, which its caller still holds.
constexpr int64_t kSpareBytesPerNode = 4 * kBufferAlignment;

int64_t live_bytes() { return static_cast<int64_t>(memory_stats().live_bytes); }

// The most that `work` adds to the live bytes. The engine's own peak goes on as if it had not been disturbed.
int64_t growth_during(FunctionRef<void()> work) {
  const struct Restore {
    uint64_t peak = memory_stats().peak_bytes;
    ~Restore() { reset_peak_bytes(std::max(peak, memory_stats().peak_bytes)); }
  } restore;
  const int64_t before = live_bytes();
  reset_peak_bytes();
  work();
  return static_cast<int64_t>(memory_stats().peak_bytes) - before;
}

// In these two, a tensor is usually a placeholder.
struct TrialInput {
  Tensor tensor;
  bool is_sole_holder = false;  // Nothing else holds its memory, so the operator may overwrite it.

  bool operator==(const TrialInput& other) const {
    if (is_sole_holder != other.is_sole_holder || !tensor.buffer() != !other.tensor.buffer()) return false;
    if (tensor.buffer()) return tensor.identical(other.tensor);
    return tensor.dtype() == other.tensor.dtype() && tensor.shape() == other.tensor.shape();
  }
};

struct TrialOutput {
  Tensor tensor;
  int32_t reused_input = kNoId;  // The input whose memory it has, if any.
  int64_t bytes = 0;
};

// One operator, run alone.
struct Trial {
  const Node* node;
  std::vector<const Constant*> constants;
  std::vector<TrialInput> inputs;
  std::vector<TrialOutput> outputs;
  int64_t growth = 0;
};

// Memory that a real run would hold. A token is a small tensor that stands for it, and is shared and dropped as that
// memory would be.
struct Block {
  Tensor token;
  int64_t bytes;

  bool is_free() const { return token.buffer().unique(); }
};

// Passes tokens through the executor's own Frame, which so decides when each block is free. A trial of each step shows
// the rest: which blocks it overwrites or shares, and which it allocates.
class DryRun {
 public:
  explicit DryRun(Session& session) : session_(session), graph_(session.graph()), tensors_(graph_.value_limit()) {}

  int64_t peak_bytes(train::Sizes sizes) {
    // The caller holds its arguments to the end.
    std::vector<Value> arguments;
    for (const Port& port : graph_.inputs()) {
      ValueType type = port.declared;
      type.shape = train::sized_shape(type.shape, sizes);
      if (type.kind != ValueKind::kTensor || !type.shape.is_static()) {
        fail(ErrorCode::kUnsupported, "the memory of an argument that is {} is not known before a run", type);
      }
      tensors_[port.value] = Tensor::placeholder(type.dtype, type.shape);
      arguments.push_back(allocate(static_cast<int64_t>(round_up(tensors_[port.value].bytes() + 1, kBufferAlignment))));
    }
    const int64_t argument_bytes = held_bytes();
    const Plan plan = make_plan(graph_, values_of(graph_.inputs()), values_of(graph_.outputs()));
    std::vector<Value> feeds = arguments;
    frame_.start(session_.program(), plan, feeds);
    const int64_t trial_bytes = growth_during([&] {
      while (!frame_.has_ended()) step();
    });
    // Trials count too, since they take place beside the arguments.
    return std::max(peak_, argument_bytes + trial_bytes);
  }

 private:
  Value allocate(int64_t bytes) { return blocks_.emplace_back(Tensor(DType::kUint8, {}), bytes).token; }

  int64_t held_bytes() {
    std::erase_if(blocks_, [](const Block& block) { return block.is_free(); });
    int64_t bytes = 0;
    for (const Block& block : blocks_) bytes += block.bytes;
    return bytes;
  }

  // Whether the block would be free without this reference.
  bool is_sole_holder(Value& token) const {
    const Block& block =
        *std::ranges::find(blocks_, token.tensor().data(), [](const Block& each) { return each.token.data(); });
    token.reset();
    const bool is_sole = block.is_free();
    token = block.token;
    return is_sole;
  }

  void step() {
    const Node& node = graph_.node(frame_.node());
    std::vector<Value> operands;
    frame_.fetch_operands(operands, operands);
    Trial trial{&node};
    std::vector<ValueId> fed;
    std::vector<Value> tokens;
    for (size_t i = 0; i < operands.size(); ++i) {
      const ValueId id = node.use(i);
      trial.constants.push_back(id == kNoId ? nullptr : graph_.value(id).constant.get());
      if (id == kNoId || trial.constants.back() != nullptr) continue;
      fed.push_back(id);
      trial.inputs.push_back({tensors_[id], is_sole_holder(operands[i])});
      tokens.push_back(std::move(operands[i]));
    }
    const Trial& known = find_or_run(std::move(trial), fed);
    peak_ = std::max(peak_, held_bytes() + known.growth);

    std::vector<Value> results(node.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] == kNoId) continue;
      const TrialOutput& output = known.outputs[i];
      tensors_[node.outputs[i]] = output.tensor;
      results[i] = output.reused_input == kNoId ? allocate(output.bytes) : tokens[output.reused_input];
    }
    frame_.finish_step(results);
  }

  const Trial& find_or_run(Trial trial, std::span<const ValueId> fed) {
    const Node& node = *trial.node;
    for (const Trial& other : trials_) {
      if (other.node->op == node.op && other.constants == trial.constants && other.inputs == trial.inputs &&
          other.node->attributes == node.attributes && other.node->outputs.size() == node.outputs.size() &&
          std::count(other.node->outputs.begin(), other.node->outputs.end(), kNoId) == 0) {
        return other;
      }
    }
    run(trial, fed);
    return trials_.emplace_back(std::move(trial));
  }

  void run(Trial& trial, std::span<const ValueId> fed) {
    const Node& node = *trial.node;
    // What the node only waits for is given as nothing.
    std::vector<ValueId> given(fed.begin(), fed.end());
    given.insert(given.end(), node.after.begin(), node.after.end());
    const Plan plan = make_plan(graph_, given, node.outputs);
    std::vector<Value> inputs(given.size()), shared;
    std::vector<const void*> addresses;
    std::vector<size_t> capacities;
    for (size_t i = 0; i < fed.size(); ++i) {
      const Tensor& input = trial.inputs[i].tensor;
      inputs[i] = input.buffer() ? input.clone() : Tensor::zeros(input.dtype(), input.shape());
      addresses.push_back(inputs[i].tensor().buffer().data());
      capacities.push_back(inputs[i].tensor().buffer().capacity());
      if (!trial.inputs[i].is_sole_holder) shared.push_back(inputs[i]);
    }
    Execution execution;
    RunState state;
    trial.growth = growth_during([&] {
      execution.start(session_.program(), plan, inputs, state);
      execution.advance();
    });
    for (const Value& output : execution.outputs()) {
      TrialOutput& result = trial.outputs.emplace_back();
      if (!output) continue;
      const Tensor& tensor = output.tensor();
      const bool is_exact = std::ranges::all_of(
          trial.inputs, [](const TrialInput& input) { return static_cast<bool>(input.tensor.buffer()); });
      const bool is_kept =
          tensor.bytes() <= (is_exact ? kMostKeptFromShapes : kMostKeptBytes) && !is_in(tensor.dtype(), kFloatTypes);
      result.tensor = is_kept ? tensor.clone() : Tensor::placeholder(tensor.dtype(), tensor.shape());
      result.bytes = static_cast<int64_t>(tensor.buffer().capacity());
      for (size_t i = fed.size(); i-- > 0;) {
        if (tensor.buffer().data() == addresses[i] && tensor.buffer().capacity() == capacities[i]) {
          result.reused_input = static_cast<int32_t>(i);
        }
      }
    }
  }

  Session& session_;
  const Graph& graph_;
  Frame frame_;
  std::vector<Block> blocks_;
  std::vector<Tensor> tensors_;  // For each value, what a trial is given in its place.
  std::vector<Trial> trials_;
  int64_t peak_ = 0;
};

}  // namespace

int64_t measure_peak_bytes(const Graph& function, train::Sizes sizes, size_t threads) {
  int64_t held = kSpareBytesPerNode * static_cast<int64_t>(function.node_ids().size());
  for (ValueId id = 0; id < function.value_limit(); ++id) {
    const Constant* constant = function.has_value(id) ? function.value(id).constant.get() : nullptr;
    const auto is_read_by_layer = [&](NodeId reader) {
      return is_layer(function.node(reader)) && function.node(reader).inputs[kLayerWeights] == id;
    };
    if (constant == nullptr || std::ranges::any_of(function.value(id).consumers, is_read_by_layer)) continue;
    held += static_cast<int64_t>(constant->count() * width_of(constant->dtype()));
  }
  Function compiled(function);
  const int64_t compiling = growth_during([&] { compiled.session(threads); });
  const ThreadLimit limit(threads);
  return held + compiling + DryRun(compiled.session(threads)).peak_bytes(sizes);
}

}  // namespace weft
