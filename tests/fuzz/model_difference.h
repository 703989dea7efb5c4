#pragma once

#include <string>

#include "graph/model.h"

namespace weft::testing {

// Empty if a model that was written and read again has the original's metadata, ports, operators, attributes, weights
// and wiring. Otherwise, what differs. It uses no writer, so that it sees what one leaves out. Inner names, the order
// of nodes, Identity nodes and which graph holds a value do not count, since writers may change those.
std::string model_difference(const Model& reread, const Model& original);

}  // namespace weft::testing
