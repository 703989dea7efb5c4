#pragma once

#include "convert.h"
#include "ops/quantized/narrowing.h"

namespace weft::bindings {

// From a Narrowing of web/engine/records.ts.
Narrowing narrowing_from_js(const Fields& fields);

}  // namespace weft::bindings
