#pragma once

#include "convert.h"
#include "graph/attributes.h"

namespace weft::bindings {

// Applies each AttributeChange. Tensors are on the stack, the first on top.
void set_attributes(const std::vector<Fields>& changes, Attributes& attributes);

ValueType parse_type(const std::string& json);

}  // namespace weft::bindings
