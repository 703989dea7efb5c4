#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "decoders/rotary.h"
#include "formats/json/document.h"

namespace weft::decoders {

// What a family's checkpoints mean when their config.json does not say.
struct Defaults {
  int64_t heads = 32;
  int64_t kv_heads = 0;   // Zero for as many as there are heads.
  int64_t head_size = 0;  // Zero for the hidden size over the heads.
  int64_t context_length;
  int64_t window = 0;
  double epsilon = 1e-6;
  double rotary_base = 1e4;
};

// Which layers a sliding window applies to, unless the model lists them.
enum class Windows : uint8_t {
  kNever,
  kEveryLayer,
  kLaterLayers,  // With `use_sliding_window`, those from `max_window_layers` on.
  kFiveInSix,    // Those layers also have a rotary embedding of their own.
};

// How a family differs from Llama.
struct Family {
  std::string_view model_type;    // In config.json.
  std::string_view architecture;  // In a GGUF file.
  Defaults defaults;
  Windows windows = Windows::kNever;
  bool has_qkv_biases = false;
  bool normalizes_heads = false;   // Queries and keys, before they are rotated.
  bool fuses_projections = false;  // One matrix gives Q, K and V, and one the gate and its operand.
  // It normalises the result of each block too, scales the embeddings, and gates with Gelu. In a checkpoint, its norms'
  // weights are offsets from one.
  bool is_gemma = false;
  bool gguf_interleaves_rotary = false;
};

// These throw kUnsupported, with the list of those that there are.
const Family& family_of_model_type(std::string_view name);
const Family& family_of_architecture(std::string_view name);

enum class Presence : uint8_t { kAbsent, kPresent, kIfStored };

// All that the graph of a decoder depends on, besides its weights.
struct Config {
  const Family* family = nullptr;
  int64_t vocabulary_size = 0;  // Zero for whatever the embedding has.
  int64_t hidden_size = 0;
  int64_t feed_forward_size = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t context_length = 0;
  double epsilon = 0;
  double attention_scale = 0;
  double logit_cap = 0;  // Zero for none.
  bool gates_with_gelu = false;
  float norm_offset = 0;                         // Added to each norm's weights.
  Presence output_matrix = Presence::kIfStored;  // Without one, the embedding serves.
  Presence qkv_biases = Presence::kIfStored;
  Presence attention_output_bias = Presence::kIfStored;
  Presence feed_forward_biases = Presence::kIfStored;
  std::vector<int64_t> windows;  // One for each layer, and zero where it sees every key.
  Rotary rotary;
  Rotary windowed_rotary;
  bool interleaves_rotary = false;
};

// A size from a model's settings. Throws kInvalidModel unless it is positive and within reason.
int64_t size_from(const Json& value);
// The same, or `fallback` if there is no such member.
int64_t size_or(const Json& object, std::string_view name, int64_t fallback);
double positive_or(const Json& object, std::string_view name, double fallback);
// Throws kUnsupported, naming the setting.
[[noreturn]] void refuse_setting(const Json& setting);
// How many layers a model may have.
size_t layer_count_from(const Json& value);

// From config.json, as transformers reads it.
Config config_of_checkpoint(const Json& root);
// From the keys of a GGUF file, as llama.cpp reads them. The factors of its rotary frequencies are among the weights.
Config config_of_gguf(const Json& settings);

}  // namespace weft::decoders
