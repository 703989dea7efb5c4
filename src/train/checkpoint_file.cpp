#include "train/checkpoint_file.h"

#include <algorithm>

#include "core/error.h"

namespace weft {
namespace {

constexpr char kVersionKey[] = "weftnn.checkpoint";
constexpr char kOptimizerKey[] = "weftnn.optimizer";
constexpr char kVersion[] = "1";

std::string_view property(const Model& model, std::string_view name) {
  for (const auto& [key, value] : model.metadata.properties) {
    if (key == name) return value;
  }
  fail(ErrorCode::kInvalidModel, "the file is a model, not a checkpoint: it lacks the property \"{}\"", name);
}

}  // namespace

Model make_checkpoint(const char* optimizer, std::span<const std::string> names, std::span<const Tensor> tensors) {
  Model model;
  model.metadata.properties.emplace_back(kVersionKey, kVersion);
  model.metadata.properties.emplace_back(kOptimizerKey, optimizer);
  std::vector<Port> ports(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    ports[i].value = model.graph.add_constant(tensors[i], names[i]);
    ports[i].name = names[i];
  }
  model.graph.set_outputs(std::move(ports));
  return model;
}

std::vector<Tensor> read_checkpoint(const Model& model, const char* optimizer, std::span<const std::string> names,
                                    std::span<const Tensor> expected) {
  if (const std::string_view version = property(model, kVersionKey); version != kVersion) {
    fail(ErrorCode::kUnsupported, "the checkpoint has version {}: this release reads version {}", version, kVersion);
  }
  if (const std::string_view other = property(model, kOptimizerKey); other != optimizer) {
    fail(ErrorCode::kInvalidInput, "the checkpoint is of the optimiser {}, but this trainer uses {}", other, optimizer);
  }
  std::vector<Tensor> tensors(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor* found = model.graph.constant(model.graph.find_value(names[i]));
    if (found == nullptr) fail(ErrorCode::kInvalidInput, "the checkpoint lacks {}, which this trainer has", names[i]);
    if (found->dtype() != expected[i].dtype() || found->shape() != expected[i].shape()) {
      fail(ErrorCode::kInvalidInput, "the checkpoint has {} as {} {}, but this trainer has {} {}", names[i],
           found->dtype(), found->shape(), expected[i].dtype(), expected[i].shape());
    }
    tensors[i] = *found;
  }
  for (const Port& port : model.graph.outputs()) {
    if (std::find(names.begin(), names.end(), port.name) == names.end())
      fail(ErrorCode::kInvalidInput, "the checkpoint has {}, which this trainer lacks", port.name);
  }
  return tensors;
}

}  // namespace weft
