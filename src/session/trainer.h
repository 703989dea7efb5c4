#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "session/function.h"
#include "train/optimizer.h"

namespace weft {

// Parameters, and all else that training carries from one step to the next.
class Trainer : public std::enable_shared_from_this<Trainer> {
 public:
  enum class Role : uint8_t {
    kState,  // Not trained: each step's graph gives its next value.
    kParameter,
    kDecayingParameter,
  };
  struct Variable {
    std::string name;
    Role role;
  };

  // Parameters come before state. The first values are shared until they change.
  Trainer(const Optimizer& optimizer, std::span<const Variable> variables, std::span<const Value> values,
          uint64_t seed);

  // A run that has yet to be advanced, and that takes the step as it ends. Nothing is written until all that can fail
  // has passed, so a run that fails or is dropped leaves the trainer as it was.
  //
  // `graph` takes the batch and then the variables. It gives the loss, each parameter's gradient, the rest of the
  // variables' next values, and then anything else. The run's outputs are [loss, norm of the gradients] and that rest.
  Run step(Function& graph, std::vector<Value> batch, double rate, size_t threads);

  int64_t steps() const { return tensors_[tensors_.size() - kSteps].int_at(0); }
  // Some of the variables, in the types in which they were given. Later steps do not change these.
  std::vector<Value> values(size_t first, size_t count) const;

  Model checkpoint() const;
  // Changes nothing if it throws.
  void restore(const Model& checkpoint);

 private:
  class Step;

  // From the end of `tensors_`.
  static constexpr size_t kSteps = 2, kRandom = 1;

  void add(const std::string& name, const Tensor& tensor);
  // Takes the outputs of a step's graph, and returns those of its run.
  std::vector<Value> update(std::span<Value> values, double rate, const Random& random);

  Optimizer optimizer_;
  std::vector<Role> roles_;
  std::vector<DType> dtypes_;
  size_t parameter_count_ = 0;
  // All that a checkpoint holds: the variables, each parameter's moments, the number of steps and the random state.
  std::vector<std::string> names_;
  std::vector<Tensor> tensors_;
};

}  // namespace weft
