#include "attributes.h"

#include "bridge.h"
#include "formats/json/graph_json.h"
#include "session/graph_editor.h"

namespace weft::bindings {

void set_attributes(const std::vector<Fields>& changes, Attributes& attributes) {
  for (const Fields& change : changes) {
    const auto name = change.get<std::string>("name");
    if (const auto json = change.find<std::string>("json")) {
      attributes.set(attribute_from_json(name, parse_json(*json)));
    } else if (const auto graph = change.find<Handle>("graph")) {
      attributes.set(subgraph_attribute(name, get<GraphEditor>(*graph).graph()));
    } else if (change.get<bool>("isTensor")) {
      attributes.set(Attribute::of_tensor(name, take_tensor()));
    } else {
      attributes.erase(name);
    }
  }
}

ValueType parse_type(const std::string& json) { return type_from_json(parse_json(json)); }

}  // namespace weft::bindings
