#include "partition/solver.h"

#include <algorithm>

#include "core/function_ref.h"
#include "core/random.h"
#include "partition/analysis.h"
#include "partition/lower_bound.h"

namespace weft::partition {
namespace {

// Far above the rounding of a sum, and far below what a profiler can measure.
constexpr double kTolerance = 1e-9;
constexpr double kAnyTime = 1e300;

bool is_settled(double lower, double upper) { return upper <= lower * (1 + 2 * kTolerance); }

// Closes the range between `lower` and `upper`. `attempt` lowers `upper` to its argument or less if it can. Every other
// attempt asks for any gain at all, which ends the search as soon as it has the best.
void minimize(double& lower, const double& upper, FunctionRef<bool(double)> attempt) {
  for (bool halve = false; !is_settled(lower, upper); halve = !halve) {
    const double target = halve ? (lower + upper) / 2 : upper * (1 - kTolerance);
    if (!attempt(target)) lower = target;
  }
}

class Optimizer {
 public:
  Optimizer(const Workload& work, const Resources& resources)
      : work_(work), resources_(resources), order_(order_by(work.links)), lower_(lower_bound_ms(work, resources)) {}

  Optimum run(size_t max_cuts, double max_steps) {
    // One order gives a good plan cheaply, which leaves the full search little to look at.
    within(0.15 * max_steps, [&] { improve_near(order_, 1); });
    const std::optional<Lattice> all = all_cuts(work_, max_cuts);
    // Where a pass over all cuts is slow, it pays to begin with a plan that only needs to be proved the best.
    if (!all || all->cuts.size() > 64 * size_t{work_.size()}) within((all ? 0.1 : 0.4) * max_steps, [&] { explore(); });
    if (all) within(0.7 * max_steps, [&] { improve(*all, lower_); });
    if (best_) {
      within(0.025 * max_steps, [&] { shrink_cuts(cuts_near(work_, order_within_best(), window())); });
      if (all) within(0.025 * max_steps, [&] { shrink_cuts(*all); });
    }
    return {best_, lower_, is_settled(lower_, best_ms_)};
  }

 private:
  // Whatever a phase has found or proved stands when its steps run out.
  void within(double steps, FunctionRef<void()> phase) {
    budget_ = Budget(steps);
    try {
      phase();
    } catch (const Budget::Exhausted&) {
      return;
    }
  }

  bool attempt(const Lattice& lattice, const Targets& targets) {
    std::optional<Assignment> assignment = find_assignment(work_, lattice, resources_, targets, budget_);
    if (!assignment) return false;
    const std::vector<StageCost> stages = stage_costs(work_, *assignment);
    best_ = std::move(assignment);
    best_ms_ = bottleneck_ms(stages);
    best_bytes_ = 0;
    for (const StageCost& stage : stages) best_bytes_ = std::max(best_bytes_, stage.output_bytes);
    return true;
  }

  // Finds the lattice's best assignment, and raises `lower` to what holds for its assignments.
  void improve(const Lattice& lattice, double& lower) {
    // A loose target prunes nothing, so it comes last.
    for (const double target : {1.1 * lower, 1.5 * lower, 4 * lower, kAnyTime}) {
      if (!best_ && !attempt(lattice, {target})) lower = target;
    }
    if (!best_) lower = kUnlimited;
    minimize(lower, best_ms_, [&](double ms) { return attempt(lattice, {ms}); });
  }

  void improve_near(const NodeList& order, uint32_t window) {
    const Lattice lattice = cuts_near(work_, order, window);
    if (window > 1) budget_.spend(uint64_t{lattice.steps.size()} * (20 + work_.size() / 128));
    double lower = lower_;
    improve(lattice, lower);
  }

  uint32_t window() const { return work_.size() <= 16384 ? 6 : 2; }

  // Takes turns between new orders and shuffles of the best plan's stages, which bring other nodes near its cuts.
  void explore() {
    constexpr int kRounds = 96;
    const std::vector<uint32_t> depth = depths(work_.links, order_);
    const std::vector<uint32_t> height = heights(work_.links, order_);
    if (!is_settled(lower_, best_ms_)) improve_near(order_, window());
    for (int round = 0; round < kRounds && !is_settled(lower_, best_ms_); ++round) {
      // From every node as early as it can be to as late, and from branches side by side to one after another.
      const double lateness = round < 4 ? (round == 0) : random_.uniform();
      const double noise = round < 4 ? 0 : 8 * random_.uniform();
      std::vector<double> keys;
      for (uint32_t node = 0; node < work_.size(); ++node)
        keys.push_back((1 - lateness) * depth[node] - lateness * height[node] + noise * random_.uniform());
      const bool shuffles = best_ && round % 2 == 1;
      if (shuffles) {
        for (uint32_t node = 0; node < work_.size(); ++node) keys[node] = best_->stage_of[node] + random_.uniform();
      }
      improve_near(order_by(work_.links, keys), window());
    }
  }

  NodeList order_within_best() const {
    return order_by(work_.links, std::vector<double>(best_->stage_of.begin(), best_->stage_of.end()));
  }

  // Even where the model takes transfers to be free, they are not.
  void shrink_cuts(const Lattice& lattice) {
    const double ms = best_ms_ * (1 + kTolerance / 100);
    double lower = 0;
    minimize(lower, best_bytes_, [&](double bytes) {
      return attempt(lattice, {ms, bytes, best_->placements.front().first_worker}) && best_bytes_ <= bytes;
    });
  }

  const Workload& work_;
  const Resources& resources_;
  NodeList order_;
  double lower_;
  Budget budget_{0};
  Random random_;
  std::optional<Assignment> best_;
  double best_ms_ = kUnlimited;
  double best_bytes_ = 0;  // The most that cross one of its cuts.
};

}  // namespace

Optimum solve(const Workload& work, const Resources& resources, size_t max_cuts, double max_steps) {
  return Optimizer(work, resources).run(max_cuts, max_steps);
}

}  // namespace weft::partition
