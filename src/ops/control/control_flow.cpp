// Operators that run subgraphs. Values are moved from one call to the next, so that a body can work in place.
#include <algorithm>

#include "ops/context.h"
#include "ops/control/join_types.h"
#include "ops/control/subgraphs.h"
#include "ops/movement/strided.h"

namespace weft {
namespace {

constexpr TypeSet kBool = types(DType::kBool);

template <class Machine>
std::unique_ptr<ControlFlow> start(const OpDef& op, const Attributes& attributes, std::vector<Value> inputs,
                                   size_t output_count) {
  return std::make_unique<Machine>(OpContext(op, attributes), inputs, output_count);
}

const Graph& branch(const OpContext& ctx, bool condition, size_t outputs) {
  return checked_subgraph(ctx, condition ? "then_branch" : "else_branch", 0, outputs);
}

void infer_if(InferContext& ctx) {
  ctx.require_type(0, kBool);
  const std::optional<int64_t> condition = ctx.constant_int(0);
  const Graph& if_true = branch(ctx, true, ctx.output_count());
  const Graph& if_false = branch(ctx, false, ctx.output_count());
  // With a known condition, these are both the branch that it takes.
  const Graph& first = condition == 0 ? if_false : if_true;
  const Graph& second = condition.value_or(0) != 0 ? if_true : if_false;
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    ctx.set_output(i, join_types(proven_output(first, i), proven_output(second, i)));
  }
}

class If final : public ControlFlow {
 public:
  If(const OpContext& ctx, std::vector<Value>& inputs, size_t outputs)
      : branch_(&branch(ctx, scalar_of(inputs[0], kBool, "the condition") != 0, outputs)), outputs_(outputs) {}

  const Graph* next(std::vector<Value>& values) override {
    values.resize(branch_ != nullptr ? 0 : outputs_);
    return std::exchange(branch_, nullptr);
  }
  bool is_last() const override { return true; }
  bool reads_results() const override { return false; }

 private:
  const Graph* branch_;
  size_t outputs_;
};

// A Loop's inputs are a count, a condition and the carried values. Its body gets an iteration number in place of the
// count, and returns the condition, the carried values and the scan outputs.
size_t loop_carried(size_t inputs) { return std::max<size_t>(inputs, 2) - 2; }

const Graph& loop_body(const OpContext& ctx, size_t carried, size_t outputs) {
  return checked_subgraph(ctx, "body", 2 + carried, 1 + std::max(carried, outputs));
}

// Whether the body's condition is true whenever the one that it was given is.
bool never_breaks(const Graph& body) {
  ValueId condition = body.outputs()[0].value;
  const Node* producer = body.producer(condition);
  if (producer != nullptr && producer->op == "Identity") condition = producer->input(0);
  const Tensor* constant = body.constant(condition);
  if (constant != nullptr)
    return constant->dtype() == DType::kBool && constant->count() == 1 && constant->int_at(0) != 0;
  return condition == body.inputs()[1].value;
}

void infer_loop(InferContext& ctx) {
  ctx.require_type(0, kIndexTypes);
  ctx.require_type(1, kBool);
  const size_t carried = loop_carried(ctx.input_count());
  const Graph& body = loop_body(ctx, carried, ctx.output_count());
  const std::optional<int64_t> limit = ctx.constant_int(0);
  const bool starts = !ctx.has_input(1) || ctx.constant_int(1) == 1;
  const Dim count = limit && starts && never_breaks(body) ? std::max<Dim>(*limit, 0) : kUnknownDim;
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    ctx.set_output(
        i, i < carried ? carried_type(ctx.input(2 + i), body, 1 + i) : ScanOutput::infer(body, 1 + i, count, 0, false));
  }
}

class Loop final : public ControlFlow {
 public:
  Loop(const OpContext& ctx, std::vector<Value>& inputs, size_t outputs)
      : carried_(loop_carried(inputs.size())),
        outputs_(outputs),
        body_(loop_body(ctx, carried_, outputs)),
        scans_(std::max(outputs, carried_) - carried_),
        initial_(std::move(inputs)) {
    initial_.resize(2 + carried_);
    if (initial_[0]) limit_ = scalar_of(initial_[0], kIndexTypes, "the trip count");
    if (!initial_[1]) initial_[1] = counter(1, DType::kBool, 1);
    initial_.erase(initial_.begin());
  }

  const Graph* next(std::vector<Value>& values) override {
    if (iteration_ == 0) values = std::move(initial_);
    for (size_t i = 0; iteration_ > 0 && i < scans_.size(); ++i) scans_[i].append(values[1 + carried_ + i].tensor(), 0);
    // The body's condition counts even if the node was given none, as in onnxruntime and ONNX's reference.
    if (scalar_of(values[0], kBool, "the condition") != 0 && iteration_ < limit_) {
      values.resize(2 + carried_);
      std::move_backward(values.begin(), values.end() - 1, values.end());
      values[0] = counter(0, DType::kInt64, iteration_++);
      return &body_;
    }
    values.erase(values.begin());
    values.resize(outputs_);
    for (size_t i = carried_; i < outputs_; ++i) values[i] = scans_[i - carried_].finish(body_, 1 + i, 0, false);
    return nullptr;
  }
  bool is_last() const override { return iteration_ == limit_; }

 private:
  // Some exporters declare the body's first two inputs as lists of one.
  Tensor counter(size_t input, DType dtype, int64_t value) const {
    return Tensor::scalar(dtype, static_cast<double>(value))
        .view(Shape::filled(body_.inputs()[input].declared.shape.rank(), 1));
  }

  size_t carried_, outputs_;
  const Graph& body_;
  std::vector<ScanOutput> scans_;
  std::vector<Value> initial_;  // As if a body had returned them.
  int64_t limit_ = INT64_MAX;
  int64_t iteration_ = 0;
};

// A Scan's inputs are its state and then the tensors that it scans; its outputs are the state and the scan outputs.
struct ScanLayout {
  ScanLayout(const OpContext& ctx, size_t inputs, size_t outputs)
      : state(state_count(ctx, inputs)),
        body(checked_subgraph(ctx, "body", inputs, std::max(state, outputs))),
        input_axes(list(ctx, "scan_input_axes", inputs)),
        input_directions(list(ctx, "scan_input_directions", inputs)),
        output_axes(list(ctx, "scan_output_axes", body.outputs().size())),
        output_directions(list(ctx, "scan_output_directions", body.outputs().size())) {
    for (const auto directions : {input_directions, output_directions}) {
      for (const int64_t direction : directions) {
        if (direction != 0 && direction != 1) reject("directions {} must each be 0 or 1", directions);
      }
    }
  }

  static size_t state_count(const OpContext& ctx, size_t inputs) {
    const int64_t scanned = ctx.attr_int("num_scan_inputs");
    if (scanned < 1 || scanned > static_cast<int64_t>(inputs)) reject("cannot scan {} of {} inputs", scanned, inputs);
    return inputs - static_cast<size_t>(scanned);
  }

  std::span<const int64_t> list(const OpContext& ctx, const char* name, size_t values) const {
    const std::span<const int64_t> given = ctx.attr_ints(name);
    if (!given.empty() && given.size() != values - state)
      reject("expected {} {}, but got {}", values - state, name, given);
    return given;
  }

  // The entry for input or output `index`.
  int64_t of(std::span<const int64_t> entries, size_t index) const {
    return entries.empty() ? 0 : entries[index - state];
  }

  // Adds what input `index` says about the number of iterations.
  Dim merge_length(Dim length, const Shape& input, size_t index) const {
    if (!input.has_rank()) return length;
    const Dim own = input[resolve_axis(of(input_axes, index), input.rank())];
    if (dims_conflict(length, own))
      reject("input {} {} has {} steps, but an earlier one has {}", index, input, own, length);
    return merge_dims(length, own);
  }

  size_t state;
  const Graph& body;
  std::span<const int64_t> input_axes, input_directions, output_axes, output_directions;
};

// Whether a Scan of no steps learns the type of this output by running its body once, on slices of zeros. A Loop cannot
// do the same: its condition may be all that keeps the body from failing.
bool is_rehearsed(const Graph& body, size_t index) {
  const ValueType& declared = body.outputs()[index].declared;
  return declared.dtype == DType::kUnknown || !declared.shape.is_static();
}

void infer_scan(InferContext& ctx) {
  const ScanLayout layout(ctx, ctx.input_count(), ctx.output_count());
  Dim length = kUnknownDim;
  for (size_t i = layout.state; i < ctx.input_count(); ++i) length = layout.merge_length(length, ctx.shape(i), i);
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    ctx.set_output(i, i < layout.state ? carried_type(ctx.input(i), layout.body, i)
                                       : ScanOutput::infer(layout.body, i, length, layout.of(layout.output_axes, i),
                                                           is_rehearsed(layout.body, i)));
  }
}

class Scan final : public ControlFlow {
 public:
  Scan(const OpContext& ctx, std::vector<Value>& inputs, size_t outputs)
      : layout_(ctx, inputs.size(), outputs),
        outputs_(outputs),
        scans_(std::max(outputs, layout_.state) - layout_.state),
        inputs_(std::move(inputs)) {
    for (size_t i = layout_.state; i < inputs_.size(); ++i) {
      const Tensor& x = inputs_[i].tensor();
      length_ = layout_.merge_length(length_, x.shape(), i);
      inputs_[i] = move_axis(x, resolve_axis(layout_.of(layout_.input_axes, i), x.rank()), 0);
    }
  }

  const Graph* next(std::vector<Value>& values) override {
    const size_t state = layout_.state;
    if (step_ == 0) {
      if (length_ == 0 && rehearse(values)) return &layout_.body;
      values.resize(state);
      for (size_t i = 0; i < state; ++i) values[i] = std::move(inputs_[i]);
    }
    for (size_t i = 0; step_ > 0 && i < scans_.size(); ++i) scans_[i].append(values[state + i].tensor(), length_);
    if (step_ < length_) {
      values.resize(inputs_.size());
      for (size_t i = state; i < inputs_.size(); ++i) {
        const bool reversed = layout_.of(layout_.input_directions, i) != 0;
        values[i] = select_axis(inputs_[i].tensor(), 0, reversed ? length_ - 1 - step_ : step_);
      }
      ++step_;
      return &layout_.body;
    }
    values.resize(outputs_);
    for (size_t i = state; i < outputs_; ++i) {
      values[i] = scans_[i - state].finish(layout_.body, i, layout_.of(layout_.output_axes, i),
                                           layout_.of(layout_.output_directions, i) != 0);
    }
    return nullptr;
  }
  bool is_last() const override { return step_ == length_; }

 private:
  // Gives the body's inputs and returns true if it must be rehearsed. Called again, it takes the body's outputs.
  bool rehearse(std::vector<Value>& values) {
    bool is_needed = false;
    for (size_t i = layout_.state; i < outputs_; ++i) {
      if (!is_rehearsed(layout_.body, i)) continue;
      is_needed = true;
      if (has_rehearsed_) scans_[i - layout_.state].take_type_of(values[i].tensor());
    }
    if (!is_needed || std::exchange(has_rehearsed_, true)) return false;
    values = inputs_;
    for (size_t i = layout_.state; i < values.size(); ++i) {
      values[i] = Tensor::zeros(inputs_[i].tensor().dtype(), inputs_[i].tensor().shape().slice(1));
    }
    return true;
  }

  ScanLayout layout_;
  size_t outputs_;
  std::vector<ScanOutput> scans_;
  std::vector<Value> inputs_;  // Those that are scanned have that axis first.
  Dim length_ = kUnknownDim;
  Dim step_ = 0;
  bool has_rehearsed_ = false;
};

void infer_sequence_map(InferContext& ctx) {
  const Graph& body = checked_subgraph(ctx, "body", ctx.input_count(), ctx.output_count());
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    // A symbol of the body may stand for another size in each item.
    ValueType type = ValueType::sequence(proven_output(body, i).dtype, proven_output(body, i).shape);
    for (Dim& dim : type.shape) dim = std::max(dim, kUnknownDim);
    ctx.set_output(i, type);
  }
}

class SequenceMap final : public ControlFlow {
 public:
  SequenceMap(const OpContext& ctx, std::vector<Value>& inputs, size_t outputs)
      : body_(checked_subgraph(ctx, "body", inputs.size(), outputs)),
        length_(inputs[0].items().size()),
        inputs_(std::move(inputs)),
        results_(outputs) {
    for (const Value& input : inputs_) {
      if (input.kind() == ValueKind::kSequence && input.items().size() != length_) {
        reject("cannot map over sequences of {} and {} together", length_, input.items().size());
      }
    }
  }

  const Graph* next(std::vector<Value>& values) override {
    for (size_t i = 0; step_ > 0 && i < results_.size(); ++i) {
      if (step_ > 1) require_alike(results_[i][0].tensor(), values[i].tensor(), false);
      results_[i].emplace_back(values[i].tensor());
    }
    if (step_ < length_) {
      values.resize(inputs_.size());
      for (size_t i = 0; i < inputs_.size(); ++i) {
        values[i] = inputs_[i].kind() == ValueKind::kSequence ? inputs_[i].items()[step_] : inputs_[i];
      }
      ++step_;
      return &body_;
    }
    values.resize(results_.size());
    for (size_t i = 0; i < results_.size(); ++i) {
      const DType dtype = length_ > 0 ? results_[i][0].tensor().dtype() : expected_dtype(body_, i);
      values[i] = Value::sequence(dtype, std::move(results_[i]));
    }
    return nullptr;
  }
  bool is_last() const override { return step_ == length_; }

 private:
  const Graph& body_;
  size_t length_;
  std::vector<Value> inputs_;
  std::vector<std::vector<Value>> results_;
  size_t step_ = 0;
};

constexpr Arity kMany = {1, kVariadic};

constexpr OpDef kOps[] = {
    {.name = "If",
     .infer = infer_if,
     .outputs = kMany,
     .attributes = "then_branch else_branch",
     .traits = kDynamicControlFlow,
     .input_types = {.boolean = {0}},
     .infer_reads = {0},
     .start = start<If>},
    {.name = "Loop",
     .infer = infer_loop,
     .inputs = {0, kVariadic},
     .outputs = kMany,
     .attributes = "body",
     .traits = kAnyValues | kDynamicControlFlow,
     .input_types = {.int64 = {0}, .boolean = {1}},
     .infer_reads = {0, 1},
     .start = start<Loop>},
    {.name = "Scan",
     .infer = infer_scan,
     .inputs = kMany,
     .outputs = kMany,
     .attributes = "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     .start = start<Scan>},
    {.name = "SequenceMap",
     .infer = infer_sequence_map,
     .inputs = kMany,
     .outputs = kMany,
     .attributes = "body",
     .traits = kAnyValues,
     .start = start<SequenceMap>},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
