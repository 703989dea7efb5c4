#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ops/invoke.h"

namespace weft {

// What eager operators and functions share, so that both draw from one stream of random numbers.
struct EagerState {
  size_t threads = 1;
  RunState run;
  Invoker invoker;
};

// An operator with its attributes, for any number of eager calls.
class EagerOperator {
 public:
  // With no `outputs`, as many as usual_output_count says.
  EagerOperator(std::string_view name, Attributes attributes, size_t outputs);

  // It overwrites only an input to which `inputs` holds the one reference.
  std::vector<Value> apply(std::span<Value> inputs, EagerState& state) const;

 private:
  const OpDef& op_;
  Attributes attributes_;
  size_t outputs_;
};

// The outputs that a caller gets without asking for a number: all that are the point of the operator, and none that is
// only an extra, such as Dropout's mask. `second` is the shape of input 1, which lists the parts of a Split.
size_t usual_output_count(const OpDef& op, const Attributes& attributes, const Shape& second);

// What runs when a user names this operator. Throws kUnsupported for one that only the engine may use.
const OpDef& eager_op(std::string_view name);

}  // namespace weft
