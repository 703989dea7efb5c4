#pragma once

#include "formats/writer.h"

namespace weft {

// As write_model, but first inlines the calls that the format cannot hold.
void save_model(Model& model, Format format, ByteSink& sink);

}  // namespace weft
