#include "gpu/gpu.h"

#include <algorithm>

#include "gpu/placement.h"
#include "gpu/rule.h"
#include "gpu/specialize.h"
#include "ops/invoke.h"
#include "ops/movement/int_list.h"
#include "ops/nodes.h"

namespace weft::gpu {
namespace {

// An idle buffer outlives this many runs, so that a few shapes can take turns and still find theirs.
constexpr uint32_t kRunsKept = 4;
// Program::Operation has a bit for each.
constexpr size_t kMostWeightInputs = 32;

Value placeholder_for(const Value& value) { return Tensor::placeholder(value.type().dtype, value.shape()); }

bool is_empty(const Value& value) { return value && value.shape().product() == 0; }

}  // namespace

struct Gpu::PreparedNode final : Prepared {
  std::weak_ptr<const Gpu> gpu;
  std::vector<Value> weights;  // By input.

  Tensor unpack(size_t input) const override {
    Value weight = weights[input];
    const std::shared_ptr<const Gpu> owner = gpu.lock();
    if (!owner || !owner->transfers_.find_fetched(weight)) {
      fail(ErrorCode::kUnsupported, "the model's weights are on the GPU");
    }
    return weight.tensor();
  }
};

Gpu::Gpu(std::shared_ptr<Host> host, DeviceTraits traits)
    : queue_(std::make_shared<Memory>(std::move(host), traits)), transfers_(queue_) {}

void Gpu::specialize(Graph& graph) { gpu::specialize(graph); }

std::vector<const char*> Gpu::place(const Graph& graph) { return place_nodes(graph, queue_.memory().most_bytes()); }

Value Gpu::weight_for(const Constant& constant, const Shape& order, const kernels::GgmlType* ggml_type) {
  for (const Weight& weight : weights_) {
    if (weight.constant != &constant || weight.order != order) continue;
    if (view_of(weight.on_device)->ggml_type == ggml_type) return weight.on_device;
  }
  View view;
  if (ggml_type == nullptr) {
    view = transfers_.upload_weight(constant.tensor(), order);
  } else {
    const GgmlWeights* packed = GgmlWeights::of(constant);
    view = packed != nullptr && packed->matrix().type == ggml_type
               ? transfers_.upload_weight(*packed, constant.shape())
               : transfers_.upload_weight(GgmlWeights(constant.tensor(), *ggml_type), constant.shape());
  }
  weights_.push_back({&constant, order, value_of(view, constant.dtype())});
  return weights_.back().on_device;
}

PackedWeights Gpu::prepare(const Graph& graph, const Node& node, const OpDef& op) {
  const auto prepared = std::make_shared<PreparedNode>();
  const Rule& rule = *find_rule(node.op);
  prepared->rule = &rule;
  prepared->gpu = weak_from_this();
  prepared->expects_other_sizes = !type_of(graph, node.output()).shape.is_static();
  if (rule.code != nullptr) prepared->code = queue_.intern(rule.code(graph, node));
  prepared->weights.resize(node.inputs.size());
  uint32_t replaced = 0;
  for (size_t i = 0; i < std::min(node.inputs.size(), kMostWeightInputs); ++i) {
    if (node.inputs[i] == kNoId || is_read_by_engine(rule, op, i)) continue;
    const GraphValue& value = graph.value(node.inputs[i]);
    if (!value.constant || value.kept || value.constant->count() == 0) continue;
    const Shape& shape = value.constant->shape();
    const bool is_arranged = i == rule.weight_input && rule.weight_order != nullptr;
    const Shape order = is_arranged ? rule.weight_order({op, node.attributes}, shape) : first_axes(shape.rank());
    const bool is_matrix = value.constant->dtype() == DType::kUint8 && node.attributes.has("ggml_type");
    prepared->weights[i] = weight_for(*value.constant, order, is_matrix ? ggml_type_of(node.attributes) : nullptr);
    replaced |= uint32_t{1} << i;
  }
  return {prepared, replaced};
}

bool Gpu::needs_in_engine(const OpDef& op, bool is_on_device, size_t input) const {
  return is_on_device ? is_read_by_engine(*find_rule(op.name), op, input) : !reads_no_elements(op);
}

bool Gpu::fetch_all(std::span<Value> values) {
  bool are_here = true;
  for (Value& value : values) are_here &= fetch(value);
  return are_here;
}

// Returns false if the CPU must do it.
bool Gpu::dispatch(const OpDef& op, const Attributes& attributes, const PreparedNode& node, std::span<Value> inputs,
                   std::span<Value> outputs) {
  const Rule& rule = *node.rule;
  placeholders_.resize(inputs.size());
  operands_.resize(inputs.size());
  types_.resize(outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& input = inputs[i];
    if (input.kind() > ValueKind::kTensor || (!input && i < op.inputs.min)) return false;
    if (is_read_by_engine(rule, op, i)) {
      placeholders_[i] = input;
    } else if (input) {
      if (!is_in(input.type().dtype, rule.input_types)) return false;
      placeholders_[i] = placeholder_for(input);
    }
    operands_[i] = {.present = static_cast<bool>(input), .type = input.type(), .tensor = placeholders_[i].elements()};
  }
  infer_op(op, attributes, operands_, types_);

  bool gives_elements = false;
  for (const ValueType& type : types_) {
    if (!type.shape.is_static() || !is_in(type.dtype, rule.output_types)) return false;
    gives_elements |= type.shape.product() != 0;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = types_[i].shape.product() == 0 ? Tensor(types_[i].dtype, types_[i].shape) : Tensor();
  }
  if (!gives_elements) return true;
  for (size_t i = 0; i < inputs.size() && !rule.takes_empty_inputs; ++i) {
    if (is_empty(inputs[i]) && !is_read_by_engine(rule, op, i)) return false;
  }
  Step step({op, attributes, placeholders_, outputs, types_, nullptr, state_}, node, inputs, queue_, transfers_);
  try {
    rule.dispatch(step);
  } catch (const Error& error) {
    if (error.code != ErrorCode::kUnsupported && error.code != ErrorCode::kLimit) throw;
    return false;
  }
  return true;
}

Device::Outcome Gpu::offer(const OpDef& op, const Attributes& attributes, const Packed* prepared,
                           std::span<Value> inputs, std::span<Value> outputs) {
  if (const auto* node = static_cast<const PreparedNode*>(prepared)) {
    bool is_ready = true;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node->weights[i]) inputs[i] = node->weights[i];
      if (is_read_by_engine(*node->rule, op, i)) is_ready &= fetch(inputs[i]);
    }
    if (!is_ready) return Outcome::kWaiting;
    placeholders_.clear();
    const bool is_queued = dispatch(op, attributes, *node, inputs, outputs);
    placeholders_.clear();
    if (is_queued) return Outcome::kQueued;
  } else if (reads_no_elements(op)) {
    for (Value& input : inputs) {
      if (input.device_data() != nullptr) input = placeholder_for(input);
    }
  }
  return fetch_all(inputs) ? Outcome::kOnCpu : Outcome::kWaiting;
}

void Gpu::end_run() {
  placeholders_.clear();
  transfers_.clear();
  queue_.pause();
  queue_.memory().trim(kRunsKept);
  queue_.end_run();
}

void Gpu::resume(double busy_ms) {
  busy_ms_ = busy_ms;
  transfers_.receive();
}

// A buffer that the device could not make must not be used again.
void Gpu::recover() {
  end_run();
  queue_.memory().trim(0);
  queue_.forget_parameters();
}

Value Gpu::make_feed(DType dtype, const Shape& shape) {
  queue_.submit();
  return value_of(transfers_.allocate(shape, dtype, Purpose::kUpload), dtype);
}

void Gpu::fetch_weights() {
  for (const Weight& weight : weights_) {
    Value copy = weight.on_device;
    fetch(copy);
  }
}

}  // namespace weft::gpu
