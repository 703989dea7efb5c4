#pragma once

#include "formats/writer.h"
#include "passes/narrow/narrow_weights.h"

namespace weft {

// As write_model, but first inlines the calls that the format cannot hold.
void save_model(Model& model, Format format, ByteSink& sink);

// As narrow_weights. `feeds` has a value for each of `names`, for one sample after another, or none. A decoder needs
// only its `input_ids`.
std::vector<NarrowedWeight> narrow_for_samples(Model& model, const Narrowing& narrowing,
                                               std::span<const std::string> names, std::span<const Value> feeds,
                                               NarrowingProgress progress);

}  // namespace weft
