// config.json, as versions 4 and 5 of transformers write it.
#include <algorithm>
#include <cmath>

#include "decoders/config.h"
#include "ops/op.h"

namespace weft::decoders {
namespace {

// transformers ignores some of these, but whatever trained the model did not.
constexpr const char* kRefusedIfSet[] = {"quantization_config", "attn_logit_softcapping", "use_bidirectional_attention",
                                         "rope_interleaved"};

constexpr const char* kRotaryKeys =
    "type rope_type rope_theta partial_rotary_factor factor original_max_position_embeddings low_freq_factor "
    "high_freq_factor attention_factor beta_fast beta_slow mscale mscale_all_dim truncate short_factor long_factor "
    "finetuned";

bool flag_or(const Json& object, std::string_view name, bool fallback) {
  const Json* value = object.find(name);
  return value != nullptr ? value->as_bool() : fallback;
}

Presence presence_of(bool is_present) { return is_present ? Presence::kPresent : Presence::kAbsent; }

double positive_at(const Json& object, std::string_view name) { return positive_or(object, object.at(name).key, 0); }

// Null turns off some settings that a family has by default.
bool is_null(const Json& object, std::string_view name) {
  return object.find(name) == nullptr && std::ranges::contains(object.members(), name, &Json::key);
}

void refuse_unknown_settings(const Json& object) {
  for (const char* name : kRefusedIfSet) {
    const Json* setting = object.find(name);
    if (setting != nullptr && (setting->kind != Json::Kind::kBool || setting->as_bool())) refuse_setting(*setting);
  }
  for (const Json& name : object.items_at("architectures")) {
    if (name.as_string().ends_with("ForCausalLM") || name.text.ends_with("ForConditionalGeneration")) continue;
    fail(ErrorCode::kUnsupported, "the checkpoint is of a {}, which generates no text. Use an ONNX export of it",
         name.text);
  }
}

std::vector<double> numbers_of(const Json& list) {
  std::vector<double> numbers;
  for (const Json& item : list.items()) numbers.push_back(item.as_real());
  return numbers;
}

void apply_yarn(Rotary& rotary, const Json& scaling, double base, const Config& config) {
  const double factor = positive_at(scaling, "factor");
  const int64_t original = size_or(scaling, "original_max_position_embeddings", config.context_length);
  scale_as_yarn(rotary, base,
                {.factor = factor,
                 .original_length = static_cast<double>(original),
                 .few_turns = positive_or(scaling, "beta_slow", 1),
                 .many_turns = positive_or(scaling, "beta_fast", 32)},
                flag_or(scaling, "truncate", true));
  const double weight = positive_or(scaling, "mscale", 0), all_weight = positive_or(scaling, "mscale_all_dim", 0);
  const double magnitude = weight > 0 && all_weight > 0
                               ? yarn_magnitude(factor, weight) / yarn_magnitude(factor, all_weight)
                               : yarn_magnitude(factor);
  rotary.magnitude = positive_or(scaling, "attention_factor", magnitude);
}

void apply_long_rope(Rotary& rotary, const Json& scaling, const Json& root, const Config& config) {
  constexpr const char* kOriginal = "original_max_position_embeddings";
  rotary.short_length = size_from((root.find(kOriginal) != nullptr ? root : scaling).at(kOriginal));
  rotary.long_frequencies = rotary.frequencies;
  scale_each(rotary.frequencies, numbers_of(scaling.at("short_factor")));
  scale_each(rotary.long_frequencies, numbers_of(scaling.at("long_factor")));
  const auto original = static_cast<double>(rotary.short_length);
  const double factor = static_cast<double>(config.context_length) / original;
  rotary.magnitude =
      positive_or(scaling, "attention_factor", factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original)));
}

// `scaling` is `rope_scaling` or `rope_parameters`, or null.
Rotary rotary_of(const Json& root, const Json* scaling, double base, const Config& config) {
  double share = positive_or(root, "partial_rotary_factor", 1);
  if (scaling != nullptr) {
    for (const Json& setting : scaling->members()) {
      if (find_word(kRotaryKeys, setting.key) < 0 && setting.kind != Json::Kind::kNull) refuse_setting(setting);
    }
    base = positive_or(*scaling, "rope_theta", base);
    share = positive_or(*scaling, "partial_rotary_factor", share);
  }
  const auto size = static_cast<int64_t>(static_cast<double>(config.head_size) * std::min(share, 2.0));
  Rotary rotary = plain_rotary(base, size, config.head_size);
  const Json* type =
      scaling == nullptr ? nullptr : scaling->find(scaling->find("type") != nullptr ? "type" : "rope_type");
  if (type == nullptr && scaling != nullptr && scaling->find("factor") != nullptr) scaling->refuse("it has no type");
  if (type == nullptr || type->as_string() == "default") return rotary;

  if (type->text == "linear") {
    scale_linearly(rotary, positive_at(*scaling, "factor"));
  } else if (type->text == "llama3") {
    scale_as_llama3(rotary, {.factor = positive_at(*scaling, "factor"),
                             .original_length = positive_at(*scaling, "original_max_position_embeddings"),
                             .few_turns = positive_at(*scaling, "low_freq_factor"),
                             .many_turns = positive_at(*scaling, "high_freq_factor")});
  } else if (is_one_of(type->text, {"longrope", "su", "yarn"}) && scaling->find("long_factor") != nullptr) {
    apply_long_rope(rotary, *scaling, root, config);
  } else if (type->text == "yarn") {
    apply_yarn(rotary, *scaling, base, config);
  } else {
    fail(ErrorCode::kUnsupported,
         "the rotary scaling \"{}\" is not supported: expected linear, llama3, yarn or longrope", type->text);
  }
  return rotary;
}

void read_rotaries(const Json& root, Config& config) {
  const Json* scaling = root.find(root.find("rope_parameters") != nullptr ? "rope_parameters" : "rope_scaling");
  const Json* windowed = scaling != nullptr ? scaling->find("sliding_attention") : nullptr;
  if (windowed != nullptr || (scaling != nullptr && scaling->find("full_attention") != nullptr)) {
    scaling = scaling->find("full_attention");
  }
  config.rotary =
      rotary_of(root, scaling, positive_or(root, "rope_theta", config.family->defaults.rotary_base), config);
  config.windowed_rotary = windowed != nullptr || config.family->windows == Windows::kFiveInSix
                               ? rotary_of(root, windowed, positive_or(root, "rope_local_base_freq", 1e4), config)
                               : config.rotary;
}

bool is_windowed(const Json& root, Windows windows, size_t layer) {
  if (const Json* listed = root.find("layer_types"); listed != nullptr && windows >= Windows::kLaterLayers) {
    if (layer >= listed->items().size()) listed->refuse("expected one for each layer");
    const std::string& type = listed->items()[layer].as_string();
    if (!is_one_of(type, {"full_attention", "sliding_attention"})) refuse_setting(*listed);
    return type == "sliding_attention";
  }
  if (windows == Windows::kFiveInSix) {
    const int64_t period = size_or(root, "sliding_window_pattern", size_or(root, "_sliding_window_pattern", 6));
    return (static_cast<int64_t>(layer) + 1) % period != 0;
  }
  const Json* first = root.find("max_window_layers");
  return windows == Windows::kEveryLayer || static_cast<int64_t>(layer) >= (first != nullptr ? first->as_int() : 28);
}

void read_windows(const Json& root, Config& config) {
  const Windows windows = config.family->windows;
  config.windows.resize(layer_count_from(root.at("num_hidden_layers")));
  if (windows == Windows::kNever || is_null(root, "sliding_window")) return;
  if (windows == Windows::kLaterLayers && !flag_or(root, "use_sliding_window", false)) return;
  const int64_t window = size_or(root, "sliding_window", config.family->defaults.window);
  for (size_t layer = 0; layer < config.windows.size(); ++layer) {
    config.windows[layer] = is_windowed(root, windows, layer) ? window : 0;
  }
}

bool gates_with_gelu(const Json& root, const Family& family) {
  const Json* name = root.find(family.is_gemma ? "hidden_activation" : "hidden_act");
  if (name == nullptr) return family.is_gemma;
  if (is_one_of(name->as_string(), {"gelu_pytorch_tanh", "gelu_new"})) return true;
  if (!is_one_of(name->text, {"silu", "swish"})) refuse_setting(*name);
  return false;
}

void read_biases(const Json& root, Config& config) {
  const Family& family = *config.family;
  const bool has_biases = flag_or(root, "attention_bias", false);
  config.qkv_biases = presence_of(family.has_qkv_biases || has_biases);
  config.attention_output_bias = presence_of(has_biases && !family.has_qkv_biases);
  config.feed_forward_biases = presence_of(flag_or(root, "mlp_bias", false));
}

}  // namespace

Config config_of_checkpoint(const Json& whole) {
  // Gemma 3's larger models also see images, and keep the settings of their decoder apart.
  const bool is_nested = whole.at("model_type").as_string() == "gemma3";
  const Family& family = family_of_model_type(is_nested ? "gemma3_text" : whole.string_at("model_type"));
  const Json& root = is_nested ? whole.at("text_config") : whole;
  refuse_unknown_settings(whole);
  refuse_unknown_settings(root);

  const Defaults& defaults = family.defaults;
  Config config = {.family = &family};
  config.vocabulary_size = size_or(root, "vocab_size", 0);
  config.hidden_size = size_from(root.at("hidden_size"));
  config.feed_forward_size = size_from(root.at("intermediate_size"));
  config.heads = size_or(root, "num_attention_heads", defaults.heads);
  const bool has_default_groups = defaults.kv_heads > 0 && !is_null(root, "num_key_value_heads");
  config.kv_heads = size_or(root, "num_key_value_heads", has_default_groups ? defaults.kv_heads : config.heads);
  config.head_size =
      size_or(root, "head_dim", defaults.head_size > 0 ? defaults.head_size : config.hidden_size / config.heads);
  config.context_length = size_or(root, "max_position_embeddings", defaults.context_length);
  config.epsilon = positive_or(root, "rms_norm_eps", defaults.epsilon);
  config.attention_scale = 1 / std::sqrt(family.is_gemma ? positive_or(root, "query_pre_attn_scalar", 256)
                                                         : static_cast<double>(config.head_size));
  config.logit_cap = family.is_gemma ? positive_or(root, "final_logit_softcapping", 0) : 0;
  config.gates_with_gelu = gates_with_gelu(root, family);
  config.norm_offset = family.is_gemma ? 1 : 0;
  config.output_matrix = presence_of(!flag_or(root, "tie_word_embeddings", family.is_gemma));
  read_biases(root, config);
  read_windows(root, config);
  read_rotaries(root, config);
  return config;
}

}  // namespace weft::decoders
