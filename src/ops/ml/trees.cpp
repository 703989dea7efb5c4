#include "ops/ml/trees.h"

#include <algorithm>
#include <cmath>

#include "ops/invoke.h"
#include "ops/ml/common.h"
#include "ops/ml/key_index.h"

namespace weft {
namespace {

using kernels::TreeNode;

// In the order of TreeEnsemble's numbers for them.
constexpr struct {
  const char* name;
  uint8_t passes;
} kModes[] = {
    {"BRANCH_LEQ", TreeNode::kLess | TreeNode::kEqual},
    {"BRANCH_LT", TreeNode::kLess},
    {"BRANCH_GTE", TreeNode::kGreater | TreeNode::kEqual},
    {"BRANCH_GT", TreeNode::kGreater},
    {"BRANCH_EQ", TreeNode::kEqual},
    {"BRANCH_NEQ", TreeNode::kLess | TreeNode::kGreater | TreeNode::kMissing},
    {"BRANCH_MEMBER", TreeNode::kEqual},
};
constexpr int kNotEqual = 5, kMember = 6;

std::span<const int64_t> ints(const OpContext& ctx, const char* name, size_t count) {
  require_length(name, ctx.attr_ints(name).size(), count);
  return ctx.attr_ints(name);
}

// As float64. Any length will do for a count of kUnknownDim.
Tensor reals(const OpContext& ctx, std::initializer_list<const char*> names, Dim count) {
  const ListAttribute list(ctx, names);
  require_length(*names.begin(), list.count(), count);
  return convert_fast(list.tensor(), DType::kFloat64);
}

std::span<const int64_t> missing_flags(const OpContext& ctx, size_t count) {
  const char* name = "nodes_missing_value_tracks_true";
  return ints(ctx, name, ctx.attr_ints(name).empty() ? 0 : count);
}

uint32_t checked_index(int64_t index, size_t count, const char* what) {
  if (index < 0 || index >= static_cast<int64_t>(count)) reject("{} {} is out of range", what, index);
  return static_cast<uint32_t>(index);
}

// One key for each pair of a tree id and a node id.
Tensor node_keys(std::span<const int64_t> trees, std::span<const int64_t> nodes) {
  Tensor keys(DType::kInt64, {static_cast<Dim>(trees.size())});
  for (size_t i = 0; i < trees.size(); ++i) {
    // Leaves may name any child, so an id out of range is only one that is never found.
    const bool fits = trees[i] >= 0 && trees[i] <= INT32_MAX && nodes[i] >= 0 && nodes[i] <= UINT32_MAX;
    keys.data<int64_t>()[i] = fits ? trees[i] << 32 | nodes[i] : -1;
  }
  return keys;
}

}  // namespace

Trees::Trees(const OpContext& ctx, Dim target_count) : targets(to_size(target_count)) {
  std::string_view(ctx.op().name).ends_with("Ensemble") ? read_indexed(ctx) : read_labelled(ctx);
  finish();
}

kernels::Forest Trees::forest(kernels::Aggregate aggregate, bool narrow) const {
  return {nodes_.data(), starts_.data(), entries_.data(), roots_, targets, aggregate, narrow};
}

void Trees::set_branch(size_t node, int mode, double threshold, int64_t feature, bool passes_missing) {
  TreeNode& branch = nodes_[node];
  branch.feature = checked_index(feature, INT32_MAX, "feature");
  features = std::max<size_t>(features, branch.feature + 1);
  branch.is_set = mode == kMember;
  branch.passes = kModes[mode].passes;
  if (!std::isnan(threshold)) {
    branch.threshold = threshold;
  } else if (!branch.is_set) {
    // Every comparison with NaN has one result, which must not pass for a missing feature.
    branch.passes = mode == kNotEqual ? 0xf : 0;
  }
  if (passes_missing) branch.passes |= TreeNode::kMissing;
  if (branch.next[0] == node || branch.next[1] == node) reject("the trees have a cycle");
}

void Trees::add_entry(size_t node, double value, int64_t target) {
  entries_.push_back({value, checked_index(target, targets, "target")});
  owners_.push_back(static_cast<uint32_t>(node));
  has_negative_weight |= value < 0;
  lowest_target = std::min(lowest_target, entries_.back().target);
  highest_target = std::max(highest_target, entries_.back().target);
}

// Branches and leaves are in lists of their own. The leaves go after the branches.
void Trees::read_indexed(const OpContext& ctx) {
  const auto feature_ids = ctx.attr_ints("nodes_featureids"), leaf_targets = ctx.attr_ints("leaf_targetids");
  const size_t branches = feature_ids.size(), leaves = leaf_targets.size();
  const Tensor modes = reals(ctx, {"nodes_modes"}, branches), splits = reals(ctx, {"nodes_splits"}, branches);
  const Tensor weights = reals(ctx, {"leaf_weights"}, leaves), members = reals(ctx, {"membership_values"}, kUnknownDim);
  const std::span<const int64_t> children[] = {ints(ctx, "nodes_falsenodeids", branches),
                                               ints(ctx, "nodes_truenodeids", branches)};
  const std::span<const int64_t> is_leaf[] = {ints(ctx, "nodes_falseleafs", branches),
                                              ints(ctx, "nodes_trueleafs", branches)};
  const auto missing = missing_flags(ctx, branches);

  nodes_.resize(branches + leaves);
  for (size_t i = 0, member = 0; i < branches; ++i) {
    for (size_t side = 0; side < 2; ++side) {
      const int64_t child = children[side][i];
      nodes_[i].next[side] = is_leaf[side][i] != 0
                                 ? checked_index(child, leaves, "leaf") + static_cast<uint32_t>(branches)
                                 : checked_index(child, branches, "node");
    }
    const auto mode = static_cast<int>(checked_index(modes.int_at(i), std::size(kModes), "mode"));
    set_branch(i, mode, splits.data<double>()[i], feature_ids[i], !missing.empty() && missing[i] != 0);
    if (mode != kMember) continue;
    if (member >= members.count()) reject("membership_values has no set for node {}", i);
    for (; member < members.count() && !std::isnan(members.data<double>()[member]); ++member) {
      add_entry(i, members.data<double>()[member], 0);
    }
    ++member;
  }
  for (size_t i = 0; i < leaves; ++i) {
    nodes_[branches + i].next[0] = nodes_[branches + i].next[1] = static_cast<uint32_t>(branches + i);
    add_entry(branches + i, weights.data<double>()[i], leaf_targets[i]);
  }
  for (const int64_t root : ctx.attr_ints("tree_roots")) roots_.push_back(checked_index(root, branches, "root"));
}

// Nodes and weights refer to nodes by a tree id and a node id.
void Trees::read_labelled(const OpContext& ctx) {
  const auto trees = ctx.attr_ints("nodes_treeids");
  const size_t count = trees.size();
  const auto modes = ctx.attr_strings("nodes_modes");
  require_length("nodes_modes", modes.size(), count);
  const auto feature_ids = ints(ctx, "nodes_featureids", count), missing = missing_flags(ctx, count);
  const Tensor thresholds = reals(ctx, {"nodes_values", "nodes_values_as_tensor"}, count);
  const Tensor keys = node_keys(trees, ints(ctx, "nodes_nodeids", count));
  const KeyIndex index(keys);
  const Tensor selves = index.find(keys);
  const Tensor children[] = {index.find(node_keys(trees, ints(ctx, "nodes_falsenodeids", count))),
                             index.find(node_keys(trees, ints(ctx, "nodes_truenodeids", count)))};

  nodes_.resize(count);
  std::vector<uint32_t> is_child(count);
  for (size_t i = 0; i < count; ++i) {
    if (keys.data<int64_t>()[i] < 0 || selves.data<int64_t>()[i] != static_cast<int64_t>(i)) {
      reject("node {} has an id that is out of range or used twice", i);
    }
    nodes_[i].next[0] = nodes_[i].next[1] = static_cast<uint32_t>(i);
    if (modes[i] == "LEAF") continue;
    int mode = 0;
    while (mode < kMember && modes[i] != kModes[mode].name) ++mode;
    if (mode == kMember) reject("node {} has the unknown mode \"{}\"", i, modes[i]);
    for (size_t side = 0; side < 2; ++side) {
      const auto child = static_cast<uint32_t>(children[side].data<int64_t>()[i]);
      if (child == count) reject("node {} has a child that is not in tree {}", i, trees[i]);
      nodes_[i].next[side] = child;
      is_child[child] = 1;
    }
    set_branch(i, mode, thresholds.data<double>()[i], feature_ids[i], !missing.empty() && missing[i] != 0);
  }
  // A tree's root is the first of its nodes that is no child. Pruning can leave others, which are never reached.
  const Tensor tree_ids = Tensor::from_ints(trees), tree_of = KeyIndex(tree_ids).find(tree_ids);
  std::vector<uint32_t> has_root(count);
  for (size_t i = 0; i < count; ++i) {
    if (is_child[i] == 0 && has_root[static_cast<size_t>(tree_of.data<int64_t>()[i])]++ == 0) {
      roots_.push_back(static_cast<uint32_t>(i));
    }
  }

  const bool is_classifier = ctx.has_attr("class_ids");
  const auto target_ids = ctx.attr_ints(is_classifier ? "class_ids" : "target_ids");
  const size_t weight_count = target_ids.size();
  const Tensor weights = reals(
      ctx, {"target_weights", "target_weights_as_tensor", "class_weights", "class_weights_as_tensor"}, weight_count);
  const Tensor owners =
      index.find(node_keys(ints(ctx, is_classifier ? "class_treeids" : "target_treeids", weight_count),
                           ints(ctx, is_classifier ? "class_nodeids" : "target_nodeids", weight_count)));
  std::vector<uint32_t> weights_seen(count);
  for (size_t i = 0; i < weight_count; ++i) {
    const auto owner = static_cast<size_t>(owners.data<int64_t>()[i]);
    if (owner == count) reject("weight {} belongs to no node", i);
    // With one target, onnxruntime reads only a leaf's first weight. skl2onnx relies on that: its `decision_leaf` gives
    // a leaf its index once for each class.
    if (targets == 1 && weights_seen[owner]++ > 0) continue;
    // Old converters give weights to branches too.
    if (nodes_[owner].next[0] == owner) add_entry(owner, weights.data<double>()[i], target_ids[i]);
  }
}

void Trees::finish() {
  // Sorts the entries by node, by counting.
  starts_.resize(nodes_.size() + 1);
  for (const uint32_t owner : owners_) ++starts_[owner];
  for (size_t i = 1; i < starts_.size(); ++i) starts_[i] += starts_[i - 1];
  std::vector<kernels::TreeEntry> sorted(entries_.size());
  for (size_t i = entries_.size(); i-- > 0;) sorted[--starts_[owners_[i]]] = entries_[i];
  entries_.swap(sorted);
  std::vector<uint32_t>().swap(owners_);

  // Nodes are peeled off once all their parents are, which never happens on a cycle.
  std::vector<uint32_t> parents(nodes_.size()), peeled;
  for (uint32_t i = 0; i < nodes_.size(); ++i) {
    for (const uint32_t child : nodes_[i].next) parents[child] += child != i ? 1 : 0;
  }
  for (uint32_t i = 0; i < nodes_.size(); ++i) {
    if (parents[i] == 0) peeled.push_back(i);
  }
  for (size_t i = 0; i < peeled.size(); ++i) {
    for (const uint32_t child : nodes_[peeled[i]].next) {
      if (child != peeled[i] && --parents[child] == 0) peeled.push_back(child);
    }
  }
  if (peeled.size() != nodes_.size()) reject("the trees have a cycle");
}

}  // namespace weft
