#include "session/graph_refs.h"

#include <algorithm>

#include "core/error.h"
#include "graph/algorithms.h"

namespace weft {
namespace {

int32_t narrow_id(int64_t id) { return static_cast<int32_t>(std::clamp<int64_t>(id, kNoId, INT32_MAX)); }

[[noreturn]] void refuse(const char* what, const Ref& ref) {
  if (const auto* name = std::get_if<std::string>(&ref)) {
    fail(ErrorCode::kInvalidInput, "the graph has no {} \"{}\"", what, *name);
  }
  fail(ErrorCode::kInvalidInput, "the graph has no {} {}: it was removed, or is of another graph", what,
       std::get<int64_t>(ref));
}

}  // namespace

NodeId find_node(const GraphEditor& editor, const Ref& ref) {
  if (const auto* name = std::get_if<std::string>(&ref)) return editor.find_node(*name);
  const NodeId id = narrow_id(std::get<int64_t>(ref));
  return editor.graph().has_node(id) ? id : kNoId;
}

ValueId find_value(const GraphEditor& editor, const Ref& ref) {
  if (const auto* name = std::get_if<std::string>(&ref)) return editor.graph().find_value(*name);
  const ValueId id = narrow_id(std::get<int64_t>(ref));
  return editor.graph().has_value(id) ? id : kNoId;
}

NodeId require_node(const GraphEditor& editor, const Ref& ref) {
  const NodeId id = find_node(editor, ref);
  if (id == kNoId) refuse("node", ref);
  return id;
}

ValueId require_value(const GraphEditor& editor, const Ref& ref) {
  const ValueId id = find_value(editor, ref);
  if (id == kNoId) refuse("value", ref);
  return id;
}

std::vector<ValueId> require_values(const GraphEditor& editor, const OptionalRefs& refs) {
  std::vector<ValueId> ids;
  for (const std::optional<Ref>& ref : refs) ids.push_back(ref ? require_value(editor, *ref) : kNoId);
  return ids;
}

NodeId add_node_with_outputs(GraphEditor& editor, Node node, const OptionalRefs& outputs) {
  Graph& graph = editor.edit();
  const ValueId first_new = graph.value_limit();
  try {
    for (const std::optional<Ref>& ref : outputs) {
      const std::string* name = ref ? std::get_if<std::string>(&*ref) : nullptr;
      if (name != nullptr && graph.find_value(*name) == kNoId) {
        node.outputs.push_back(graph.add_value(*name));
      } else {
        node.outputs.push_back(ref ? require_value(editor, *ref) : kNoId);
      }
    }
    return editor.add_node(std::move(node));
  } catch (const Error&) {
    for (ValueId id = first_new; id < graph.value_limit(); ++id) graph.remove_value(id);
    throw;
  }
}

const Graph& require_subgraph(const GraphEditor& editor, const Ref& ref, const std::string& name) {
  const Node& node = editor.graph().node(require_node(editor, ref));
  const Attribute* attribute = node.attributes.find(name);
  if (attribute == nullptr) {
    fail(ErrorCode::kInvalidInput, "{} has no subgraph \"{}\"", describe_node(editor.graph(), node), name);
  }
  return attribute->as_graph();
}

const Constant& require_constant(const GraphEditor& editor, const Ref& ref) {
  const GraphValue& value = editor.graph().value(require_value(editor, ref));
  if (!value.constant) fail(ErrorCode::kInvalidInput, "\"{}\" is not a constant", value.name);
  return *value.constant;
}

}  // namespace weft
