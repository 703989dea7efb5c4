// Gradients through branches, loops and calls with a rule of their own.
#include <algorithm>

#include "passes/calls.h"
#include "passes/rewrite.h"
#include "train/activity.h"
#include "train/builder_scope.h"
#include "train/gradient_rule.h"
#include "train/loop_types.h"
#include "train/replay.h"

namespace weft::train {
namespace {

using Ids = std::vector<ValueId>;

const Graph& subgraph_of(const Node& node, const char* name) { return node.attributes.find(name)->as_graph(); }

// For each operand of the node, the subgraph's value for it.
Ids inner_operands(const Node& node, const Graph& subgraph) {
  Ids inner;
  for (const Port& port : subgraph.inputs()) inner.push_back(port.value);
  inner.resize(node.inputs.size(), kNoId);
  inner.insert(inner.end(), subgraph.captures().begin(), subgraph.captures().end());
  inner.resize(operand_count(node), kNoId);
  return inner;
}

// The ends of the paths that gradients take through a subgraph: a source for each operand of its node, and a sink for
// each of the subgraph's outputs from `first_output` on. kNoId where there is none.
struct Paths {
  Paths(const Backward& g, const Graph& subgraph, size_t first_output)
      : operands(inner_operands(g.node(), subgraph)), sources(operands) {
    for (size_t i = 0; i < sources.size(); ++i) {
      if (!g.needs(i)) sources[i] = kNoId;
    }
    for (size_t i = first_output; i < subgraph.outputs().size(); ++i) {
      sinks.push_back(g.has_dy(i - first_output) ? subgraph.outputs()[i].value : kNoId);
    }
  }

  // Drops the ends that no path reaches.
  void trim(const Graph& subgraph) {
    const Activity activity(subgraph, sources, sinks);
    for (Ids* ends : {&sources, &sinks}) {
      for (ValueId& id : *ends) {
        if (!activity.is_active(id)) id = kNoId;
      }
    }
  }

  Ids operands, sources, sinks;
};

void insert_output(Graph& subgraph, size_t index, ValueId id) {
  std::vector<Port> ports = subgraph.outputs();
  ports.insert(ports.begin() + static_cast<ptrdiff_t>(index), {.value = id, .declared = subgraph.value(id).type});
  subgraph.set_outputs(std::move(ports));
}

Var insert_output(Node& node, size_t index) {
  BuilderScope& scope = BuilderScope::current();
  const ValueId id = scope.graph.add_value();
  node.outputs.insert(node.outputs.begin() + static_cast<ptrdiff_t>(index), id);
  return scope.var(id);
}

// The value, with the type that its original was proven to have before it was stored.
Var restored(Var value, const Graph& subgraph, ValueId original) {
  const Var copy = op("Identity", value);
  assume_type(copy, type_of(subgraph, original));
  return copy;
}

void bind_captures(Replay& replay, const BuilderScope& outer, const Node& node, const Graph& subgraph) {
  for (size_t i = 0; i < subgraph.captures().size(); ++i)
    replay.bind(subgraph.captures()[i], outer.var(node.captures[i]));
}

// Another If, whose branches replay the first one's. That hands over the numbers that it drew.
void if_vjp(Backward& g) {
  constexpr const char* kBranches[] = {"then_branch", "else_branch"};
  BuilderScope& scope = BuilderScope::current();
  const Node node = g.node();
  Node forward = node;
  std::vector<Paths> paths;
  std::vector<uint8_t> reached(operand_count(node));
  for (const char* name : kBranches) {
    paths.emplace_back(g, subgraph_of(node, name), 0).trim(subgraph_of(node, name));
    for (size_t i = 0; i < reached.size(); ++i) reached[i] |= paths.back().sources[i] != kNoId ? 1 : 0;
  }
  for (size_t i = 0; i < reached.size(); ++i) g.set_zero(i);
  const auto count = static_cast<size_t>(std::count(reached.begin(), reached.end(), 1));
  if (count == 0) return;

  Node backward{.op = "If", .inputs = node.inputs};
  for (size_t b = 0; b < 2; ++b) {
    const Graph& branch = subgraph_of(node, kBranches[b]);
    const Ids draws = replay_needs(branch, paths[b].sinks);
    Vars drawn;
    for (const ValueId draw : draws) {
      const ValueType& type = type_of(branch, draw);
      if (type.kind != ValueKind::kTensor || type.dtype == DType::kUnknown) g.refuse("a draw of unknown type");
      Graph& other = forward.attributes.find(kBranches[1 - b])->edit_graph();
      const size_t index = forward.outputs.size();
      insert_output(forward.attributes.find(kBranches[b])->edit_graph(), index, draw);
      insert_output(other, index, other.add_constant(Tensor::zeros(type.dtype, Shape::filled(type.shape.rank(), 1))));
      drawn.push_back(insert_output(forward, index));
    }
    if (!draws.empty()) g.replace_node(forward);

    Vars seeds;
    for (size_t i = 0; i < paths[b].sinks.size(); ++i) seeds.push_back(paths[b].sinks[i] != kNoId ? g.dy(i) : Var());
    backward.attributes.set(scope.subgraph(kBranches[b], {}, backward.captures, [&](std::span<const Var>) {
      Replay replay(branch);
      bind_captures(replay, scope, node, branch);
      for (size_t i = 0; i < draws.size(); ++i) replay.bind(draws[i], restored(drawn[i], branch, draws[i]));
      for (size_t i = 0; i < seeds.size(); ++i) {
        if (seeds[i]) seeds[i] = restored(seeds[i], branch, paths[b].sinks[i]);
      }
      const Vars gradients = replay.gradients(paths[b].sources, paths[b].sinks, seeds);
      Vars results;
      for (size_t i = 0; i < reached.size(); ++i) {
        if (reached[i] != 0) results.push_back(gradients[i] ? gradients[i] : zeros_like(scope.var(node.use(i))));
      }
      return results;
    }));
  }
  const Vars results = scope.add(std::move(backward), count);
  for (size_t i = 0, next = 0; i < reached.size(); ++i) {
    if (reached[i] != 0) g.set(i, results[next++]);
  }
}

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

// The call's inputs are the arguments, then what the function closes over, then what its rule does. The rule takes the
// arguments, the results, their gradients and its own share of the rest, and returns a gradient for each argument.
void call_vjp(Backward& g) {
  const Node node = g.node();
  const Graph& rule = subgraph_of(node, "vjp");
  const Graph& body = subgraph_of(node, "body");
  const size_t inputs = node.inputs.size(), outputs = node.outputs.size(), arguments = rule.outputs().size();
  const size_t count = rule.inputs().size();
  // Tracing ends with an empty rule.
  if (count == 0) g.refuse("more than three derivatives of a rule that calls its own function");
  if (count < arguments + 2 * outputs || count > inputs + 2 * outputs) g.refuse("a rule of another form");
  Vars given;
  for (size_t i = 0; i < arguments; ++i) given.push_back(g.input(i));
  for (size_t i = 0; i < 2 * outputs; ++i) given.push_back(i < outputs ? g.output(i) : g.dy(i - outputs));
  while (given.size() < count) given.push_back(g.input(inputs + given.size() - count));
  Replay replay(rule);
  for (size_t i = 0; i < count; ++i) replay.bind(rule.inputs()[i].value, given[i]);
  Ids wanted;
  for (const Port& port : rule.outputs()) wanted.push_back(port.value);
  const Vars gradients = replay.compute(wanted);
  for (size_t i = 0; i < inputs; ++i) {
    if (i < gradients.size()) {
      g.set(i, gradients[i]);
    } else if (g.needs(i) && is_used(body, body.inputs()[i].value)) {
      g.refuse("a value that a function with a custom rule closes over: pass it as an argument");
    }
    g.set_zero(i);
  }
}

constexpr GradientRule kRules[] = {
    {"If", if_vjp},
    {"Loop Scan", [](Backward& g) { LoopGradient(g).build(); }},
    {kCallOp.data(), call_vjp},
    {.ops = kStopGradientOp.data(), .zero = "it is there to stop gradients"},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
