#pragma once

#include <memory>
#include <vector>

#include "session/request.h"
#include "session/stream.h"

namespace weft {

struct RunOptions {
  size_t threads = 0;  // Zero for the session's.
  std::shared_ptr<Observer> observer;
  // Supplies the request's last feeds, and takes its last outputs; see Stream::request.
  std::shared_ptr<Stream> stream;
  // The random numbers and other state that the run uses, if not the session's. It must outlive the run.
  RunState* state = nullptr;
};

// One run of a model, a traced function or a training step, which can wait in a queue and advance in slices. It keeps
// its session alive.
class Run {
 public:
  Run(std::shared_ptr<const Request> request, std::vector<Value> feeds, RunOptions options = {});
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  // Works for about `budget_ms`, or to the end if that is zero. Returns whether the run has ended.
  bool advance(double budget_ms = 0);
  // After the end: one value for each of the request's outputs.
  std::vector<Value>& outputs() { return execution_->outputs(); }

 private:
  std::shared_ptr<const Request> request_;
  std::vector<Value> feeds_;
  RunOptions options_;
  std::unique_ptr<Execution> execution_;
};

}  // namespace weft
