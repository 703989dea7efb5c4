#pragma once

#include "formats/json/document.h"
#include "graph/attributes.h"

namespace weft::bindings {

// Each item is [name, form, value], as web/model/graph/graph.ts encodes it. Tensors are on the stack, the first on top.
void set_attributes(const weft::Json& list, Attributes& attributes);

}  // namespace weft::bindings
