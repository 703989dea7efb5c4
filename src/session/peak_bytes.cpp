#include "session/peak_bytes.h"

#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "session/function.h"
#include "session/request.h"

namespace weft {
namespace {

// Results this small are kept as they are, since they may be shapes.
constexpr size_t kMostKeptBytes = 256;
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

// In these three, a tensor is usually a placeholder.
struct LiveTensor {
  Tensor tensor;
  int32_t block = kNoId;  // The memory that it is in.
};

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

class DryRun {
 public:
  explicit DryRun(Session& session) : session_(session), graph_(session.graph()) {}

  int64_t peak_bytes() {
    const Plan plan = make_plan(graph_, values_of(graph_.inputs()), values_of(graph_.outputs()));
    slots_.resize(plan.slot_count);
    for (size_t i = 0; i < plan.input_slots.size(); ++i) {
      const ValueType& type = graph_.inputs()[i].declared;
      if (type.kind != ValueKind::kTensor || !type.shape.is_static()) {
        fail(ErrorCode::kUnsupported, "the memory of an argument that is {} is not known before a run", type);
      }
      const Tensor tensor = Tensor::placeholder(type.dtype, type.shape);
      const int32_t block = allocate(static_cast<int64_t>(round_up(tensor.bytes() + 1, kBufferAlignment)));
      // The caller holds it too.
      ++holders_[block];
      store(plan.input_slots[i], tensor, block);
    }
    arguments_ = peak_ = live_;
    for (const Plan::Step& step : plan.steps) visit(plan, step);
    return peak_;
  }

 private:
  int32_t allocate(int64_t bytes) {
    live_ += bytes;
    sizes_.push_back(bytes);
    holders_.push_back(0);
    return static_cast<int32_t>(sizes_.size() - 1);
  }

  void release(int32_t block) {
    if (--holders_[block] == 0) live_ -= sizes_[block];
  }

  void store(int32_t slot, const Tensor& tensor, int32_t block) {
    ++holders_[block];
    if (slot == kNoId) return release(block);
    slots_[slot] = {tensor, block};
  }

  void visit(const Plan& plan, const Plan::Step& step) {
    const Node& node = graph_.node(step.node);
    Trial trial{&node};
    std::vector<ValueId> fed;
    std::vector<int32_t> read, released;
    for (size_t i = 0; i < node.inputs.size() + node.captures.size(); ++i) {
      const Plan::Use& use = plan.uses[step.first_use + i];
      trial.constants.push_back(use.constant);
      if (use.slot == kNoId) continue;
      const LiveTensor& input = slots_[use.slot];
      fed.push_back(node.use(i));
      read.push_back(input.block);
      trial.inputs.push_back({input.tensor, use.last && holders_[input.block] == 1});
      if (use.last) released.push_back(input.block);
    }
    const Trial& known = find_or_run(std::move(trial), fed);
    peak_ = std::max(peak_, live_ + known.growth);
    for (size_t i = 0; i < known.outputs.size(); ++i) {
      const TrialOutput& output = known.outputs[i];
      if (node.outputs[i] == kNoId) continue;
      store(plan.results[step.first_result + i], output.tensor,
            output.reused_input == kNoId ? allocate(output.bytes) : read[output.reused_input]);
    }
    for (const int32_t block : released) release(block);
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
    // Trials count too, since they take place beside the arguments.
    peak_ = std::max(peak_, arguments_ + growth_during([&] { run(trial, fed); }));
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
      const bool is_kept = tensor.bytes() <= kMostKeptBytes && !is_in(tensor.dtype(), kFloatTypes);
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
  std::vector<LiveTensor> slots_;
  std::vector<Trial> trials_;
  // For each block of memory.
  std::vector<int64_t> sizes_;
  std::vector<int32_t> holders_;
  int64_t live_ = 0, peak_ = 0, arguments_ = 0;
};

}  // namespace

int64_t measure_peak_bytes(const Graph& function, size_t threads) {
  int64_t held = kSpareBytesPerNode * static_cast<int64_t>(function.node_ids().size());
  for (ValueId id = 0; id < function.value_limit(); ++id) {
    const Constant* constant = function.has_value(id) ? function.value(id).constant.get() : nullptr;
    if (constant != nullptr) held += static_cast<int64_t>(constant->count() * width_of(constant->dtype()));
  }
  Function compiled(function);
  const int64_t compiling = growth_during([&] { compiled.session(threads); });
  const ThreadLimit limit(threads);
  return held + compiling + DryRun(compiled.session(threads)).peak_bytes();
}

}  // namespace weft
