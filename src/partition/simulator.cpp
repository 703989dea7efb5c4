#include "partition/simulator.h"

#include <algorithm>
#include <queue>

#include "core/error.h"

namespace weft::partition {
namespace {

constexpr uint32_t kKinds = 5;

// Each task waits for its data and for its worker's previous task, and then for its turn at a cut.
class Player {
 public:
  Player(const std::vector<StageCost>& stages, const CostModel& model)
      : stages_(stages), model_(model), count_(static_cast<uint32_t>(stages.size())) {}

  Simulation run() {
    Simulation result{.in_flight = std::vector<uint32_t>(count_)};
    uint32_t later_workers = 0;
    for (uint32_t stage = count_; stage-- > 0;) {
      const uint32_t replicas = stages_[stage].placement.replicas;
      for (uint32_t replica = 0; replica < replicas; ++replica) {
        const uint32_t held = order_worker(stage, replica, model_.in_flight(replicas, later_workers));
        result.in_flight[stage] = std::max(result.in_flight[stage], held);
      }
      later_workers += replicas;
      for (uint32_t batch = 0; batch < model_.batches; ++batch) connect(stage, batch);
    }
    play(result);
    return result;
  }

 private:
  uint32_t id(TaskKind kind, uint32_t stage, uint32_t batch) const {
    return (batch * count_ + stage) * kKinds + static_cast<uint32_t>(kind);
  }

  // Goes forward until `limit` batches are in flight, and then alternates. Returns the most that were.
  uint32_t order_worker(uint32_t stage, uint32_t replica, uint32_t limit) {
    const uint32_t stride = stages_[stage].placement.replicas;
    NodeList tasks;
    uint32_t most = 0;
    for (uint32_t forward = replica, backward = replica; backward < model_.batches;) {
      if (forward < model_.batches && (forward - backward) / stride < limit) {
        tasks.push_back(id(TaskKind::kForward, stage, forward));
        forward += stride;
        most = std::max(most, (forward - backward) / stride);
      } else {
        if (model_.training) tasks.push_back(id(TaskKind::kBackward, stage, backward));
        backward += stride;
      }
    }
    for (size_t i = 1; i < tasks.size(); ++i) edges_.push_back({tasks[i - 1], tasks[i]});
    return most;
  }

  void connect(uint32_t stage, uint32_t batch) {
    using enum TaskKind;
    if (stage + 1 < count_) {
      edges_.push_back({id(kForward, stage, batch), id(kSend, stage, batch)});
      edges_.push_back({id(kSend, stage, batch), id(kForward, stage + 1, batch)});
      edges_.push_back({id(kBackward, stage + 1, batch), id(kSendBack, stage, batch)});
      edges_.push_back({id(kSendBack, stage, batch), id(kBackward, stage, batch)});
    }
    const uint32_t stride = stages_[stage].placement.replicas;
    edges_.push_back({id(kBackward, stage, batch), id(kSync, stage, batch)});
    if (batch >= stride) edges_.push_back({id(kSync, stage, batch - stride), id(kSync, stage, batch)});
  }

  // Takes tasks in the order in which they become ready, so that each cut serves the first that came.
  void play(Simulation& result) const {
    using enum TaskKind;
    const Adjacency links(size_t{model_.batches} * count_ * kKinds, edges_);
    std::vector<double> ready_ms(links.size());
    std::vector<size_t> waiting(links.size());
    std::vector<double> cut_free_ms(count_);
    std::priority_queue<std::pair<double, uint32_t>, std::vector<std::pair<double, uint32_t>>, std::greater<>> ready;
    for (uint32_t task = 0; task < links.size(); ++task) {
      waiting[task] = links.producers[task].size();
      if (waiting[task] == 0) ready.emplace(0, task);
    }
    while (!ready.empty()) {
      auto [start_ms, task] = ready.top();
      ready.pop();
      const auto kind = static_cast<TaskKind>(task % kKinds);
      if (!model_.training && kind != kForward && kind != kSend) continue;
      const uint32_t stage = task / kKinds % count_;
      const uint32_t batch = task / kKinds / count_;
      const StageCost& cost = stages_[stage];
      const double send_ms = stage + 1 < count_ ? cost.transfer_ms / (model_.training ? 2 : 1) : 0;
      const double durations[kKinds] = {cost.forward_ms, cost.backward_ms, send_ms, send_ms, cost.sync_ms};
      const double ms = durations[task % kKinds];
      if (kind == kSend || kind == kSendBack) {
        start_ms = std::max(start_ms, cut_free_ms[stage]);
        cut_free_ms[stage] = start_ms + ms;
      }
      if (ms > 0 || kind == kForward || kind == kBackward)
        result.tasks.push_back({kind, stage, batch % cost.placement.replicas, batch, start_ms, start_ms + ms});
      result.total_ms = std::max(result.total_ms, start_ms + ms);
      for (const uint32_t next : links.consumers[task]) {
        ready_ms[next] = std::max(ready_ms[next], start_ms + ms);
        if (--waiting[next] == 0) ready.emplace(ready_ms[next], next);
      }
    }
  }

  const std::vector<StageCost>& stages_;
  const CostModel& model_;
  uint32_t count_;
  std::vector<Edge> edges_;
};

}  // namespace

Simulation simulate(const std::vector<StageCost>& stages, const CostModel& model) {
  constexpr size_t kMostPasses = 100'000;
  if (model.batches > kMostPasses / stages.size()) {
    fail(ErrorCode::kLimit, "cannot simulate {} batches through {} stages: their product may be at most {}",
         model.batches, stages.size(), kMostPasses);
  }
  Simulation result = Player(stages, model).run();

  // Two longer runs fill and drain alike, so they differ only by batches at the steady rate.
  CostModel longer = model;
  longer.batches = std::max<uint32_t>(model.batches, std::min<size_t>(840, 20'000 / stages.size()));
  const uint32_t added = longer.batches;
  const double shorter_ms = Player(stages, longer).run().total_ms;
  longer.batches += added;
  result.steady_ms = (Player(stages, longer).run().total_ms - shorter_ms) / added;
  return result;
}

}  // namespace weft::partition
