// Builds stages from the last to the first, because a stage's memory depends on the workers after it.
//
// All that later stages mean to earlier ones is the cut where they begin and a State. For each State, one pass down the
// lattice grows an open stage from all its cuts at once, a node at a time. Where several open stages reach the same
// cut, one whose Load is no smaller than another's in any field is dropped. That loses nothing: both would take the
// same nodes from there on, and no limit gets easier as a Load grows.
#include "partition/search.h"

#include <algorithm>

namespace weft::partition {
namespace {

struct State {
  uint32_t free_workers;   // Those with the lowest numbers.
  uint32_t stages_left;    // Zero if any number will do.
  uint32_t later_workers;  // Zero unless memory depends on it.
  bool stays;              // The cut is too slow for the network, so the next stage must be in the same machine.

  bool operator==(const State&) const = default;
};

// Stages that run all nodes after `cut`. The first of them is at `placement`, and the arrival `rest` has the others.
struct Arrival {
  uint32_t cut;
  uint32_t rest;
  Placement placement;
};

struct Layer {
  State state;
  std::vector<bool> reached;  // By cut.
  std::vector<uint32_t> arrivals;
};

struct OpenStage {
  Load load;
  uint32_t rest;
};

bool covers(const Load& a, const Load& b) {
  return a.ms <= b.ms && a.fixed_bytes <= b.fixed_bytes && a.live_bytes <= b.live_bytes;
}

class Search {
 public:
  Search(const Workload& work, const Lattice& lattice, const Resources& resources, const Targets& targets,
         Budget& budget)
      : work_(work),
        model_(work.model),
        lattice_(lattice),
        resources_(resources),
        targets_(targets),
        budget_(budget),
        limits_memory_(resources.memory_bytes != kUnlimited),
        layers_(resources.workers + 1) {
    const bool syncs = resources.replicate && model_.training && model_.network_bandwidth != kUnlimited;
    // With the fields that no limit reads at zero, more stages cover each other.
    for (const Workload::Node& node : work.nodes) {
      const auto [ms, fixed_bytes, live_bytes] = node.load;
      loads_.push_back({ms, limits_memory_ || syncs ? fixed_bytes : 0, limits_memory_ ? live_bytes : 0});
    }
  }

  std::optional<Assignment> run() {
    arrive({resources_.workers, resources_.stages}, {static_cast<uint32_t>(lattice_.cuts.size() - 1)});
    for (uint32_t free = resources_.workers; free > least_first_worker(); --free) {
      for (Layer& layer : layers_[free]) sweep(layer);
      layers_[free].clear();
    }
    if (!best_) return std::nullopt;
    Assignment assignment{.stage_of = std::vector<uint32_t>(work_.size())};
    std::vector<uint32_t> ends;
    for (Arrival at = *best_; at.cut + 1 < lattice_.cuts.size(); at = arrivals_[at.rest]) {
      assignment.placements.push_back(at.placement);
      ends.push_back(arrivals_[at.rest].cut);
    }
    for (auto stage = static_cast<uint32_t>(ends.size()); stage-- > 0;) {
      for (uint32_t cut = ends[stage]; cut != 0; cut = lattice_.cuts[cut].parent)
        assignment.stage_of[lattice_.cuts[cut].added] = stage;
    }
    return assignment;
  }

 private:
  uint32_t least_first_worker() const { return best_ ? best_->placement.first_worker + 1 : targets_.spare_workers; }

  void arrive(const State& state, const Arrival& arrival) {
    std::vector<Layer>& peers = layers_[state.free_workers];
    auto layer = std::find_if(peers.begin(), peers.end(), [&](const Layer& peer) { return peer.state == state; });
    budget_.spend(1 + (layer - peers.begin()));
    if (layer == peers.end()) {
      budget_.spend(lattice_.cuts.size());
      layer = peers.insert(layer, {state, std::vector<bool>(lattice_.cuts.size())});
    }
    if (layer->reached[arrival.cut]) return;
    if (arrivals_.size() == kMostArrivals) throw Budget::Exhausted();
    layer->reached[arrival.cut] = true;
    layer->arrivals.push_back(static_cast<uint32_t>(arrivals_.size()));
    arrivals_.push_back(arrival);
  }

  void sweep(Layer& layer) {
    const State& state = layer.state;
    std::vector<uint32_t>& starts = layer.arrivals;
    std::sort(starts.begin(), starts.end(),
              [&](uint32_t a, uint32_t b) { return arrivals_[a].cut < arrivals_[b].cut; });
    budget_.spend(16 * uint64_t{starts.size()});
    const uint32_t most_replicas = resources_.replicate ? state.free_workers + 1 - std::max(state.stages_left, 1U) : 1;
    const uint32_t least_in_flight = model_.in_flight(most_replicas, state.later_workers);
    const bool folds = limits_memory_ && model_.training && most_replicas == 1;
    const uint32_t top = arrivals_[starts.back()].cut;
    uint32_t last_alive = top;
    open_.clear();
    bounds_.assign(1, 0);
    for (uint32_t cut = top + 1; cut-- > 0;) {
      if (starts.empty() && lattice_.cuts[cut].size + 1 < lattice_.cuts[last_alive].size) break;
      const size_t first = open_.size();
      const std::span<const Lattice::Step> steps = lattice_.steps_from(cut);
      budget_.spend(1 + steps.size());
      for (const Lattice::Step& step : steps) {
        if (step.to > top) continue;
        for (size_t i = bounds_[top - step.to]; i < bounds_[top - step.to + 1]; ++i) {
          Load load = model_.add(open_[i].load, loads_[step.node]);
          if (folds) load = model_.folded(load, least_in_flight);
          if (load.ms > targets_.ms * most_replicas) continue;
          if (model_.memory_bytes(load, 0, least_in_flight) > resources_.memory_bytes) continue;
          keep(first, {load, open_[i].rest});
        }
      }
      // Closing comes before opening, so that no stage is empty.
      if (open_.size() > first) close(state, cut, most_replicas, std::span(open_).subspan(first));
      if (!starts.empty() && arrivals_[starts.back()].cut == cut) {
        keep(first, {model_.empty_load(limits_memory_ ? lattice_.cuts[cut].crossing_bytes : 0), starts.back()});
        starts.pop_back();
      }
      if (open_.size() > first) last_alive = cut;
      if (open_.size() > kMostOpen) throw Budget::Exhausted();
      bounds_.push_back(open_.size());
    }
  }

  // Adds to the open stages from `first` on, of which none covers another.
  void keep(size_t first, const OpenStage& stage) {
    budget_.spend(2 + open_.size() - first);
    size_t kept = first;
    for (size_t i = first; i < open_.size(); ++i) {
      // If one covers the new stage, then that covered none before it, so nothing has moved.
      if (covers(open_[i].load, stage.load)) return;
      if (!covers(stage.load, open_[i].load)) open_[kept++] = open_[i];
    }
    open_.erase(open_.begin() + static_cast<ptrdiff_t>(kept), open_.end());
    open_.push_back(stage);
  }

  void close(const State& state, uint32_t cut, uint32_t most_replicas, std::span<const OpenStage> open) {
    const Lattice::Cut& at = lattice_.cuts[cut];
    if (state.stages_left != 0 && ((state.stages_left == 1) != (cut == 0) || at.size + 1 < state.stages_left)) return;
    if (at.crossing_bytes > targets_.crossing_bytes || model_.cut_ms(at.crossing_bytes, true) > targets_.ms) return;
    double least_ms = kUnlimited;
    for (const OpenStage& stage : open) least_ms = std::min(least_ms, stage.load.ms);
    const uint32_t least_replicas = least_ms > targets_.ms ? static_cast<uint32_t>(least_ms / targets_.ms) : 1;

    // Idle workers help only where they keep a stage or a cut within one machine, so skipping to the next is enough.
    const uint32_t rest_of_machine = state.stays ? 0 : state.free_workers % model_.workers_per_machine;
    for (uint32_t end = state.free_workers;; end -= rest_of_machine) {
      for (uint32_t replicas = least_replicas; replicas <= std::min(most_replicas, end); ++replicas) {
        if (!has_workers_for(state, cut, end - replicas)) break;
        place(state, cut, {end - replicas, replicas}, open);
      }
      if (rest_of_machine == 0 || end < state.free_workers) break;
    }
  }

  // Whether what comes before the cut could run on `free` workers, if it divided perfectly.
  bool has_workers_for(const State& state, uint32_t cut, uint32_t free) const {
    const uint32_t spare = least_first_worker();
    if (free < spare + (cut != 0) || free + 1 < spare + state.stages_left) return false;
    return lattice_.cuts[cut].ms <= (free - spare) * targets_.ms * (1 + 1e-11);
  }

  void place(const State& state, uint32_t cut, Placement placement, std::span<const OpenStage> open) {
    budget_.spend(4 + 2 * open.size());
    const auto [first, replicas] = placement;
    const double bytes = lattice_.cuts[cut].crossing_bytes;
    const bool local = model_.is_local(first, placement.end());
    const bool stays = cut != 0 && model_.cut_ms(bytes, false) > targets_.ms;
    if ((state.stays && !local) || (stays && !model_.is_local(first - 1, placement.end()))) return;
    const uint32_t in_flight = model_.in_flight(replicas, state.later_workers);
    const auto stage = std::find_if(open.begin(), open.end(), [&](const OpenStage& candidate) {
      return model_.stage_ms(candidate.load, replicas, local) <= targets_.ms &&
             model_.memory_bytes(candidate.load, bytes, in_flight) <= resources_.memory_bytes;
    });
    if (stage == open.end()) return;
    const Arrival arrival{cut, stage->rest, placement};
    if (cut == 0) {
      best_ = arrival;
      return;
    }
    const bool counts_workers = limits_memory_ && model_.training && model_.schedule != Schedule::kFillAndDrain;
    arrive({first, std::max(state.stages_left, 1U) - 1, counts_workers ? state.later_workers + replicas : 0, stays},
           arrival);
  }

  // These bound the memory: 80 MB and 64 MB.
  static constexpr size_t kMostArrivals = size_t{1} << 22;
  static constexpr size_t kMostOpen = size_t{1} << 21;

  const Workload& work_;
  const CostModel& model_;
  const Lattice& lattice_;
  const Resources& resources_;
  const Targets& targets_;
  Budget& budget_;
  bool limits_memory_;
  std::vector<Load> loads_;
  std::vector<std::vector<Layer>> layers_;  // By free workers.
  std::vector<Arrival> arrivals_;
  std::optional<Arrival> best_;  // At the empty cut.
  std::vector<OpenStage> open_;
  std::vector<size_t> bounds_;  // Of each cut's part of `open_`, counting down from the sweep's first cut.
};

}  // namespace

std::optional<Assignment> find_assignment(const Workload& work, const Lattice& lattice, const Resources& resources,
                                          const Targets& targets, Budget& budget) {
  budget.spend(work.size() + resources.workers);
  return Search(work, lattice, resources, targets, budget).run();
}

}  // namespace weft::partition
