#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "session/graph_editor.h"

namespace weft {

// A node or a value as a user names it: by its id or by its name.
using Ref = std::variant<int64_t, std::string>;
// A list in which an operand may be omitted.
using OptionalRefs = std::vector<std::optional<Ref>>;

// kNoId if there is none.
NodeId find_node(const GraphEditor& editor, const Ref& ref);
ValueId find_value(const GraphEditor& editor, const Ref& ref);

// These throw kInvalidInput, with the name or the id, if there is none. An omitted operand becomes kNoId.
NodeId require_node(const GraphEditor& editor, const Ref& ref);
ValueId require_value(const GraphEditor& editor, const Ref& ref);
std::vector<ValueId> require_values(const GraphEditor& editor, const OptionalRefs& refs);
const Graph& require_subgraph(const GraphEditor& editor, const Ref& ref, const std::string& name);
const Constant& require_constant(const GraphEditor& editor, const Ref& ref);

// An output that is given by a new name, or by "", is made here, and taken back if the node is refused.
NodeId add_node_with_outputs(GraphEditor& editor, Node node, const OptionalRefs& outputs);

}  // namespace weft
