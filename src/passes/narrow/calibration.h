#pragma once

#include <vector>

#include "core/function_ref.h"
#include "graph/graph.h"

namespace weft {

struct Samples {
  // A form of the model that shares its constants.
  Graph graph;
  // For each sample, a value for each of that graph's inputs.
  std::vector<std::vector<Value>> feeds;
};

// What is calibrated.
class Calibrated {
 public:
  virtual ~Calibrated() = default;
  // Whether it waits to hear which inputs the weight meets.
  virtual bool wants(const Constant& weight) const = 0;
  virtual bool wants_any() const = 0;
  // `moments` is the sum of x x^T over those inputs. Returns what the weight has become, in its own type and shape.
  virtual Tensor settle(const Constant& weight, const Tensor& moments) = 0;
};

// Takes all the samples through the graph together, one node at a time, and each product uses its weight as it has been
// settled. So memory holds one layer's activations and one matrix of moments.
void calibrate(const Samples& samples, Calibrated& subject);

}  // namespace weft
