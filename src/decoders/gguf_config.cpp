// The keys of a GGUF file that start with its architecture's name.
#include <cmath>

#include "decoders/config.h"
#include "ops/op.h"

namespace weft::decoders {
namespace {

constexpr const char* kKnownKeys =
    "vocab_size context_length embedding_length feed_forward_length block_count final_logit_softcapping "
    "tensor_data_layout attention.head_count attention.head_count_kv attention.key_length attention.value_length "
    "attention.layer_norm_rms_epsilon attention.layer_norm_epsilon attention.causal attention.scale "
    "attention.sliding_window attention.sliding_window_pattern rope.dimension_count rope.freq_base rope.freq_base_swa "
    "rope.scale_linear rope.scaling.type rope.scaling.factor rope.scaling.attn_factor rope.scaling.finetuned "
    "rope.scaling.original_context_length rope.scaling.yarn_attn_factor rope.scaling.yarn_beta_fast "
    "rope.scaling.yarn_beta_slow";

// The file does not say so, but Gemma 3's largest model, which alone has this many layers, scales by another size.
constexpr size_t kLargestGemmaLayers = 62;

// The architecture's keys without their prefix. A number that is zero stands for a setting that is off.
Json own_settings(const Json& settings, std::string_view architecture) {
  const std::string prefix = format("{}.", architecture);
  Json own = {.kind = Json::Kind::kObject, .key = std::string(architecture)};
  for (const Json& setting : settings.members()) {
    if (!setting.key.starts_with(prefix) || (setting.is_number() && setting.as_real() == 0)) continue;
    own.children.push_back(setting);
    const std::string& key = own.children.back().key.erase(0, prefix.size());
    if (find_word(kKnownKeys, key) < 0 || (key == "attention.causal" && !setting.as_bool())) refuse_setting(setting);
  }
  return own;
}

Rotary rotary_of(const Json& own, const Config& config, int64_t size) {
  const double base = positive_or(own, "rope.freq_base", 1e4);
  const double factor = positive_or(own, "rope.scaling.factor", positive_or(own, "rope.scale_linear", 1));
  const Json* type = own.find("rope.scaling.type");
  Rotary rotary = plain_rotary(base, size, config.head_size);
  rotary.short_length = size_or(own, "rope.scaling.original_context_length", config.context_length);
  if (type == nullptr || is_one_of(type->as_string(), {"linear", "longrope"})) {
    scale_linearly(rotary, factor);
  } else if (type->text == "yarn") {
    scale_as_yarn(rotary, base,
                  {.factor = factor,
                   .original_length = static_cast<double>(rotary.short_length),
                   .few_turns = positive_or(own, "rope.scaling.yarn_beta_slow", 1),
                   .many_turns = positive_or(own, "rope.scaling.yarn_beta_fast", 32)},
                  true);
    rotary.magnitude = positive_or(own, "rope.scaling.yarn_attn_factor", yarn_magnitude(factor));
  } else if (type->text != "none") {
    refuse_setting(*type);
  }
  rotary.magnitude *= positive_or(own, "rope.scaling.attn_factor", 1);
  return rotary;
}

void read_windows(const Json& own, Config& config) {
  config.windows.resize(layer_count_from(own.at("block_count")));
  const Json* window = own.find("attention.sliding_window");
  if (window == nullptr) return;
  const Windows windows = config.family->windows;
  // The file would not say which layers have it.
  if (windows == Windows::kLaterLayers && size_from(*window) < config.context_length) refuse_setting(*window);
  const Json* pattern = own.find("attention.sliding_window_pattern");
  for (size_t layer = 0; layer < config.windows.size(); ++layer) {
    bool is_windowed = windows != Windows::kFiveInSix || (layer + 1) % 6 != 0;
    if (pattern != nullptr && pattern->kind == Json::Kind::kArray) {
      if (layer >= pattern->items().size()) pattern->refuse("expected one for each layer");
      is_windowed = pattern->items()[layer].as_bool();
    } else if (pattern != nullptr) {
      is_windowed = (static_cast<int64_t>(layer) + 1) % size_from(*pattern) != 0;
    }
    config.windows[layer] = is_windowed ? size_from(*window) : 0;
  }
}

}  // namespace

Config config_of_gguf(const Json& settings) {
  if (const std::string kind = settings.string_at("general.type"); !kind.empty() && kind != "model") {
    fail(ErrorCode::kUnsupported, "the GGUF file holds no whole model: its general.type is \"{}\"", kind);
  }
  const Family& family = family_of_architecture(settings.at("general.architecture").as_string());
  const Json own = own_settings(settings, family.architecture);
  Config config = {.family = &family};
  config.hidden_size = size_from(own.at("embedding_length"));
  config.feed_forward_size = size_from(own.at("feed_forward_length"));
  config.heads = size_from(own.at("attention.head_count"));
  config.kv_heads = size_or(own, "attention.head_count_kv", config.heads);
  config.head_size = size_or(own, "attention.key_length", config.hidden_size / config.heads);
  if (size_or(own, "attention.value_length", config.head_size) != config.head_size) {
    refuse_setting(own.at("attention.value_length"));
  }
  config.context_length = size_from(own.at("context_length"));
  config.epsilon = positive_or(own, own.at("attention.layer_norm_rms_epsilon").key, 0);
  config.logit_cap = positive_or(own, "final_logit_softcapping", 0);
  config.gates_with_gelu = family.is_gemma;
  config.interleaves_rotary = family.gguf_interleaves_rotary;
  if (family.has_qkv_biases) config.qkv_biases = Presence::kPresent;
  read_windows(own, config);

  const bool is_largest_gemma = family.is_gemma && config.windows.size() == kLargestGemmaLayers;
  const int64_t scaled_size = is_largest_gemma ? config.hidden_size / config.heads : config.head_size;
  config.attention_scale = positive_or(own, "attention.scale", 1 / std::sqrt(static_cast<double>(scaled_size)));
  const int64_t rotated = size_or(own, "rope.dimension_count", config.head_size);
  config.rotary = rotary_of(own, config, rotated);
  if (family.windows == Windows::kFiveInSix) {
    config.windowed_rotary = plain_rotary(positive_or(own, "rope.freq_base_swa", 1e4), rotated, config.head_size);
  }
  return config;
}

}  // namespace weft::decoders
