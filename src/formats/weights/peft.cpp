#include "formats/weights/peft.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/checked.h"
#include "formats/json/document.h"
#include "formats/weights/safetensors.h"
#include "ops/invoke.h"

namespace weft {
namespace {

constexpr std::string_view kPrefix = "base_model.model.", kDownSuffix = ".lora_A.weight", kUpSuffix = ".lora_B.weight";
constexpr uint64_t kMostConfigBytes = 1 << 20;

// These are read, or only matter to training or to PEFT itself.
constexpr const char* kKnownSettings =
    "peft_type r lora_alpha use_rslora target_modules exclude_modules layers_to_transform layers_pattern auto_mapping "
    "base_model_name_or_path revision task_type inference_mode lora_dropout fan_in_fan_out megatron_core peft_version "
    "qalora_group_size eva_config ensure_weight_tying";

bool is_off(const Json& setting) {
  switch (setting.kind) {
    case Json::Kind::kNull: return true;
    case Json::Kind::kBool: return !setting.as_bool();
    case Json::Kind::kString: return setting.text == "none";
    default: return !setting.is_number() && setting.children.empty();
  }
}

// The other ways to start an adapter change the base model's weights too.
bool leaves_base_alone(const Json& start) {
  return start.kind == Json::Kind::kBool || is_one_of(start.text, {"gaussian", "eva", "orthogonal"});
}

Adapter read_config(ByteSource& file) {
  if (file.size() > kMostConfigBytes) fail(ErrorCode::kLimit, "it has {} bytes, too many for its kind", file.size());
  const Json config = parse_json(read_text(file, 0, file.size()));
  if (const std::string& kind = config.at("peft_type").as_string(); kind != "LORA") {
    fail(ErrorCode::kUnsupported, "its peft_type is \"{}\": expected \"LORA\"", kind);
  }
  for (const Json& setting : config.members()) {
    if (find_word(kKnownSettings, setting.key) >= 0 || is_off(setting)) continue;
    if (setting.key == "init_lora_weights" && leaves_base_alone(setting)) continue;
    fail(ErrorCode::kUnsupported, "it uses the setting \"{}\", which weftnn does not have", setting.key);
  }
  const auto is_on = [&](const char* name) { return config.find(name) != nullptr && !is_off(config.at(name)); };
  Adapter adapter = {config.at("r").as_int(), config.at("lora_alpha").as_real(), is_on("use_rslora")};
  if (adapter.rank < 1) config.at("r").expected("a positive number");
  if (!std::isfinite(adapter.alpha)) config.at("lora_alpha").expected("a finite number");
  // A text there is a regular expression.
  const Json* targets = config.find("target_modules");
  const Json* layers = config.find("layers_to_transform");
  if (targets != nullptr && targets->kind == Json::Kind::kArray && !is_on("exclude_modules") && layers == nullptr) {
    for (const Json& target : targets->items()) adapter.targets.push_back(target.as_string());
  }
  return adapter;
}

void read_updates(ByteSource& file, Adapter& adapter) {
  std::map<std::string, LowRankUpdate> by_module;
  for (const StoredWeight& stored : read_safetensors(file)) {
    const std::string& name = stored.name;
    if (name.contains(".base_layer.")) {
      fail(ErrorCode::kUnsupported, "it has the whole matrix \"{}\": save it with save_embedding_layers=False", name);
    }
    const bool is_down = name.ends_with(kDownSuffix);
    if (!name.starts_with(kPrefix) || name.size() <= kPrefix.size() + kUpSuffix.size() ||
        (!is_down && !name.ends_with(kUpSuffix)) || stored.shape.rank() != 2) {
      fail(ErrorCode::kUnsupported, "it has the tensor \"{}\", which is no low-rank matrix of a linear layer", name);
    }
    if (stored.shape[is_down ? 0 : 1] != adapter.rank) {
      fail(ErrorCode::kInvalidModel, "\"{}\" has shape {}, but the adapter's rank is {}", name, stored.shape,
           adapter.rank);
    }
    Tensor tensor(stored.dtype, stored.shape);
    file.read(stored.offset, {tensor.data(), tensor.bytes()});
    LowRankUpdate& update = by_module[name.substr(kPrefix.size(), name.size() - kPrefix.size() - kUpSuffix.size())];
    (is_down ? update.down : update.up) = convert_fast(tensor, DType::kFloat32);
  }
  if (by_module.empty()) fail(ErrorCode::kInvalidModel, "it has no tensors");
  for (auto& [module, update] : by_module) {
    update.module = module;
    if (!update.down || !update.up)
      fail(ErrorCode::kInvalidModel, "\"{}\" is missing", update.up ? update.down_name() : update.up_name());
    adapter.updates.push_back(std::move(update));
  }
}

}  // namespace

std::string LowRankUpdate::down_name() const { return format("{}{}{}", kPrefix, module, kDownSuffix); }
std::string LowRankUpdate::up_name() const { return format("{}{}{}", kPrefix, module, kUpSuffix); }

double Adapter::scale() const { return alpha / (is_stabilized ? std::sqrt(rank) : static_cast<double>(rank)); }

bool is_targeted(std::string_view module, std::string_view target) {
  return module == target || module.ends_with(format(".{}", target));
}

Adapter read_adapter(ByteSource& config, ByteSource& weights) {
  const char* file = "adapter_config.json";
  try {
    Adapter adapter = read_config(config);
    file = "adapter_model.safetensors";
    read_updates(weights, adapter);
    return adapter;
  } catch (Error& error) {
    error.message = format("{}: {}", file, error.message);
    throw;
  }
}

std::string adapter_config(const Adapter& adapter, bool is_decoder, std::string_view base_model) {
  std::string text = "{\n  \"peft_type\": \"LORA\",\n  \"base_model_name_or_path\": ";
  append_json_text(text, base_model);
  text += format(",\n  \"task_type\": {},\n  \"r\": {},\n  \"lora_alpha\": ", is_decoder ? "\"CAUSAL_LM\"" : "null",
                 adapter.rank);
  append_json_real(text, adapter.alpha);
  text += ",\n  \"lora_dropout\": 0.0,\n  \"target_modules\": [";
  for (const char* separator = ""; const LowRankUpdate& update : adapter.updates) {
    text += format("{}\n    ", std::exchange(separator, ","));
    append_json_text(text, update.module);
  }
  return text + "\n  ]\n}\n";
}

std::string adapter_weights(const Adapter& adapter) {
  std::string header = R"({"__metadata__":{"format":"pt"})", data;
  const auto add = [&](const std::string& name, const Tensor& matrix) {
    header += ',';
    append_json_text(header, name);
    header += R"(:{"dtype":"F32","shape":)";
    header += format("[{},{}],\"data_offsets\":[{},{}]", matrix.size(0), matrix.size(1), data.size(),
                     data.size() + matrix.bytes());
    header += '}';
    data.append(reinterpret_cast<const char*>(matrix.data()), matrix.bytes());
  };
  for (const LowRankUpdate& update : adapter.updates) {
    add(update.down_name(), update.down);
    add(update.up_name(), update.up);
  }
  header += '}';
  header.resize(round_up(header.size(), sizeof(uint64_t)), ' ');
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

}  // namespace weft
