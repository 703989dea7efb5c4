#include "session/trainer.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "passes/rewrite/rewrite.h"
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

Trainer::Step::Step(std::shared_ptr<Trainer> trainer, double rate, size_t batches)
    : trainer_(std::move(trainer)),
      rate_(rate),
      batches_(batches),
      state_{Random(*trainer_->tensors_[trainer_->tensors_.size() - kRandom].data<uint64_t>())} {}

Run Trainer::Step::add(Function& graph, std::vector<Value> batch, size_t threads) {
  // A node's own stream would be in no checkpoint, and would move on in a step that fails.
  graph.session(threads, false);
  return graph.call(std::move(batch), {.threads = threads, .carrier = shared_from_this(), .state = &state_});
}

void Trainer::Step::supply(const Request&, std::vector<Value>& feeds) {
  const PoolScope pooled;
  const size_t own = batches_done_ == 0 ? trainer_->roles_.size() : trainer_->parameter_count_;
  for (Value& value : trainer_->values(0, own)) feeds.push_back(std::move(value));
  feeds.insert(feeds.end(), results_.begin() + static_cast<ptrdiff_t>(std::min(own, results_.size())), results_.end());
}

void Trainer::Step::collect(std::vector<Value>& outputs) {
  const PoolScope pooled;
  std::vector<Value> values = std::move(outputs);
  outputs.clear();
  const size_t parameters = trainer_->parameter_count_;
  const auto share = 1 / static_cast<double>(batches_);
  loss_ += values[0].tensor().real_at(0) * share;
  results_.resize(trainer_->roles_.size());
  for (size_t i = 0; i < results_.size(); ++i) {
    Tensor result = trainer_->checked_result(i, std::exchange(values[1 + i], {}));
    if (i < parameters && batches_ > 1) result = evaluate("Mul", {result, Tensor::scalar(result.dtype(), share)});
    results_[i] = i < parameters && batches_done_ > 0 ? evaluate("Add", {results_[i].tensor(), result}) : result;
  }
  require_finite(loss_, "the loss");
  if (++batches_done_ < batches_) return;

  const double norm = global_norm(std::span(results_).first(parameters));
  require_finite(norm, "the norm of the gradients");
  const double figures[] = {loss_, norm};
  outputs.emplace_back(Tensor::from_data(DType::kFloat64, {2}, figures));
  outputs.insert(outputs.end(), values.begin() + 1 + std::ssize(results_), values.end());
  trainer_->update(results_, rate_, norm, state_.random);
  results_.clear();
}

Tensor Trainer::checked_result(size_t variable, const Value& result) const {
  const ValueType type = result.type(), expected = ValueType::tensor(dtypes_[variable], tensors_[variable].shape());
  if (type != expected)
    fail(ErrorCode::kInvalidInput, "the step gave {} for {}: expected {}", type, names_[variable], expected);
  return convert_fast(result.tensor(), tensors_[variable].dtype());
}

void Trainer::update(std::span<Value> results, double rate, double norm, const Random& random) {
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
}

Model Trainer::checkpoint() const { return make_checkpoint(optimizer_.name(), names_, tensors_); }

void Trainer::restore(const Model& checkpoint) {
  tensors_ = read_checkpoint(checkpoint, optimizer_.name(), names_, tensors_);
}

}  // namespace weft
