#include "decoders/config.h"

#include <cmath>

namespace weft::decoders {
namespace {

constexpr Family kFamilies[] = {
    {.model_type = "llama",
     .architecture = "llama",
     .defaults = {.context_length = 2048},
     .gguf_interleaves_rotary = true},
    // As a GGUF file it is a Llama.
    {.model_type = "mistral",
     .defaults = {.kv_heads = 8, .context_length = 131072, .window = 4096},
     .windows = Windows::kEveryLayer},
    {.model_type = "qwen2",
     .architecture = "qwen2",
     .defaults = {.kv_heads = 32, .context_length = 32768, .window = 4096},
     .windows = Windows::kLaterLayers,
     .has_qkv_biases = true},
    {.model_type = "qwen3",
     .architecture = "qwen3",
     .defaults = {.kv_heads = 32, .head_size = 128, .context_length = 32768, .window = 4096},
     .windows = Windows::kLaterLayers,
     .normalizes_heads = true},
    {.model_type = "gemma3_text",
     .architecture = "gemma3",
     .defaults =
         {.heads = 8, .kv_heads = 4, .head_size = 256, .context_length = 131072, .window = 4096, .rotary_base = 1e6},
     .windows = Windows::kFiveInSix,
     .normalizes_heads = true,
     .is_gemma = true},
    {.model_type = "phi3",
     .architecture = "phi3",
     .defaults = {.context_length = 4096, .epsilon = 1e-5},
     .windows = Windows::kEveryLayer,
     .fuses_projections = true},
};

// Keeps the product of any two sizes far within int64, and each within int32.
constexpr int64_t kMostSize = 1 << 28;
constexpr int64_t kMostLayers = 1024;

const Family& find_family(std::string_view Family::* field, std::string_view name, const char* what) {
  std::string known;
  for (const Family& family : kFamilies) {
    if ((family.*field).empty()) continue;
    if (family.*field == name) return family;
    known += format("{}{}", known.empty() ? "" : ", ", family.*field);
  }
  fail(ErrorCode::kUnsupported, "the {} \"{}\" is not supported: expected one of {}. Use an ONNX export of the model",
       what, name, known);
}

}  // namespace

const Family& family_of_model_type(std::string_view name) {
  return find_family(&Family::model_type, name, "model_type");
}

const Family& family_of_architecture(std::string_view name) {
  return find_family(&Family::architecture, name, "architecture");
}

int64_t size_from(const Json& value) {
  if (value.as_int() <= 0 || value.as_int() > kMostSize) value.expected("a positive size");
  return value.as_int();
}

int64_t size_or(const Json& object, std::string_view name, int64_t fallback) {
  const Json* value = object.find(name);
  return value != nullptr ? size_from(*value) : fallback;
}

double positive_or(const Json& object, std::string_view name, double fallback) {
  const Json* value = object.find(name);
  if (value == nullptr) return fallback;
  if (!std::isnormal(static_cast<float>(value->as_real())) || value->as_real() < 0)
    value->expected("a positive number");
  return value->as_real();
}

void refuse_setting(const Json& setting) {
  const std::string value = setting.kind == Json::Kind::kString ? format(" = \"{}\"", setting.text) : "";
  fail(ErrorCode::kUnsupported, "the setting \"{}\"{} is not supported, and may change the results", setting.key,
       value);
}

size_t layer_count_from(const Json& value) {
  if (size_from(value) > kMostLayers) value.refuse(format("expected at most {} layers", kMostLayers));
  return static_cast<size_t>(value.as_int());
}

}  // namespace weft::decoders
