#include "decoders/weights.h"

#include <algorithm>
#include <cmath>

#include "ops/invoke.h"
#include "ops/linear/layers.h"
#include "ops/packed_source.h"

namespace weft::decoders {
namespace {

// Of a matrix that is narrowed, so many weights are held as floats at a time.
constexpr Dim kWeightsAtOnce = 1 << 18;

[[noreturn]] void refuse_values(const StoredWeight& stored) {
  fail(ErrorCode::kInvalidModel, "\"{}\" is damaged: it holds values that are huge or not finite", stored.name);
}

// Packed at once, a large matrix leaves its memory to the weights that are read after it. Packed with the rest of the
// model, it would be held twice on top of them all.
std::shared_ptr<Constant> packed_constant(const Tensor& rows, const kernels::GgmlType& type) {
  auto constant = std::make_shared<Constant>(rows);
  constant->release(
      std::make_shared<PackedSource>(std::make_shared<GgmlWeights>(rows, type), kLayerWeights, rows.dtype()));
  return constant;
}

MatrixSizes sizes_of(const Config& config) {
  return {.output = config.vocabulary_size * config.hidden_size,
          .value = config.family->fuses_projections ? 0 : config.kv_heads * config.head_size * config.hidden_size,
          .down = config.feed_forward_size * config.hidden_size,
          .hidden_size = config.hidden_size,
          .layers = std::ssize(config.windows)};
}

}  // namespace

const WeightNames kCheckpointNames = {
    .embedding = "model.embed_tokens",
    .final_norm = "model.norm",
    .output = "lm_head",
    .layer_prefix = "model.layers",
    .attention_norm = "input_layernorm",
    .query = "self_attn.q_proj",
    .key = "self_attn.k_proj",
    .value = "self_attn.v_proj",
    .query_key_value = "self_attn.qkv_proj",
    .query_norm = "self_attn.q_norm",
    .key_norm = "self_attn.k_norm",
    .attention_output = "self_attn.o_proj",
    .feed_forward_norm = "post_attention_layernorm",
    .gate = "mlp.gate_proj",
    .up = "mlp.up_proj",
    .gate_and_up = "mlp.gate_up_proj",
    .down = "mlp.down_proj",
    .attention_result_norm = "post_attention_layernorm",
    .gemma_feed_forward_norm = "pre_feedforward_layernorm",
    .feed_forward_result_norm = "post_feedforward_layernorm",
};

const WeightNames kGgufNames = {
    .embedding = "token_embd",
    .final_norm = "output_norm",
    .output = "output",
    .layer_prefix = "blk",
    .attention_norm = "attn_norm",
    .query = "attn_q",
    .key = "attn_k",
    .value = "attn_v",
    .query_key_value = "attn_qkv",
    .query_norm = "attn_q_norm",
    .key_norm = "attn_k_norm",
    .attention_output = "attn_output",
    .feed_forward_norm = "ffn_norm",
    .gate = "ffn_gate",
    .up = "ffn_up",
    .gate_and_up = "ffn_up",
    .down = "ffn_down",
    .attention_result_norm = "post_attention_norm",
    .gemma_feed_forward_norm = "ffn_norm",
    .feed_forward_result_norm = "post_ffw_norm",
};

Weights::Weights(const WeightNames& names, const Config& config, const Narrowing& narrowing)
    : names_(names),
      narrow_to_(narrowing.type),
      rules_(narrowing),
      recipe_(narrowing, sizes_of(config)),
      is_tied_(config.output_matrix != Presence::kPresent) {}

bool Weights::narrow(const std::string& name, const StoredWeight& stored, ByteSource& file, Weight& weight) {
  const std::optional<DType> ruled = rules_.type_for(name, name.substr(0, name.rfind('.')));
  const DType type = ruled.value_or(narrow_to_);
  if (type == DType::kFloat16 && stored.dtype == DType::kFloat32) {
    Tensor floats(stored.dtype, stored.shape);
    file.read(stored.offset, {floats.data(), floats.bytes()});
    constexpr float kLargestHalf = 65504;
    const bool fits = std::ranges::all_of(floats.span<float>(), [](float x) { return std::abs(x) <= kLargestHalf; });
    weight.constant = std::make_shared<Constant>(fits ? convert_fast(floats, type) : floats);
    return true;
  }
  if (!is_in(type, types(DType::kInt8, DType::kInt4)) || stored.shape.size(1) % kernels::kGgmlGroup != 0) return false;
  const bool is_output = name.starts_with(names_.output) || (is_tied_ && name.starts_with(names_.embedding));
  weight = read_narrowed(stored, file, ruled ? plain_type(type) : recipe_.type_for(name, is_output));
  return true;
}

Weight Weights::read_narrowed(const StoredWeight& stored, ByteSource& file, const kernels::GgmlType& type) const {
  const StoredWeight narrowed = {.shape = stored.shape, .dtype = DType::kUint8, .ggml_type = &type};
  Tensor blocks(DType::kUint8, narrowed.stored_shape());
  const Dim count = stored.shape[0], length = stored.shape[1];
  const Dim at_once = std::max<Dim>(kWeightsAtOnce / length, 1);
  uint64_t offset = stored.offset;
  for (Dim first = 0; first < count; first += at_once) {
    Tensor rows(stored.dtype, {std::min(at_once, count - first), length});
    file.read(offset, {rows.data(), rows.bytes()});
    offset += rows.bytes();
    if (!quantize_rows(rows, type, blocks.data<uint8_t>() + to_size(first) * blocks.size(1))) refuse_values(stored);
  }
  return {packed_constant(blocks, type), stored.shape, &type};
}

void Weights::read(const std::string& name, const StoredWeight& stored, ByteSource& file, const std::string& location) {
  const auto [entry, is_new] = weights_.try_emplace(name, nullptr, stored.shape, stored.ggml_type);
  if (!is_new) fail(ErrorCode::kInvalidModel, "the weight \"{}\" is stored twice", name);
  Weight& weight = entry->second;
  const bool is_matrix = stored.shape.rank() == 2 && stored.shape.product() > 0;
  if (is_matrix && stored.ggml_type == nullptr && narrow(name, stored, file, weight)) return;
  if (is_matrix) weight.constant = file.defer(location, stored.offset, stored.dtype, stored.stored_shape());
  if (weight.constant) return;
  Tensor tensor(stored.dtype, stored.stored_shape());
  file.read(stored.offset, {tensor.data(), tensor.bytes()});
  if (const kernels::GgmlType* type = stored.ggml_type) {
    if (!kernels::has_finite_scales(*type, tensor.data<uint8_t>(), tensor.count() / type->block_bytes)) {
      refuse_values(stored);
    }
  }
  weight.constant = is_matrix && stored.ggml_type != nullptr ? packed_constant(tensor, *stored.ggml_type)
                                                             : std::make_shared<Constant>(std::move(tensor));
}

const Weight& Weights::use(const std::string& name, const Shape& shape) {
  const auto found = weights_.find(name);
  if (found == weights_.end()) fail(ErrorCode::kInvalidModel, "the weight \"{}\" is missing", name);
  Weight& weight = found->second;
  if (shapes_conflict(weight.shape, shape) || weight.shape.product() == 0) {
    fail(ErrorCode::kInvalidModel, "the weight \"{}\" has shape {}, but the model's settings need {}", name,
         weight.shape, shape);
  }
  weight.is_used = true;
  return weight;
}

Tensor Weights::use_vector(const std::string& name, int64_t size) {
  const Weight& weight = use(name, {size});
  if (weight.ggml_type != nullptr) {
    fail(ErrorCode::kUnsupported, "\"{}\" has the type {}: expected floats for a vector", name, weight.ggml_type->name);
  }
  return convert_fast(weight.constant->tensor(), DType::kFloat32);
}

void Weights::require_all_used() const {
  rules_.require_all_matched();
  for (const auto& [name, weight] : weights_) {
    if (weight.is_used) continue;
    fail(ErrorCode::kUnsupported, "the model has the weight \"{}\", for which its family and settings have no place",
         name);
  }
}

}  // namespace weft::decoders
