#include "targets.h"

#include <cmath>
#include <new>

#include "../cpp/comparison.h"
#include "byte_mutations.h"
#include "core/convert.h"
#include "decoder_files.h"
#include "gradients.h"
#include "graph_mutations.h"
#include "model_difference.h"
#include "partition/profile_text.h"

namespace weft::testing {
namespace {

// Any Error is a fair answer to a bad input, but for the one that means a broken invariant.
Verdict refusal(const Error& error) {
  return {std::string(error_code_name(error.code)), error.code == ErrorCode::kEngineFailed ? error.message : ""};
}

Verdict guarded(FunctionRef<Verdict()> check) {
  try {
    return check();
  } catch (const Error& error) {
    return refusal(error);
  } catch (const std::bad_alloc&) {
    return {std::string(error_code_name(ErrorCode::kOutOfMemory))};
  }
}

std::string rereading_fault(const Model& model, const std::string& written) {
  const ScarceMemory memory(kRewrittenAllowance * kMostBytes, 0x7f);
  try {
    const std::string found = model_difference(read_model(written), model);
    return found.empty() ? found : "what was written differs: " + found;
  } catch (const Error& error) {
    return "what was written is refused: " + error.message;
  }
}

// What was read can be drawn and loaded or refused, and if it can be written then it reads back the same.
template <Format kFormat>
Verdict check_file(std::string_view input) {
  return guarded([&]() -> Verdict {
    Model model;
    std::string written;
    {
      const ScarceMemory memory(kMostBytes, 0x41);
      model = read_model(input);
      written = write_file(model, kFormat);
    }
    const std::string outcome = format("ok {} {}", model.graph.node_ids().size(), model.graph.value_limit());
    if (std::string fault = rereading_fault(model, written); !fault.empty()) return {outcome, std::move(fault)};
    const ScarceMemory memory(kMostBytes, 0x41);
    write_file(model, Format::kDot);
    const Session session(std::move(model), {});
    return {outcome};
  });
}

// The type, and the sum of the finite magnitudes.
std::string summary(const Value& value) {
  double sum = 0;
  if (value.kind() == ValueKind::kTensor && value.tensor().dtype() != DType::kString) {
    const Tensor reals = convert(value.tensor(), DType::kFloat64);
    for (const double real : reals.span<double>()) sum += std::isfinite(real) ? std::fabs(real) : 0;
  }
  return format(" {} ~{}", value.type(), sum);
}

template <Comparison (*kCompare)(const NodeCase&, Dice&)>
Verdict check_graph(std::string_view input) {
  return guarded([&]() -> Verdict {
    uint64_t seed = 0;
    const NodeCase subject = unpack_case(input, seed);
    Dice dice(seed);
    const Comparison comparison = kCompare(subject, dice);
    Verdict verdict = comparison.plain.error ? refusal(*comparison.plain.error) : Verdict{"ok"};
    for (const Value& output : comparison.plain.outputs) verdict.outcome += summary(output);
    if (!comparison.fault.empty()) verdict.fault = format("{}\nwith{}", comparison.fault, comparison.feeds);
    return verdict;
  });
}

Verdict check_gradient(std::string_view input) {
  Verdict verdict = check_graph<compare_recomputed>(input);
  verdict.is_dull = !verdict.outcome.starts_with("ok ");
  return verdict;
}

// Two tokens at the start of a text.
std::vector<Value> decoder_feeds(const Graph& graph) {
  const auto row = [](std::initializer_list<int64_t> values) { return Tensor::from_ints(values).view({1, 2}); };
  std::vector<Value> feeds = {row({1, 0}), row({1, 1}), row({0, 1})};
  for (const Port& port : graph.inputs()) {
    if (!port.name.starts_with("past_key_values.")) continue;
    feeds.emplace_back(Tensor(DType::kFloat32, {1, port.declared.shape[1], 0, port.declared.shape[3]}));
  }
  return feeds;
}

// The files are refused, or else give a model that runs or fails cleanly. Being small, they never need much memory.
template <Model (*kRead)(std::string_view)>
Verdict check_decoder(std::string_view input) {
  Verdict verdict = guarded([&]() -> Verdict {
    NodeCase subject;
    {
      const ScarceMemory memory(kMostBytes, 0x41);
      subject.graph = kRead(input).graph;
    }
    subject.feeds = decoder_feeds(subject.graph);
    const Outcome outcome = outcome_of(subject, true);
    return outcome.error ? refusal(*outcome.error) : Verdict{format("ok {}", outcome.outputs[0].type())};
  });
  if (verdict.outcome == error_code_name(ErrorCode::kOutOfMemory)) verdict.fault = "it asks for too much memory";
  return verdict;
}

Verdict check_profile(std::string_view input) {
  return guarded([&]() -> Verdict {
    const partition::CostGraph graph = partition::parse_profile(input);
    const std::string written = partition::write_profile(graph);
    bool is_same = false;
    failure_of([&] { is_same = partition::parse_profile(written) == graph; });
    return {format("ok {} {}", graph.nodes.size(), graph.edges.size()), is_same ? "" : "what was written differs"};
  });
}

// The case's first few nodes, with made-up figures.
std::string seed_profile(const NodeCase& from) {
  Dice dice(std::hash<std::string>()(from.graph.name) % 1000);
  partition::CostGraph graph;
  for (uint32_t i = 0; i < 6 && from.graph.has_node(static_cast<NodeId>(i)); ++i) {
    const Node& node = from.graph.node(static_cast<NodeId>(i));
    const size_t outputs = node.outputs.size();
    graph.nodes.push_back({format("node{}", i), describe_node(from.graph, node), dice.uniform(), 2,
                           std::vector<double>(outputs, 1024), outputs != 1, 4e6});
    if (dice.one_in(2)) graph.nodes.back().stage = i;
    if (i > 0) graph.edges.push_back({static_cast<uint32_t>(dice.below(i)), i});
  }
  return partition::write_profile(graph);
}

template <Format kFormat>
std::string seed_file(const NodeCase& from) {
  return pack_case(from, 0, kFormat);
}

constexpr Target kTargets[] = {
    {"onnx", seed_file<Format::kOnnx>, mutate_protobuf, check_file<Format::kOnnx>},
    {"weft", seed_file<Format::kWeft>, mutate_weft, check_file<Format::kWeft>},
    {"json", seed_file<Format::kJson>, mutate_text, check_file<Format::kJson>},
    {"gguf", seed_gguf, mutate_gguf, check_decoder<read_gguf_files>},
    {"checkpoint", seed_checkpoint, mutate_checkpoint, check_decoder<read_checkpoint_files>},
    {"profile", seed_profile, mutate_text, check_profile},
    {"graph", seed_file<Format::kWeft>, mutate_graph, check_graph<compare_optimized>},
    {"gradient", seed_file<Format::kWeft>, mutate_graph, check_gradient},
};

}  // namespace

std::span<const Target> fuzz_targets() { return kTargets; }

const Target& find_target(std::string_view name) {
  for (const Target& target : kTargets) {
    if (target.name == name) return target;
  }
  fail(ErrorCode::kInvalidInput, "there is no fuzz target \"{}\"", name);
}

std::string blind_mutant(const Target& target, std::string input, std::string_view other, Dice& dice) {
  const auto scramble = [&](std::string& bytes) {
    const size_t at = dice.below(bytes.size() + 1);
    if (at == bytes.size() || dice.one_in(8)) {
      bytes.resize(at / 2);
    } else {
      bytes[at] = static_cast<char>(dice.one_in(2) ? dice.next() : bytes[at] + dice.between(-4, 4));
    }
  };
  for (size_t changes = dice.pick({1, 1, 2, 3}); changes > 0; --changes) target.mutate(input, other, dice, scramble);
  return input;
}

}  // namespace weft::testing
