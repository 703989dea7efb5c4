#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/model.h"

// A trainer's checkpoint is a model with no nodes, whose outputs are the trainer's tensors. docs/training.md defines
// it.
namespace weft {

// It shares the tensors' memory.
Model make_checkpoint(const char* optimizer, std::span<const std::string> names, std::span<const Tensor> tensors);

// The checkpoint's tensors, in the order of `names`. Throws, with the cause, unless it is a checkpoint of this
// optimiser that holds just those, with the types and shapes of `expected`.
std::vector<Tensor> read_checkpoint(const Model& model, const char* optimizer, std::span<const std::string> names,
                                    std::span<const Tensor> expected);

}  // namespace weft
