#pragma once

#include <string>

#include "node_cases.h"
#include "support.h"

namespace weft::testing {

// Makes one small change to the case's graph or feeds, which may well leave it invalid. Says what it did, or nothing
// if the change that it drew does not apply.
std::string mutate(NodeCase& subject, Dice& dice);

}  // namespace weft::testing
