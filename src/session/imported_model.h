#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/spec.h"
#include "graph/model.h"

namespace weft {

using ConstantIndex = std::unordered_map<const Constant*, size_t>;

// A model as it was written, whose float constants a caller may replace by name.
class ImportedModel {
 public:
  struct Weight {
    std::string name;  // As in the file, with a number after it if subgraphs repeat it.
    std::shared_ptr<Constant> constant;
    // False for what training should leave alone: scalars, running statistics, and the settings of operators.
    bool is_parameter = true;
  };

  // No session may hold the model's constants.
  explicit ImportedModel(Model model);

  const Model& model() const { return model_; }
  const Graph& graph() const { return model_.graph; }
  const std::vector<Weight>& weights() const { return weights_; }

  // A function of these weights and inputs, in this order, which gives the model's outputs. The other weights are the
  // model's own. Throws kInvalidInput for an unknown name, or for a missing input that has no default. A decoder
  // needs only its `input_ids`, which are then whole texts.
  Graph bind(std::span<const std::string> names) const;
  // A copy of the model, with other elements for these weights.
  Model with_weights(std::span<const std::string> names, std::span<const Value> values) const;

 private:
  Weight* add_weight(const std::string& name, const std::shared_ptr<Constant>& constant);
  const Weight& find(const std::string& name) const;

  Model model_;
  std::vector<Weight> weights_;
  NameIndex by_name_;
  ConstantIndex by_constant_;
};

}  // namespace weft
