#include "session/run.h"

#include <algorithm>

#include "core/clock.h"
#include "core/errands.h"
#include "core/parallel.h"

namespace weft {
namespace {

bool is_released_weight(const Plan::Use& use) { return use.constant != nullptr && use.constant->resident() == nullptr; }

}  // namespace

Run::Run(std::shared_ptr<const Request> request, std::vector<Value> feeds, RunOptions options)
    : request_(std::move(request)), feeds_(std::move(feeds)), options_(std::move(options)) {}

Run::~Run() {
  if (execution_) request_->session().recycle(std::move(execution_));
}

void Run::set_destination(size_t output, Destination destination) {
  options_.destinations.resize(request_->outputs().size());
  options_.destinations.at(output) = destination;
}

// Returns whether all are where they belong.
bool Run::deliver_outputs(Device& device) {
  const size_t count = outputs().size() - (options_.carrier ? options_.carrier->carried_count() : 0);
  options_.destinations.resize(count);
  bool are_there = true;
  for (size_t i = 0; i < count; ++i) {
    Destination& destination = options_.destinations[i];
    if (destination == Destination::kEngine) are_there &= device.fetch(outputs()[i]);
    if (destination != Destination::kDevice) continue;
    device.hand_over(outputs()[i]);
    destination = Destination::kWherever;
  }
  return are_there;
}

bool Run::advance(double budget_ms) {
  Session& session = request_->session();
  const ThreadLimit limit(options_.threads > 0 ? options_.threads : session.threads());
  Device* device = session.program().device();
  if (!execution_) {
    // Only now, since the run before this one in the queue decides what is carried.
    if (options_.carrier) options_.carrier->supply(*request_, feeds_);
    request_->complete(feeds_);
    Observer* observer = options_.observer.get();
    const bool can_offer = options_.early_receiver != nullptr && observer == nullptr && !options_.carrier;
    if (can_offer && device == nullptr && thread_count() > 1 && request_->outputs().size() > 1) {
      early_outputs_ = std::make_unique<EarlyOutputs>(*request_, options_.early_receiver);
      observer = early_outputs_.get();
    }
    execution_ = session.take_execution();
    RunState& state = options_.state != nullptr ? *options_.state : session.state();
    execution_->start(session.program(), request_->plan(), feeds_, state, observer);
    if (device != nullptr && std::ranges::any_of(request_->plan().outputs, is_released_weight)) {
      device->fetch_weights();
      device->pause();
      return false;
    }
  }
  const auto offer_output = [&] { return early_outputs_ && early_outputs_->offer_one(); };
  const Errands errands(offer_output);
  // Only a wait after the last step shows that the device has not failed.
  const bool has_waited = is_computed_;
  if (!is_computed_) is_computed_ = execution_->advance(budget_ms > 0 ? now_ms() + budget_ms : 0);
  if (device != nullptr && !(is_computed_ && deliver_outputs(*device) && has_waited)) {
    device->pause();
    return false;
  }
  if (!is_computed_) return false;
  if (device != nullptr) device->end_run();
  if (options_.carrier) options_.carrier->collect(outputs());
  return true;
}

}  // namespace weft
