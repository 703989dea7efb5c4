#pragma once

#include <memory>
#include <vector>

#include "session/early_outputs.h"
#include "session/request.h"

namespace weft {

// What is carried from one run to the next: a stream's state, or a trainer's variables. Runs that share it must take
// turns. A run that fails or is dropped never reaches `collect`, and so changes nothing.
class Carrier {
 public:
  virtual ~Carrier() = default;
  // As the run starts: appends the carried values to the caller's feeds.
  virtual void supply(const Request& request, std::vector<Value>& feeds) = 0;
  // As it ends: takes what is carried on from the outputs, and leaves those for the caller.
  virtual void collect(std::vector<Value>& outputs) = 0;
  // How many of the last outputs it takes, and so may stay on a device.
  virtual size_t carried_count() const { return 0; }
};

// Where an output of a run on a device ends up.
enum class Destination : uint8_t {
  kEngine,
  kWherever,  // Where it was computed.
  kDevice,    // In the form of Device::hand_over.
};

struct RunOptions {
  size_t threads = 0;  // Zero for the session's.
  std::shared_ptr<Observer> observer;
  std::shared_ptr<Carrier> carrier;
  // The random numbers and other state that the run uses, if not the session's. It must outlive the run.
  RunState* state = nullptr;
  // May get some outputs while the run goes on. A run that is observed, or carries state, offers none.
  EarlyOutputs::Receiver early_receiver = nullptr;
  // By output. Those past the end go to the engine.
  std::vector<Destination> destinations;
};

// One run of a model, a traced function or a training step, which can wait in a queue and advance in slices. It keeps
// its session alive.
class Run {
 public:
  Run(std::shared_ptr<const Request> request, std::vector<Value> feeds, RunOptions options = {});
  ~Run();
  Run(Run&&) = default;
  Run& operator=(Run&&) = delete;

  // Before it ends.
  void set_destination(size_t output, Destination destination);

  // Works for about `budget_ms`, or to the end if that is zero. Returns whether the run has ended. If it has not,
  // and the session has a device, the host must wait for that before it calls again.
  bool advance(double budget_ms = 0);
  // After the end: one value for each of the request's outputs.
  std::vector<Value>& outputs() { return execution_->outputs(); }

 private:
  bool deliver_outputs(Device& device);

  std::shared_ptr<const Request> request_;
  std::vector<Value> feeds_;
  RunOptions options_;
  std::unique_ptr<EarlyOutputs> early_outputs_;
  std::unique_ptr<Execution> execution_;
  bool is_computed_ = false;
};

}  // namespace weft
