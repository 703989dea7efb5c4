#include "session/trainer.h"

#include <bit>
#include <cmath>

#include "train/checkpoint_file.h"

namespace weft {
namespace {

Tensor word(uint64_t value) { return Tensor::from_data(DType::kUint64, {}, &value); }

void require_finite(double value, const char* what) {
  if (std::isfinite(value)) return;
  fail(ErrorCode::kOperatorFailed, "{} is {}, so the step was not taken", what, std::isnan(value) ? "NaN" : "infinite");
}

}  // namespace

Trainer::Trainer(const Optimizer& optimizer, std::span<const Variable> variables, std::span<const Value> values,
                 uint64_t seed)
    : optimizer_(optimizer) {
  for (size_t i = 0; i < variables.size(); ++i) {
    const auto& [name, role] = variables[i];
    const bool is_trained = role != Role::kState;
    const ValueType type = values[i].type();
    if (type.kind != ValueKind::kTensor || (is_trained && !is_in(type.dtype, kFloatTypes))) {
      fail(ErrorCode::kInvalidInput, "{} is {}: expected a tensor{}", name, type, is_trained ? " of floats" : "");
    }
    roles_.push_back(role);
    dtypes_.push_back(type.dtype);
    parameter_count_ += is_trained ? 1 : 0;
    // Most updates are too small to change a half, so they add up in float32.
    add(name,
        convert_fast(values[i].tensor(), is_trained && is_in(type.dtype, kHalfTypes) ? DType::kFloat32 : type.dtype));
  }
  for (size_t i = 0; i < parameter_count_; ++i) {
    for (size_t moment = 1; moment <= optimizer.moment_count(); ++moment) {
      add(format("moment{}:{}", moment, names_[i]), Tensor::zeros(tensors_[i].dtype(), tensors_[i].shape()));
    }
  }
  add("steps", word(0));
  add("random", word(seed));
}

void Trainer::add(const std::string& name, const Tensor& tensor) {
  names_.push_back(name);
  tensors_.push_back(tensor);
}

std::vector<Value> Trainer::values(size_t first, size_t count) const {
  std::vector<Value> values;
  for (size_t i = first; i < first + count; ++i) values.emplace_back(convert_fast(tensors_[i], dtypes_[i]));
  return values;
}

class Trainer::Step final : public Carrier {
 public:
  Step(std::shared_ptr<Trainer> trainer, double rate) : trainer_(std::move(trainer)), rate_(rate) {}

  RunState& state() { return state_; }

  void supply(const Request&, std::vector<Value>& feeds) override {
    const PoolScope pooled;
    for (Value& value : trainer_->values(0, trainer_->roles_.size())) feeds.push_back(std::move(value));
    state_.random = Random(*trainer_->tensors_[trainer_->tensors_.size() - kRandom].data<uint64_t>());
  }

  void collect(std::vector<Value>& outputs) override {
    const PoolScope pooled;
    std::vector<Value> values = std::move(outputs);
    outputs = trainer_->update(values, rate_, state_.random);
  }

 private:
  std::shared_ptr<Trainer> trainer_;
  double rate_;
  RunState state_;
};

Run Trainer::step(Function& graph, std::vector<Value> batch, double rate, size_t threads) {
  // A node's own stream would be in no checkpoint, and would move on in a step that fails.
  graph.session(threads, false);
  const auto step = std::make_shared<Step>(shared_from_this(), rate);
  return graph.call(std::move(batch), {.threads = threads, .carrier = step, .state = &step->state()});
}

std::vector<Value> Trainer::update(std::span<Value> values, double rate, const Random& random) {
  const std::span<Value> results = values.subspan(1, roles_.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueType type = results[i].type(), expected = ValueType::tensor(dtypes_[i], tensors_[i].shape());
    if (type != expected)
      fail(ErrorCode::kInvalidInput, "the step gave {} for {}: expected {}", type, names_[i], expected);
    results[i] = convert_fast(results[i].tensor(), tensors_[i].dtype());
  }
  const double loss = values[0].tensor().real_at(0), norm = global_norm(results.first(parameter_count_));
  require_finite(loss, "the loss");
  require_finite(norm, "the norm of the gradients");
  std::vector<Value> report(values.size() - results.size());
  const double figures[] = {loss, norm};
  report[0] = Tensor::from_data(DType::kFloat64, {2}, figures);
  for (size_t i = 1; i < report.size(); ++i) report[i] = std::move(values[i + results.size()]);
  // A caller, a checkpoint or a result of this very step may share the memory.
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const bool is_replaced = i >= parameter_count_ && i < roles_.size();
    if (!is_replaced && !tensors_[i].buffer().unique()) tensors_[i] = tensors_[i].clone();
  }

  const StepSettings settings = {.number = steps() + 1, .rate = rate, .gradient_norm = norm};
  for (size_t i = 0; i < results.size(); ++i) {
    if (roles_[i] == Role::kState) {
      tensors_[i] = results[i].tensor();
    } else {
      apply_update(optimizer_, settings, roles_[i] == Role::kDecayingParameter, results[i].tensor(), tensors_[i],
                   &tensors_[roles_.size() + i * optimizer_.moment_count()]);
    }
  }
  ++*tensors_[tensors_.size() - kSteps].data<uint64_t>();
  *tensors_[tensors_.size() - kRandom].data<uint64_t>() = std::bit_cast<uint64_t>(random);
  return report;
}

Model Trainer::checkpoint() const { return make_checkpoint(optimizer_.name(), names_, tensors_); }

void Trainer::restore(const Model& checkpoint) {
  tensors_ = read_checkpoint(checkpoint, optimizer_.name(), names_, tensors_);
}

}  // namespace weft
