// Gradients through Loop and Scan.
#include <algorithm>

#include "ops/control/loop_layout.h"
#include "ops/expr/builder_scope.h"
#include "passes/rewrite/rewrite.h"
#include "train/activity.h"
#include "train/gradient_rule.h"
#include "train/replay.h"
#include "train/subgraph_paths.h"

namespace weft::train {
namespace {

// The gradient of a Loop or a Scan: a Scan that replays the iterations from last to first. Its states are the gradients
// of the loop's states and captures. The loop records what went into each iteration.
class LoopGradient {
 public:
  explicit LoopGradient(Backward& g)
      : g_(g),
        scope_(BuilderScope::current()),
        node_(g.node()),
        body_(subgraph_of(node_, "body")),
        layout_(node_),
        paths_(g, body_, layout_.first_output) {}

  void build() {
    follow_states();
    for (size_t i = 0; i < paths_.sources.size(); ++i) g_.set_zero(i);
    if (std::all_of(paths_.sinks.begin(), paths_.sinks.end(), [](ValueId id) { return id == kNoId; })) return;

    std::vector<int64_t> output_axes, output_directions;
    std::vector<size_t> stacked;
    for (size_t i = 0; i < paths_.sources.size(); ++i) {
      const size_t index = i - layout_.first_input - layout_.states;
      const bool is_scanned = i >= layout_.first_input + layout_.states && i < node_.inputs.size();
      if (is_scanned) read(g_.input(i), "scan_input_axes", "scan_input_directions", index, paths_.operands[i]);
      if (paths_.sources[i] == kNoId) continue;
      if (is_scanned) {
        stacked.push_back(i);
        output_axes.push_back(axes_.back());
        output_directions.push_back(directions_.back());
        continue;
      }
      if (type_of(body_, paths_.sources[i]).kind != ValueKind::kTensor)
        g_.refuse("a loop over values that are not tensors");
      answered_.push_back(i);
      states_.push_back(is_state(i) ? g_.dy(i - layout_.first_input) : zeros_like(scope_.var(node_.use(i))));
    }
    answered_.insert(answered_.end(), stacked.begin(), stacked.end());
    for (size_t i = layout_.states; i < paths_.sinks.size(); ++i) {
      if (paths_.sinks[i] != kNoId)
        read(g_.dy(i), "scan_output_axes", "scan_output_directions", i - layout_.states, kNoId);
    }
    record();

    Attributes settings;
    settings.set_ints("scan_input_axes", axes_).set_ints("scan_input_directions", directions_);
    settings.set_ints("scan_output_axes", output_axes).set_ints("scan_output_directions", output_directions);
    const Vars results =
        scan_with(states_, sequences_, settings, [&](std::span<const Var> given) { return step(given); });
    for (size_t k = 0; k < answered_.size(); ++k) {
      // With no iterations a stack has lost its other sizes.
      g_.set(answered_[k], k < states_.size() ? results[k] : reshape_like(results[k], g_.input(answered_[k])));
    }
  }

 private:
  bool is_state(size_t operand) const { return operand - layout_.first_input < layout_.states; }
  ValueId state_output(size_t state) const { return body_.outputs()[layout_.first_output + state].value; }

  // A state varies if it ever comes to, and has a gradient if a later iteration gives it one. No other state is
  // followed, since a zero that met an infinite derivative would become NaN.
  void follow_states() {
    for (bool grew = true; grew;) {
      grew = false;
      const Activity activity(body_, paths_.sources, paths_.sinks);
      for (size_t s = 0; s < layout_.states; ++s) {
        ValueId& source = paths_.sources[layout_.first_input + s];
        if (source == kNoId && activity.varies(state_output(s))) {
          source = paths_.operands[layout_.first_input + s];
          grew = true;
        }
        if (paths_.sinks[s] == kNoId && activity.is_active(source)) {
          paths_.sinks[s] = state_output(s);
          grew = true;
        }
      }
    }
    // A state with a gradient stays at both ends: if the loop never runs, that passes straight through.
    const Paths all = paths_;
    paths_.trim(body_);
    for (size_t s = 0; s < layout_.states; ++s) {
      const size_t operand = layout_.first_input + s;
      const bool flows = all.sources[operand] != kNoId && all.sinks[s] != kNoId;
      paths_.sources[operand] = flows ? all.sources[operand] : kNoId;
      paths_.sinks[s] = flows ? all.sinks[s] : kNoId;
    }
  }

  // Scans a tensor in the opposite direction to the loop's. Its slices stand for `inner`, or else are seeds.
  void read(Var sequence, const char* axes, const char* directions, size_t index, ValueId inner) {
    sequences_.push_back(sequence);
    axes_.push_back(scan_setting(node_, axes, index));
    directions_.push_back(1 - scan_setting(node_, directions, index));
    sliced_.push_back(inner);
  }

  // Makes the loop stack what a replay needs. What may change its shape goes into a sequence instead.
  void record() {
    Ids needs = replay_needs(body_, paths_.sinks);
    const auto need_first = [&](ValueId id) {
      std::erase(needs, id);
      if (id != kNoId) needs.insert(needs.begin(), id);
    };
    bool is_steady = true;
    for (size_t s = 0; s < layout_.states; ++s) {
      const size_t operand = layout_.first_input + s;
      is_steady &= shapes_equal(type_of(body_, paths_.operands[operand]).shape, g_.input(operand).dims());
      if (paths_.sources[operand] != kNoId) need_first(paths_.sources[operand]);
    }
    // The iteration number counts the steps of the Scan, and indexes the sequences.
    if (node_.op == "Loop") need_first(body_.inputs()[0].value);

    Node forward = node_;
    Graph& body = forward.attributes.find("body")->edit_graph();
    forward.outputs.resize(body.outputs().size() - layout_.first_output, kNoId);
    for (const ValueId id : needs) {
      if (std::find(sliced_.begin(), sliced_.end(), id) != sliced_.end()) continue;
      const ValueType& type = type_of(body_, id);
      if (type.kind != ValueKind::kTensor || type.optional) g_.refuse("a loop over values that are not tensors");
      if (node_.op == "Scan" || is_steady || type.shape.is_static() || id == needs[0] ||
          id == body_.inputs()[1].value) {
        insert_output(body, body.outputs().size(), id);
        read(insert_output(forward, forward.outputs.size()), "", "", 0, id);
      } else {
        lists_.push_back(append_to_sequence(forward, body, id));
        listed_.push_back(id);
      }
    }
    for (const char* name : {"scan_output_axes", "scan_output_directions"}) {
      const std::span<const int64_t> given = node_.attributes.get_ints(name);
      std::vector<int64_t> list(given.begin(), given.end());
      list.resize(forward.outputs.size() - layout_.states);
      if (!given.empty()) forward.attributes.set_ints(name, list);
    }
    g_.replace_node(std::move(forward));
  }

  // Gives a Loop one more state, a sequence to which each iteration adds `id`.
  Var append_to_sequence(Node& loop, Graph& body, ValueId id) {
    const Var empty = op("SequenceEmpty", {}, {{"dtype", type_of(body, id).dtype}});
    const size_t state = layout_.states + lists_.size();
    loop.inputs.resize(layout_.first_input + state, kNoId);
    loop.inputs.push_back(scope_.id(empty));
    std::vector<Port> ports = body.inputs();
    ports.push_back({.value = body.add_value({}, empty.type()), .declared = empty.type()});
    insert_output(body, layout_.first_output + state, emit_typed(body, "SequenceInsert", {ports.back().value, id}));
    body.set_inputs(std::move(ports));
    return insert_output(loop, state);
  }

  Vars step(std::span<const Var> given) const {
    Replay replay(body_);
    bind_captures(replay, scope_, node_, body_);
    Vars seeds(paths_.sinks.size());
    for (size_t k = 0; k < states_.size() && is_state(answered_[k]); ++k) {
      const size_t state = answered_[k] - layout_.first_input;
      assume_type(given[k], type_of(body_, state_output(state)));
      seeds[state] = given[k];
    }
    Var iteration;
    for (size_t k = 0, sink = layout_.states; k < sliced_.size(); ++k) {
      const Var slice = given[states_.size() + k];
      if (sliced_[k] == kNoId) {
        while (paths_.sinks[sink] == kNoId) ++sink;
        assume_type(slice, type_of(body_, paths_.sinks[sink]));
        seeds[sink++] = slice;
        continue;
      }
      assume_type(slice, type_of(body_, sliced_[k]));
      replay.bind(sliced_[k], slice);
      if (!iteration) iteration = slice;
    }
    for (size_t k = 0; k < lists_.size(); ++k) {
      const Var item = op("SequenceAt", lists_[k], reshape(iteration, ints({})));
      assume_type(item, type_of(body_, listed_[k]));
      replay.bind(listed_[k], item);
    }

    const Vars gradients = replay.gradients(paths_.sources, paths_.sinks, seeds);
    const Vars sources = replay.compute(paths_.sources);
    Vars results;
    for (size_t k = 0; k < answered_.size(); ++k) {
      const Var gradient = gradients[answered_[k]];
      if (answered_[k] >= node_.inputs.size()) {
        results.push_back(gradient ? given[k] + gradient : given[k]);
      } else {
        results.push_back(gradient ? gradient : zeros_like(sources[answered_[k]]));
      }
    }
    return results;
  }

  Backward& g_;
  BuilderScope& scope_;
  const Node node_;
  const Graph& body_;
  const LoopLayout layout_;
  Paths paths_;

  // The inputs of the backward Scan, and the operand whose gradient each of its outputs is.
  Vars states_, sequences_;
  std::vector<int64_t> axes_, directions_;
  std::vector<size_t> answered_;
  Ids sliced_;  // For each of `sequences_`.
  Vars lists_;
  Ids listed_;  // For each of `lists_`.
};

constexpr GradientRule kRules[] = {
    {"Loop Scan", [](Backward& g) { LoopGradient(g).build(); }},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
