#include "train/block_chooser.h"

#include <algorithm>
#include <cmath>

#include "passes/rewrite/rewrite.h"
#include "train/activity.h"
#include "train/loss_in_parts.h"

namespace weft::train {
namespace {

// The search is quadratic in these.
constexpr size_t kMostCuts = 400;
// Stands for a size that is not known. Only the proportions between values matter.
constexpr double kAssumedSize = 64;

double bytes_of(const ValueType& type) {
  double bytes = type.dtype == DType::kUnknown ? 4 : static_cast<double>(width_of(type.dtype));
  for (const Dim dim : type.shape) bytes *= is_known(dim) ? static_cast<double>(dim) : kAssumedSize;
  return bytes;
}

struct Lifetime {
  NodeId made = kNoId;
  NodeId last_read = kNoId;  // In the forward pass.
  bool is_saved = false;
};

std::vector<Lifetime> find_lifetimes(const Graph& graph, NodeId first_backward) {
  std::vector<Lifetime> lifetimes(graph.value_limit());
  for (const NodeId id : graph.node_ids()) {
    const Node& node = graph.node(id);
    for (size_t i = 0; i < operand_count(node); ++i) {
      ValueId value = node.use(i);
      if (value == kNoId) continue;
      if (id < first_backward) {
        lifetimes[value].last_read = id;
        continue;
      }
      // Views of one tensor count once.
      while (graph.producer(value) != nullptr && has_trait(*graph.producer(value), kView)) {
        value = graph.producer(value)->input(0);
      }
      lifetimes[value].is_saved = true;
    }
    for (const ValueId output : node.outputs) {
      if (output != kNoId && id < first_backward) lifetimes[output].made = id;
    }
  }
  return lifetimes;
}

// Of each stretch of nodes, the one before which the fewest bytes are live.
std::vector<NodeId> find_cuts(const Graph& graph, NodeId first, NodeId end, std::span<const Lifetime> lifetimes) {
  const auto count = static_cast<size_t>(end - first);
  std::vector<double> live(count + 1);
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    const Lifetime& life = lifetimes[id];
    if (life.made == kNoId || life.last_read == kNoId) continue;
    live[life.made - first + 1] += bytes_of(type_of(graph, id));
    live[life.last_read - first + 1] -= bytes_of(type_of(graph, id));
  }
  const size_t stretch = count / kMostCuts + 1;
  std::vector<NodeId> cuts = {first};
  for (size_t i = 1; i < count; ++i) {
    live[i] += live[i - 1];
    if ((i - 1) % stretch == 0) cuts.push_back(first + static_cast<NodeId>(i));
    if (live[i] < live[cuts.back() - first]) cuts.back() = first + static_cast<NodeId>(i);
  }
  cuts.push_back(end);
  return cuts;
}

}  // namespace

BlockChooser::BlockChooser(const Graph& graph, NodeId first_backward, std::span<const ValueId> parameters,
                           std::vector<int32_t> marks)
    : marks_(std::move(marks)) {
  for (int32_t& mark : marks_) mark = mark >= kFirstForcedBlock ? mark : std::min(mark, 0);
  NodeId first = first_backward;
  while (graph.has_node(first - 1)) --first;
  const std::vector<Lifetime> lifetimes = find_lifetimes(graph, first_backward);
  cuts_ = find_cuts(graph, first, first_backward, lifetimes);
  const size_t count = cuts_.size();
  saved_.resize(count);
  fixed_ = gradients_ = saved_;
  crossing_.resize(count * count);

  const auto next_cut = [&](NodeId id) {
    return static_cast<size_t>(std::upper_bound(cuts_.begin(), cuts_.end(), id) - cuts_.begin());
  };
  for (const ValueId id : parameters) gradients_[next_cut(lifetimes[id].last_read)] += bytes_of(type_of(graph, id));
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    const Lifetime& life = lifetimes[id];
    if (life.made == kNoId || marks_[life.made] >= kFirstForcedBlock) continue;
    const double bytes = bytes_of(type_of(graph, id));
    const size_t next = next_cut(life.made);
    const bool is_fixed = marks_[life.made] < 0;
    if (life.is_saved) (is_fixed ? fixed_ : saved_)[next] += bytes;
    for (size_t to = next; !is_fixed && cuts_[to] <= life.last_read; ++to) crossing_[to * count + next - 1] += bytes;
  }
  for (size_t i = 1; i < count; ++i) {
    for (std::vector<double>* sums : {&saved_, &fixed_, &gradients_}) (*sums)[i] += (*sums)[i - 1];
  }
}

// Without what earlier blocks keep. A block's activations go as its gradients come.
double BlockChooser::peak(size_t from, size_t to) const {
  return gradients_.back() - gradients_[to] + std::max(saved_[to] - saved_[from], gradients_[to] - gradients_[from]);
}

std::vector<int32_t> BlockChooser::marks(double limit) const {
  // For each cut, the fewest bytes that blocks up to there can keep, and where the last of those blocks starts.
  const size_t count = cuts_.size(), end = count - 1;
  std::vector<double> kept(count, INFINITY);
  std::vector<int32_t> start(count);
  kept[0] = 0;
  // The last block is not recomputed, since its backward pass follows at once. So the sooner it starts the better.
  size_t to = 0;
  while (kept[to] + peak(to, end) + fixed_[end] > limit) {
    if (++to == end) return {};
    double outputs = 0;
    for (size_t from = to; from-- > 0;) {
      outputs += crossing_[to * count + from];
      if (kept[from] + peak(from, to) + fixed_[to] > limit || kept[from] + outputs >= kept[to]) continue;
      kept[to] = kept[from] + outputs;
      start[to] = static_cast<int32_t>(from);
    }
  }
  std::vector<int32_t> result = marks_;
  for (; to > 0; to = static_cast<size_t>(start[to])) {
    for (NodeId id = cuts_[start[to]]; id < cuts_[to]; ++id) {
      if (result[id] == 0) result[id] = static_cast<int32_t>(to);
    }
  }
  return result;
}

double BlockChooser::least() const {
  double low = 0, high = most();
  while (high - low > high / 256 + 1) {
    const double middle = (low + high) / 2;
    (marks(middle).empty() ? low : high) = middle;
  }
  return high;
}

}  // namespace weft::train
