#include "graph_mutations.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "../cpp/comparison.h"
#include "../cpp/mutations.h"

namespace weft::testing {
namespace {

constexpr NodeId kMostNodes = 60;

class StringSink final : public ByteSink {
 public:
  void write(std::span<const std::byte> bytes) override {
    text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  std::string text;
};

// Any value that is computed or fed, and most often the first output.
ValueId draw_value(const Graph& graph, Dice& dice) {
  std::vector<ValueId> values;
  for (const Port& port : graph.inputs()) values.push_back(port.value);
  for (const NodeId id : graph.node_ids()) {
    values.insert(values.end(), graph.node(id).outputs.begin(), graph.node(id).outputs.end());
  }
  std::erase(values, kNoId);
  if (values.empty() || graph.outputs().empty()) fail(ErrorCode::kInvalidModel, "the graph is empty");
  return dice.one_in(2) ? graph.outputs()[0].value : dice.pick(values);
}

// Copies the guest's nodes in, with one of its inputs wired to a value of the host.
void graft(NodeCase& host, const NodeCase& guest, Dice& dice) {
  Graph& graph = host.graph;
  const std::vector<Port>& inputs = guest.graph.inputs();
  if (inputs.empty() || graph.node_limit() + guest.graph.node_limit() > kMostNodes) return;
  const size_t joined = dice.one_in(4) ? dice.below(inputs.size()) : 0;
  const ValueId joint = draw_value(graph, dice);
  std::vector<ValueId> ids(guest.graph.value_limit(), kNoId);
  ids[inputs[joined].value] = joint;
  for (size_t i = 0; i < guest.feeds.size(); ++i) {
    if (i == joined) continue;
    ids[inputs[i].value] = add_input(graph, format("feed{}", graph.value_limit()));
    host.feeds.resize(graph.inputs().size());
    host.feeds.back() = guest.feeds[i];
  }
  const auto translate = [&](ValueId id) {
    if (id != kNoId && ids[id] == kNoId) {
      const std::shared_ptr<Constant>& constant = guest.graph.value(id).constant;
      ids[id] = constant ? graph.add_constant(constant) : graph.add_value();
    }
    return id == kNoId ? id : ids[id];
  };
  for (const NodeId id : guest.graph.node_ids()) {
    Node node = guest.graph.node(id);
    for (std::vector<ValueId>* list : {&node.inputs, &node.outputs, &node.captures}) {
      std::transform(list->begin(), list->end(), list->begin(), translate);
    }
    graph.add_node(std::move(node));
  }
  // A value that is still an output cannot be fused away.
  std::vector<Port> outputs = graph.outputs();
  std::erase_if(outputs, [&](const Port& port) { return port.value == joint; });
  for (const Port& port : guest.graph.outputs()) outputs.insert(outputs.begin(), {translate(port.value)});
  graph.set_outputs(std::move(outputs));
}

// An empty tensor can have sizes that no allocation would refuse.
void inflate(std::vector<Value>& feeds, Dice& dice) {
  const Shape chosen = dice.pick(feeds).type().shape;
  if (chosen.rank() < 2) return;
  const Dim huge = dice.pick<Dim>({1 << 16, 1 << 28, 1 << 30, INT32_MAX, Dim{1} << 31, kMaxTensorBytes}) /
                   dice.pick<Dim>({1, 1, std::max<Dim>(chosen.product(), 1)});
  const Dim grown = dice.pick(chosen);
  const Dim emptied = dice.pick(chosen);
  for (Value& feed : feeds) {
    Shape shape = feed.type().shape;
    Dim* zero = std::find(shape.begin(), shape.end(), emptied);
    if (zero == shape.end()) continue;
    std::replace(shape.begin(), shape.end(), grown, huge);
    *zero = 0;
    feed = Tensor(feed.tensor().dtype(), shape);
  }
}

// For the time of the change, the constants count as feeds.
void change_in_place(NodeCase& subject, Dice& dice) {
  Graph& graph = subject.graph;
  std::vector<ValueId> constants;
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (graph.constant(id) == nullptr) continue;
    constants.push_back(id);
    subject.feeds.emplace_back(*graph.constant(id));
  }
  if (!subject.feeds.empty() && dice.one_in(8)) {
    inflate(subject.feeds, dice);
  } else {
    for (size_t tries = 0; tries < 5 && mutate(subject, dice).empty();) ++tries;
  }
  for (; !constants.empty(); constants.pop_back(), subject.feeds.pop_back()) {
    graph.set_constant(constants.back(), std::make_shared<Constant>(subject.feeds.back().tensor()));
  }
}

void rewire_inside(Graph& graph, Dice& dice) {
  const ValueId value = draw_value(graph, dice);
  if (graph.node_limit() == 0 || dice.one_in(2)) return add_output(graph, value, "");
  const NodeId id = dice.pick(graph.node_ids());
  graph.set_input(id, dice.below(std::max<size_t>(graph.node(id).inputs.size(), 1)), value);
}

}  // namespace

std::string write_file(const Model& model, Format format) {
  StringSink sink;
  write_model(model, format, sink);
  return std::move(sink.text);
}

std::string pack_case(const NodeCase& subject, uint64_t seed, Format format) {
  Model model = {subject.graph, {.model_version = static_cast<int64_t>(seed)}};
  std::vector<Port> inputs = model.graph.inputs();
  for (size_t i = 0; i < subject.feeds.size(); ++i) {
    if (subject.feeds[i].kind() != ValueKind::kTensor) continue;
    inputs[i].declared = subject.feeds[i].type();
    inputs[i].fallback = std::make_shared<Constant>(subject.feeds[i].tensor());
  }
  model.graph.set_inputs(std::move(inputs));
  return write_file(model, format);
}

NodeCase unpack_case(std::string_view file, uint64_t& seed) {
  const ScarceMemory memory(kMostBytes, 0);
  Model model = read_model(file);
  seed = static_cast<uint64_t>(model.metadata.model_version);
  NodeCase subject = {std::move(model.graph)};
  std::vector<Port> inputs = subject.graph.inputs();
  for (Port& port : inputs) {
    const std::shared_ptr<Constant> feed = std::exchange(port.fallback, nullptr);
    subject.feeds.push_back(feed ? feed->tensor() : Value());
  }
  subject.graph.set_inputs(std::move(inputs));
  return subject;
}

void mutate_graph(std::string& input, std::string_view other, Dice& dice, Scramble /*scramble*/) {
  // A change that cannot be made or written leaves the input as it was.
  failure_of([&] {
    uint64_t seed = 0;
    uint64_t other_seed = 0;
    NodeCase subject = unpack_case(input, seed);
    const size_t kind = dice.below(12);
    if (kind < 3 && !other.empty()) {
      graft(subject, unpack_case(other, other_seed), dice);
    } else if (kind == 3) {
      rewire_inside(subject.graph, dice);
    } else if (kind != 4) {
      const ScarceMemory memory(kMostBytes / 4, 0);
      change_in_place(subject, dice);
    }
    input = pack_case(subject, kind == 4 || dice.one_in(3) ? dice.below(1 << 20) : seed, Format::kWeft);
  });
}

}  // namespace weft::testing
