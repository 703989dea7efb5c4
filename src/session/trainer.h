#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "session/function.h"
#include "train/optimizer.h"

namespace weft {

// Parameters, and all else that training carries from one step to the next.
class Trainer {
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

  // One update, from the mean gradient of some batches. Nothing is written until the last batch's run ends and all that
  // can fail has passed, so a step that fails or is dropped leaves the trainer as it was.
  class Step final : public Carrier, public std::enable_shared_from_this<Step> {
   public:
    Step(std::shared_ptr<Trainer> trainer, double rate, size_t batches);

    // A run that has yet to be advanced. `graph` takes the batch and then the variables. It gives the loss, each
    // parameter's gradient, the rest of the variables' next values, and then anything else. The last run's outputs are
    // [mean loss, norm of the gradients] and that rest, and the others have none.
    Run add(Function& graph, std::vector<Value> batch, size_t threads);

    void supply(const Request& request, std::vector<Value>& feeds) override;
    void collect(std::vector<Value>& outputs) override;

   private:
    std::shared_ptr<Trainer> trainer_;
    double rate_;
    size_t batches_, batches_done_ = 0;
    RunState state_;
    double loss_ = 0;
    // Each parameter's gradient so far, and then the state after the last batch.
    std::vector<Value> results_;
  };

  int64_t steps() const { return tensors_[tensors_.size() - kSteps].int_at(0); }
  // Some of the variables, in the types in which they were given. Later steps do not change these.
  std::vector<Value> values(size_t first, size_t count) const;

  Model checkpoint() const;
  // Changes nothing if it throws.
  void restore(const Model& checkpoint);

 private:
  // From the end of `tensors_`.
  static constexpr size_t kSteps = 2, kRandom = 1;

  void add(const std::string& name, const Tensor& tensor);
  // A gradient or the next state, in the type in which the variable is held.
  Tensor checked_result(size_t variable, const Value& result) const;
  // Allocates nothing once it has begun to write.
  void update(std::span<Value> results, double rate, double norm, const Random& random);

  Optimizer optimizer_;
  std::vector<Role> roles_;
  std::vector<DType> dtypes_;
  size_t parameter_count_ = 0;
  // All that a checkpoint holds: the variables, each parameter's moments, the number of steps and the random state.
  std::vector<std::string> names_;
  std::vector<Tensor> tensors_;
};

}  // namespace weft
