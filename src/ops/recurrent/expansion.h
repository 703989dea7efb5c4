#pragma once

#include "ops/op.h"

namespace weft::expr {

void expand_recurrent(Expansion& e);

}  // namespace weft::expr
