#include "tiny_decoder.h"

#include <algorithm>

#include "core/checked.h"
#include "decoders/config.h"
#include "decoders/weights.h"

namespace weft::testing {
namespace {

constexpr Dim kVocabulary = 3, kHeads = 2, kHeadSize = 4;

// Any run of such bytes is small positive floats of each width, so the weights stay valid wherever a mutation moves
// them.
std::string draw_data(Dice& dice, size_t count) {
  std::string bytes(count, '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(dice.between(0x2c, 0x3b)); });
  return bytes;
}

struct NamedShape {
  std::string name;
  Shape shape;
};

struct Decoder {
  Decoder(Dice& dice, const decoders::Family& family) : family(family) {
    // Rows of 32 and of 256 can be quantised. Only one layer of those fits in a seed.
    const size_t kind = dice.below(4);
    hidden = kind == 0 ? 32 : 4;
    feed_forward = kind == 1 ? 256 : 3;
    layers = kind < 2 ? 1 : dice.between(1, 2);
    kv_heads = dice.between(1, kHeads);
    is_tied = dice.one_in(2);
  }

  std::vector<NamedShape> weights(const decoders::WeightNames& names) const {
    std::vector<NamedShape> all = {{format("{}.weight", names.embedding), {kVocabulary, hidden}},
                                   {format("{}.weight", names.final_norm), {hidden}}};
    if (!is_tied) all.push_back({format("{}.weight", names.output), {kVocabulary, hidden}});
    for (Dim layer = 0; layer < layers; ++layer) {
      for (const auto& [name, shape] : layer_weights(names)) {
        all.push_back({format("{}.{}.{}", names.layer_prefix, layer, name), shape});
      }
    }
    return all;
  }

  std::vector<NamedShape> layer_weights(const decoders::WeightNames& names) const {
    std::vector<NamedShape> all;
    const auto add = [&](std::initializer_list<const char*> modules, const Shape& shape, bool has_bias = false) {
      for (const char* name : modules) {
        all.push_back({format("{}.weight", name), shape});
        if (has_bias) all.push_back({format("{}.bias", name), {shape[0]}});
      }
    };
    add({names.attention_norm, family.is_gemma ? names.gemma_feed_forward_norm : names.feed_forward_norm}, {hidden});
    if (family.is_gemma) add({names.attention_result_norm, names.feed_forward_result_norm}, {hidden});
    if (family.normalizes_heads) add({names.query_norm, names.key_norm}, {kHeadSize});
    if (family.fuses_projections) {
      add({names.query_key_value}, {(kHeads + 2 * kv_heads) * kHeadSize, hidden});
      add({names.gate_and_up}, {2 * feed_forward, hidden});
    } else {
      add({names.query}, {kHeads * kHeadSize, hidden}, family.has_qkv_biases);
      add({names.key, names.value}, {kv_heads * kHeadSize, hidden}, family.has_qkv_biases);
      add({names.gate, names.up}, {feed_forward, hidden});
    }
    add({names.attention_output}, {hidden, kHeads * kHeadSize});
    add({names.down}, {hidden, feed_forward});
    return all;
  }

  // Whether its matrices fit in a seed as float32.
  bool is_small() const { return feed_forward < 256; }

  const decoders::Family& family;
  Dim hidden, feed_forward, layers, kv_heads;
  bool is_tied;
};

class GgufWriter {
 public:
  void add_int(std::string_view key, int64_t value) { add(key, kUint32, bytes_of(static_cast<uint32_t>(value))); }
  void add_real(std::string_view key, float value) { add(key, kFloat32, bytes_of(value)); }
  void add_text(std::string_view key, std::string_view value) { add(key, kString, with_length(value)); }
  void add_flags(std::string_view key, size_t count) { add_list(key, kBool, count, std::string(count, '\1')); }
  void add_texts(std::string_view key, std::initializer_list<std::string_view> values) {
    std::string items;
    for (const std::string_view value : values) items += with_length(value);
    add_list(key, kString, values.size(), items);
  }

  void add_tensor(const NamedShape& weight, bool may_be_float32, Dice& dice) {
    constexpr uint32_t kF32 = 0, kF16 = 1, kBF16 = 30;
    const auto& [name, shape] = weight;
    uint32_t number = may_be_float32 && dice.one_in(2) ? kF32 : dice.pick({kF16, kBF16});
    size_t bytes = shape.count() * (number == kF32 ? 4 : 2);
    const kernels::GgmlType type = dice.pick(kernels::kGgmlTypes);
    if (shape.rank() == 2 && shape.size(1) % type.block_size() == 0) {
      number = type.number;
      bytes = shape.count() / type.block_size() * type.block_bytes;
    }
    tensors_ += with_length(name) + bytes_of(static_cast<uint32_t>(shape.rank()));
    for (size_t axis = shape.rank(); axis-- > 0;) tensors_ += bytes_of(shape[axis]);
    tensors_ += bytes_of(number) + bytes_of<uint64_t>(data_.size());
    data_ += draw_data(dice, round_up(bytes, kAlignment));
    ++tensor_count_;
  }

  std::string finish(Dice& dice) const {
    const std::string header =
        "GGUF" + bytes_of(uint32_t{3}) + bytes_of(tensor_count_) + bytes_of(key_count_) + keys_ + tensors_;
    const size_t padding = round_up(header.size(), kAlignment) - header.size();
    return header + draw_data(dice, padding) + data_ + draw_data(dice, kAlignment + dice.below(3));
  }

 private:
  static constexpr uint32_t kUint32 = 4, kFloat32 = 6, kBool = 7, kString = 8, kArray = 9;
  static constexpr size_t kAlignment = 32;

  void add(std::string_view key, uint32_t code, const std::string& value) {
    keys_ += with_length(key) + bytes_of(code) + value;
    ++key_count_;
  }
  void add_list(std::string_view key, uint32_t code, uint64_t count, const std::string& items) {
    add(key, kArray, bytes_of(code) + bytes_of(count) + items);
  }

  std::string keys_, tensors_, data_;
  uint64_t key_count_ = 0, tensor_count_ = 0;
};

void add_settings(GgufWriter& file, const Decoder& decoder, Dice& dice) {
  const auto own = [&](const char* key) { return format("{}.{}", decoder.family.architecture, key); };
  file.add_text("general.architecture", decoder.family.architecture);
  if (dice.one_in(2)) file.add_text("general.type", "model");
  if (dice.one_in(2)) file.add_int("general.alignment", 32);
  file.add_int(own("context_length"), 16);
  file.add_int(own("embedding_length"), decoder.hidden);
  file.add_int(own("feed_forward_length"), decoder.feed_forward);
  file.add_int(own("block_count"), decoder.layers);
  file.add_int(own("attention.head_count"), kHeads);
  file.add_int(own("attention.head_count_kv"), decoder.kv_heads);
  file.add_int(own("attention.key_length"), kHeadSize);
  file.add_real(own("attention.layer_norm_rms_epsilon"), 1e-5F);
  if (dice.one_in(2)) file.add_real(own("rope.freq_base"), 100);
  if (dice.one_in(2)) file.add_int(own("rope.dimension_count"), kHeadSize);
  if (dice.one_in(4)) file.add_real(own("final_logit_softcapping"), 30);
  if (dice.one_in(2)) {
    file.add_text(own("rope.scaling.type"), dice.pick({"none", "linear", "yarn", "longrope"}));
    file.add_real(own("rope.scaling.factor"), 4);
    file.add_int(own("rope.scaling.original_context_length"), 4);
  }
  if (decoder.family.windows != decoders::Windows::kLaterLayers && dice.one_in(2)) {
    const std::string pattern = own("attention.sliding_window_pattern");
    file.add_int(own("attention.sliding_window"), 2);
    dice.one_in(2) ? file.add_int(pattern, 2) : file.add_flags(pattern, static_cast<size_t>(decoder.layers));
  }
  file.add_texts("tokenizer.ggml.tokens", {"a", "\"\n", "\xc3"});
  file.add_int("tokenizer.ggml.eos_token_id", 2);
}

std::string json_object(const std::vector<std::string>& members) {
  std::string text = "{";
  for (const std::string& member : members) text += (text.size() > 1 ? "," : "") + member + "\n";
  return text + "}\n";
}

std::string member(std::string_view key, const auto& value) { return format("\"{}\":{}", key, value); }
std::string text_member(std::string_view key, std::string_view value) { return format("\"{}\":\"{}\"", key, value); }

// Each suits any family, and has keys of its own.
constexpr const char* kOptionalSettings[] = {
    R"("architectures":["TinyForCausalLM"])",
    R"("max_position_embeddings":16)",
    R"("rms_norm_eps":1e-5)",
    R"("rope_theta":100,"rope_local_base_freq":10,"partial_rotary_factor":1.0)",
    R"("hidden_act":"silu","hidden_activation":"gelu_pytorch_tanh")",
    R"("attention_bias":false,"mlp_bias":false,"quantization_config":null)",
    R"("sliding_window":2,"use_sliding_window":true,"max_window_layers":1,"sliding_window_pattern":2)",
    R"("layer_types":["sliding_attention","full_attention"])",
    R"("query_pre_attn_scalar":4,"final_logit_softcapping":30)",
};

constexpr const char* kRotarySettings[] = {
    R"("rope_scaling":null)",
    R"("rope_scaling":{"type":"linear","factor":2})",
    R"("rope_scaling":{"rope_type":"llama3","factor":8,"original_max_position_embeddings":8,)"
    R"("low_freq_factor":1,"high_freq_factor":4})",
    R"("rope_scaling":{"type":"yarn","factor":4,"beta_fast":32,"mscale":1,"mscale_all_dim":2,"truncate":false})",
    R"("rope_scaling":{"type":"longrope","original_max_position_embeddings":4,"short_factor":[1,2],)"
    R"("long_factor":[3,4]})",
    R"("rope_parameters":{"full_attention":{"rope_type":"default"},"sliding_attention":{"rope_theta":10}})",
};

std::string draw_config(const Decoder& decoder, Dice& dice) {
  std::vector<std::string> members = {text_member("model_type", decoder.family.model_type),
                                      member("vocab_size", kVocabulary),
                                      member("hidden_size", decoder.hidden),
                                      member("intermediate_size", decoder.feed_forward),
                                      member("num_hidden_layers", decoder.layers),
                                      member("num_attention_heads", kHeads),
                                      member("num_key_value_heads", decoder.kv_heads),
                                      member("head_dim", kHeadSize),
                                      member("tie_word_embeddings", decoder.is_tied ? "true" : "false"),
                                      dice.pick(kRotarySettings)};
  for (const char* setting : kOptionalSettings) {
    if (dice.one_in(2)) members.emplace_back(setting);
  }
  std::string config = json_object(members);
  if (!decoder.family.is_gemma || dice.one_in(2)) return config;
  return json_object({text_member("model_type", "gemma3"), member("text_config", config)});
}

}  // namespace

std::vector<std::string> draw_gguf(Dice& dice) {
  const Decoder decoder(dice,
                        decoders::family_of_architecture(dice.pick({"llama", "qwen2", "qwen3", "gemma3", "phi3"})));
  std::vector<NamedShape> weights = decoder.weights(decoders::kGgufNames);
  if (dice.one_in(4)) {
    weights.push_back({"rope_freqs.weight", {kHeadSize / 2}});
  } else if (dice.one_in(3)) {
    weights.push_back({"rope_factors_short.weight", {kHeadSize / 2}});
    weights.push_back({"rope_factors_long.weight", {kHeadSize / 2}});
  }
  const size_t count = dice.one_in(4) ? 2 : 1;
  std::vector<std::string> files;
  for (size_t index = 0; index < count; ++index) {
    GgufWriter file;
    if (index == 0) add_settings(file, decoder, dice);
    if (count > 1) {
      file.add_int("split.no", static_cast<int64_t>(index));
      file.add_int("split.count", static_cast<int64_t>(count));
      file.add_int("split.tensors.count", std::ssize(weights));
    }
    for (size_t i = index; i < weights.size(); i += count) file.add_tensor(weights[i], decoder.is_small(), dice);
    files.push_back(file.finish(dice));
  }
  return files;
}

Checkpoint draw_checkpoint(Dice& dice) {
  const Decoder decoder(
      dice, decoders::family_of_model_type(dice.pick({"llama", "mistral", "qwen2", "qwen3", "gemma3_text", "phi3"})));
  std::vector<std::string> tensors = {R"("__metadata__":{"format":"pt"})"};
  std::string data;
  for (const auto& [name, shape] : decoder.weights(decoders::kCheckpointNames)) {
    const bool is_wide = decoder.is_small() && dice.one_in(2);
    const size_t start = data.size();
    data += draw_data(dice, shape.count() * (is_wide ? 4 : 2));
    const char* dtype = is_wide ? "F32" : dice.pick({"F16", "BF16"});
    const std::string offsets = format("[{},{}]", start, data.size());
    tensors.push_back(member(name, "{" + text_member("dtype", dtype) + "," + member("shape", shape) + "," +
                                       member("data_offsets", offsets) + "}"));
  }
  const std::string index =
      json_object({member("weight_map", json_object({text_member("model.norm.weight", "model-1.safetensors")}))});
  const std::string config = draw_config(decoder, dice);
  return {config, dice.one_in(4) ? index : "", with_length(json_object(tensors)) + data};
}

}  // namespace weft::testing
