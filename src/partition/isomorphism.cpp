// Colours each node by a hash of its surroundings, and guesses a match only among nodes that colours cannot tell apart.
#include "partition/isomorphism.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "core/error.h"
#include "core/random.h"
#include "partition/analysis.h"

namespace weft::partition {
namespace {

using Colours = std::vector<uint64_t>;

uint64_t mix(uint64_t a, uint64_t b) { return Random(Random(a).next() ^ b).next(); }

std::array<double, 4> figures(const CostNode& node) {
  return {node.forward_ms, node.backward_ms, node.activation_bytes(), node.parameter_bytes};
}

struct Side {
  explicit Side(const CostGraph& graph) : graph(graph), links(graph), order(topological_order(graph, links)) {}

  Colours first_colours(Likeness likeness) const {
    Colours colours;
    for (const CostNode& node : graph.nodes) {
      uint64_t colour = likeness == Likeness::kStructure ? 0 : std::hash<std::string>()(node.description);
      for (const double figure : figures(node))
        colour = mix(colour, likeness == Likeness::kCosts ? std::bit_cast<uint64_t>(figure) : 0);
      colours.push_back(colour);
    }
    return colours;
  }

  // One sweep down and one up, so that news travels the length of a chain in one call.
  void spread(Colours& colours) const {
    const auto absorb = [&](uint32_t node, const NodeList& neighbours) {
      uint64_t sum = 0;
      for (const uint32_t other : neighbours) sum += colours[other];
      colours[node] = mix(colours[node], sum);
    };
    for (const uint32_t node : order) absorb(node, links.producers[node]);
    for (auto node = order.rbegin(); node != order.rend(); ++node) absorb(*node, links.consumers[*node]);
  }

  const CostGraph& graph;
  Adjacency links;
  NodeList order;
};

NodeList by_colour(const Colours& colours) {
  NodeList nodes(colours.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  std::sort(nodes.begin(), nodes.end(),
            [&](uint32_t a, uint32_t b) { return colours[a] != colours[b] ? colours[a] < colours[b] : a < b; });
  return nodes;
}

class Matcher {
 public:
  Matcher(const CostGraph& a, const CostGraph& b, Likeness likeness) : a_(a), b_(b), likeness_(likeness) {}

  bool run() {
    if (a_.links.size() != b_.links.size()) return false;
    if (examine(a_.first_colours(likeness_), b_.first_colours(likeness_))) return true;
    while (!guesses_.empty()) {
      Guess& guess = guesses_.back();
      if (guess.candidates.empty()) {
        guesses_.pop_back();
        continue;
      }
      Colours a = guess.a;
      Colours b = guess.b;
      ++a[guess.node];
      ++b[guess.candidates.back()];
      guess.candidates.pop_back();
      if (examine(std::move(a), std::move(b))) return true;
    }
    return false;
  }

 private:
  // A node of the first graph, and those of the second that it has yet to be tried against.
  struct Guess {
    Colours a;
    Colours b;
    uint32_t node;
    NodeList candidates;
  };

  // Refines the colours until they split no further. If that leaves the answer open, adds a guess.
  bool examine(Colours a, Colours b) {
    NodeList ours;
    NodeList theirs;
    for (size_t classes = 0, before = 1; classes != before;) {
      steps_ += a.size() + a_.graph.edges.size() + b_.graph.edges.size();
      if (steps_ > kMostSteps) fail(ErrorCode::kLimit, "the graphs are too large and too symmetric to compare");
      a_.spread(a);
      b_.spread(b);
      ours = by_colour(a);
      theirs = by_colour(b);
      before = std::exchange(classes, 0);
      for (size_t i = 0; i < ours.size(); ++i) {
        if (a[ours[i]] != b[theirs[i]]) return false;
        classes += i == 0 || a[ours[i]] != a[ours[i - 1]];
      }
    }
    if (matches(ours, theirs)) return true;
    const auto twin =
        std::adjacent_find(ours.begin(), ours.end(), [&](uint32_t x, uint32_t y) { return a[x] == a[y]; });
    if (twin == ours.end()) return false;
    std::erase_if(theirs, [&](uint32_t node) { return b[node] != a[*twin]; });
    guesses_.push_back({std::move(a), std::move(b), *twin, std::move(theirs)});
    return false;
  }

  // Hashes only suggest a pairing. This decides.
  bool matches(const NodeList& ours, const NodeList& theirs) const {
    NodeList image(ours.size());
    for (size_t i = 0; i < ours.size(); ++i) image[ours[i]] = theirs[i];
    for (const uint32_t node : ours) {
      const CostNode& x = a_.graph.nodes[node];
      const CostNode& y = b_.graph.nodes[image[node]];
      if (likeness_ != Likeness::kStructure && x.description != y.description) return false;
      if (likeness_ == Likeness::kCosts && figures(x) != figures(y)) return false;
      NodeList consumers = a_.links.consumers[node];
      for (uint32_t& consumer : consumers) consumer = image[consumer];
      std::sort(consumers.begin(), consumers.end());
      if (consumers != b_.links.consumers[image[node]]) return false;
    }
    return true;
  }

  static constexpr size_t kMostSteps = 30'000'000;

  Side a_;
  Side b_;
  Likeness likeness_;
  std::vector<Guess> guesses_;
  size_t steps_ = 0;
};

}  // namespace

bool is_isomorphic(const CostGraph& a, const CostGraph& b, Likeness likeness) { return Matcher(a, b, likeness).run(); }

}  // namespace weft::partition
