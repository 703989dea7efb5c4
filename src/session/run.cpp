#include "session/run.h"

#include "core/clock.h"
#include "core/errands.h"
#include "core/parallel.h"

namespace weft {

Run::Run(std::shared_ptr<const Request> request, std::vector<Value> feeds, RunOptions options)
    : request_(std::move(request)), feeds_(std::move(feeds)), options_(std::move(options)) {}

Run::~Run() {
  if (execution_) request_->session().recycle(std::move(execution_));
}

bool Run::advance(double budget_ms) {
  Session& session = request_->session();
  const ThreadLimit limit(options_.threads > 0 ? options_.threads : session.threads());
  if (!execution_) {
    // Only now, since the run before this one in the queue decides what is carried.
    if (options_.carrier) options_.carrier->supply(*request_, feeds_);
    request_->complete(feeds_);
    Observer* observer = options_.observer.get();
    const bool can_offer = options_.early_receiver != nullptr && observer == nullptr && !options_.carrier;
    if (can_offer && thread_count() > 1 && request_->outputs().size() > 1) {
      early_outputs_ = std::make_unique<EarlyOutputs>(*request_, options_.early_receiver);
      observer = early_outputs_.get();
    }
    execution_ = session.take_execution();
    RunState& state = options_.state != nullptr ? *options_.state : session.state();
    execution_->start(session.program(), request_->plan(), feeds_, state, observer);
  }
  const auto offer_output = [&] { return early_outputs_ && early_outputs_->offer_one(); };
  const Errands errands(offer_output);
  if (!execution_->advance(budget_ms > 0 ? now_ms() + budget_ms : 0)) return false;
  if (options_.carrier) options_.carrier->collect(outputs());
  return true;
}

}  // namespace weft
