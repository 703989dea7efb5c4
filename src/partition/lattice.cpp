#include "partition/lattice.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "core/random.h"

namespace weft::partition {
namespace {

// Lists cuts by size. Only those of two sizes are held as sets of bits at any time.
class Enumerator {
 public:
  Enumerator(const Workload& work, const NodeList& order, uint32_t window, size_t max_cuts)
      : work_(work),
        order_(order),
        place_(order.size()),
        words_(order.size() / 64 + 1),
        window_(window),
        max_cuts_(max_cuts) {
    for (uint32_t place = 0; place < order.size(); ++place) place_[order[place]] = place;
  }

  std::optional<Lattice> run() {
    lattice_.cuts.push_back({});
    next_.bits.resize(words_);
    add_ready(0, window_end(0));
    next_.entries.push_back({.ready_end = next_.ready.size()});
    for (uint32_t cut = 0; !next_.entries.empty();) {
      std::swap(level_, next_);
      next_.entries.clear();
      next_.bits.clear();
      next_.ready.clear();
      table_.assign(std::bit_ceil(2 * level_.ready.size() + 1), 0);
      first_of_next_ = static_cast<uint32_t>(lattice_.cuts.size());
      for (size_t i = 0; i < level_.entries.size(); ++i, ++cut) {
        const Entry& entry = level_.entries[i];
        // Each subset of the ready nodes makes a cut.
        const size_t choices = entry.ready_end - entry.ready_begin;
        if (choices >= static_cast<size_t>(std::bit_width(max_cuts_))) return std::nullopt;
        lattice_.cuts[cut].first_step = static_cast<uint32_t>(lattice_.steps.size());
        for (size_t at = entry.ready_begin; at < entry.ready_end; ++at)
          lattice_.steps.push_back({level_.ready[at], extend(cut, i, level_.ready[at])});
        if (lattice_.cuts.size() > max_cuts_ || next_.bits.size() > kMostWords) return std::nullopt;
      }
    }
    return std::move(lattice_);
  }

 private:
  struct Entry {
    uint64_t hash;
    uint32_t first_missing;  // A place in the order.
    size_t ready_begin;
    size_t ready_end;
  };
  struct Level {
    std::vector<Entry> entries;
    std::vector<uint64_t> bits;
    NodeList ready;  // The nodes that each cut could take next.
  };

  // Of the set that is being made.
  bool has(uint32_t node) const { return (next_.bits[next_.bits.size() - words_ + node / 64] >> (node % 64)) & 1; }

  // The last is the likeliest to be missing.
  bool has_all(const NodeList& nodes) const {
    return std::all_of(nodes.rbegin(), nodes.rend(), [&](uint32_t node) { return has(node); });
  }

  uint32_t window_end(uint32_t first_missing) const { return std::min(work_.size(), first_missing + window_); }

  void add_ready(uint32_t from_place, uint32_t end_place) {
    for (uint32_t place = from_place; place < end_place; ++place) {
      if (has_all(work_.links.producers[order_[place]])) next_.ready.push_back(order_[place]);
    }
  }

  // Finds or makes the cut that adds `node` to `cut`, which is the level's entry `i`.
  uint32_t extend(uint32_t cut, size_t i, uint32_t node) {
    const size_t start = next_.bits.size();
    const uint64_t* source = &level_.bits[i * words_];
    next_.bits.insert(next_.bits.end(), source, source + words_);
    next_.bits[start + node / 64] |= uint64_t{1} << (node % 64);
    const uint64_t hash = level_.entries[i].hash ^ Random(node).next();
    size_t slot = hash & (table_.size() - 1);
    for (; table_[slot] != 0; slot = (slot + 1) & (table_.size() - 1)) {
      const size_t other = table_[slot] - first_of_next_;
      if (next_.entries[other].hash != hash) continue;
      if (std::memcmp(&next_.bits[other * words_], &next_.bits[start], words_ * sizeof(uint64_t)) != 0) continue;
      next_.bits.resize(start);
      return table_[slot];
    }
    table_[slot] = static_cast<uint32_t>(lattice_.cuts.size());
    add_cut(cut, node);
    add_entry(level_.entries[i], node, hash);
    return table_[slot];
  }

  void add_cut(uint32_t parent, uint32_t node) {
    const Lattice::Cut before = lattice_.cuts[parent];
    double bytes = before.crossing_bytes;
    for (const uint32_t producer : work_.links.producers[node]) {
      if (has_all(work_.links.consumers[producer])) bytes -= work_.nodes[producer].activation_bytes;
    }
    if (!work_.links.consumers[node].empty()) bytes += work_.nodes[node].activation_bytes;
    lattice_.cuts.push_back(
        {before.ms + work_.nodes[node].load.ms, std::max(bytes, 0.0), before.size + 1, parent, node});
  }

  void add_entry(const Entry& parent, uint32_t node, uint64_t hash) {
    const size_t begin = next_.ready.size();
    const uint32_t seen = window_end(parent.first_missing);
    for (size_t at = parent.ready_begin; at < parent.ready_end; ++at) {
      if (level_.ready[at] != node) next_.ready.push_back(level_.ready[at]);
    }
    for (const uint32_t consumer : work_.links.consumers[node]) {
      if (place_[consumer] < seen && has_all(work_.links.producers[consumer])) next_.ready.push_back(consumer);
    }
    uint32_t first_missing = parent.first_missing;
    while (first_missing < work_.size() && has(order_[first_missing])) ++first_missing;
    add_ready(seen, window_end(first_missing));
    next_.entries.push_back({hash, first_missing, begin, next_.ready.size()});
  }

  static constexpr size_t kMostWords = size_t{1} << 22;

  const Workload& work_;
  const NodeList& order_;
  NodeList place_;
  size_t words_;
  uint32_t window_;
  size_t max_cuts_;
  Lattice lattice_;
  Level level_;
  Level next_;
  std::vector<uint32_t> table_;  // The next level's cuts by hash. Zero is free.
  uint32_t first_of_next_ = 0;
};

}  // namespace

std::optional<Lattice> all_cuts(const Workload& work, size_t max_cuts) {
  NodeList order(work.size());
  std::iota(order.begin(), order.end(), 0);
  return Enumerator(work, order, work.size(), max_cuts).run();
}

Lattice cuts_near(const Workload& work, const NodeList& order, uint32_t window) {
  return Enumerator(work, order, window, SIZE_MAX).run().value();
}

std::vector<NodeList> antichains(const Workload& work, const Lattice& lattice) {
  std::vector<NodeList> result(lattice.cuts.size());
  for (size_t i = 1; i < result.size(); ++i) {
    const Lattice::Cut& cut = lattice.cuts[i];
    const NodeList& producers = work.links.producers[cut.added];
    const NodeList& before = result[cut.parent];
    NodeList& members = result[i];
    std::set_difference(before.begin(), before.end(), producers.begin(), producers.end(), std::back_inserter(members));
    members.insert(std::upper_bound(members.begin(), members.end(), cut.added), cut.added);
  }
  return result;
}

}  // namespace weft::partition
