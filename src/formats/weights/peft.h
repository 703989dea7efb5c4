#pragma once

#include <string>
#include <vector>

#include "core/tensor.h"
#include "formats/reader.h"

// LoRA adapters, as PEFT stores them: adapter_config.json and adapter_model.safetensors.
namespace weft {

// Adds `scale * up * down` to the matrix of one module. Both are float32.
struct LowRankUpdate {
  std::string module;  // As in "model.layers.0.self_attn.q_proj".
  Tensor down;         // [rank, inputs]
  Tensor up;           // [outputs, rank]

  std::string down_name() const;
  std::string up_name() const;
};

struct Adapter {
  int64_t rank = 0;
  double alpha = 0;
  bool is_stabilized = false;  // rsLoRA, which divides by the root of the rank.
  // If there are any, each module that one of these names must have an update. See `is_targeted`.
  std::vector<std::string> targets = {};
  std::vector<LowRankUpdate> updates = {};

  double scale() const;
};

// A target is a module's whole name, or its last parts.
bool is_targeted(std::string_view module, std::string_view target);

// Throws kUnsupported, with its name, for a setting or a tensor that would change the results.
Adapter read_adapter(ByteSource& config, ByteSource& weights);

// `base_model` may be empty.
std::string adapter_config(const Adapter& adapter, bool is_decoder, std::string_view base_model);
std::string adapter_weights(const Adapter& adapter);

}  // namespace weft
