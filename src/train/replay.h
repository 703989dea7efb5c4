#pragma once

#include <span>
#include <vector>

#include "train/gradient_rule.h"

namespace weft::train {

// Copies part of a subgraph into the current scope. The backward pass of a branch or a loop body runs it again, so that
// all that has to be kept from the forward pass is what went into it.
class Replay {
 public:
  explicit Replay(const Graph& body) : body_(body), vars_(body.value_limit()) {}

  // Says what stands for an input, a capture or a draw. Accepts kNoId.
  void bind(ValueId id, Var var);
  // What stands for a value, which is computed if it must be. `Var()` for kNoId.
  Vars compute(std::span<const ValueId> values);
  // Computes `outputs`, and returns the gradients of `sources`, which must be bound. `Var()` is zero.
  Vars gradients(std::span<const ValueId> sources, std::span<const ValueId> outputs, std::span<const Var> seeds);

 private:
  const Graph& body_;
  Vars vars_;
};

// What a replay of `outputs` needs besides captures: the inputs and the random draws that they depend on.
std::vector<ValueId> replay_needs(const Graph& body, std::span<const ValueId> outputs);

// Leaves a Dropout only its mask to draw, and applies that with ordinary operators, which can be run again. It must be
// a node of the current scope.
void separate_dropout(NodeId id);

}  // namespace weft::train
