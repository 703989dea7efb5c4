#pragma once

#include <span>
#include <string>

#include "core/random.h"
#include "formats/weights/peft.h"
#include "graph/graph.h"

namespace weft {

// An adapter that changes nothing yet, started as PEFT starts one. Without `targets` it is for every linear layer but
// a decoder's last. Throws kInvalidInput for a target that names none.
Adapter start_adapter(const Graph& graph, int64_t rank, double alpha, std::span<const std::string> targets,
                      Random& random);

// Adds each update beside its product, with constants that are named as PEFT's tensors are. With `merges`, one for a
// matrix of floats goes into that matrix instead. A quantised matrix always stays as it is, since rounding it again
// would lose a small update. Throws kInvalidInput if the adapter is for another model.
void apply_adapter(Graph& graph, const Adapter& adapter, bool merges);

}  // namespace weft
