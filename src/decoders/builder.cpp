#include "decoders/builder.h"

#include <cmath>
#include <limits>

#include "ops/attention/inputs.h"
#include "ops/expr/builder_scope.h"
#include "ops/expr/idioms.h"
#include "ops/linear/layers.h"

namespace weft::decoders {
namespace {

using namespace expr;

Var real(double value) { return constant(Tensor::scalar(DType::kFloat32, value)); }

Var reals(std::span<const double> values) {
  const std::vector<float> floats(values.begin(), values.end());
  return constant(Tensor::from_floats(floats));
}

// The cosines and sines of the new tokens' angles, [batch, tokens, pairs].
struct Angles {
  Var cos, sin;
};

class DecoderBuilder {
 public:
  DecoderBuilder(const Config& config, Weights& weights, Graph& graph)
      : config_(config), family_(*config.family), weights_(weights), names_(weights.names()), scope_(graph) {}

  void build() {
    const Var ids = add_input("input_ids", DType::kInt64, {batch_, tokens_});
    const Var mask = add_input("attention_mask", DType::kInt64, {batch_, total_});
    const Var positions =
        add_input("position_ids", DType::kInt64, {batch_, tokens_}, Tensor::scalar(DType::kInt64, -1).view({1, 1}));
    // The logits come first among the outputs.
    outputs_.emplace_back();
    std::vector<Cache> pasts;
    for (size_t layer = 0; layer < config_.windows.size(); ++layer) pasts.push_back(add_past(layer));
    describe_tokens(ids, mask, positions, pasts[0].key);

    const Dim vocabulary = config_.vocabulary_size > 0 ? config_.vocabulary_size : kUnknownDim;
    Matrix matrix = use_matrix(names_.embedding, {vocabulary, config_.hidden_size});
    Var x = apply(kEmbeddingOp, ids, matrix);
    if (family_.is_gemma) x = x * real(std::sqrt(static_cast<double>(config_.hidden_size)));
    for (size_t layer = 0; layer < pasts.size(); ++layer) x = add_layer(x, layer, pasts[layer]);

    x = normalize(x, names_.final_norm, config_.hidden_size);
    if (is_stored(config_.output_matrix, format("{}.weight", names_.output))) {
      matrix = use_matrix(names_.output, {matrix.rows, config_.hidden_size});
    }
    scope_.name = names_.output;
    Var logits = apply(kLinearOp, x, matrix);
    if (config_.logit_cap > 0) logits = op("Tanh", logits / real(config_.logit_cap)) * real(config_.logit_cap);
    outputs_[0] = port_of(logits, "logits", {batch_, tokens_, matrix.rows});
    scope_.graph.set_inputs(std::move(inputs_));
    scope_.graph.set_outputs(std::move(outputs_));
  }

 private:
  struct Cache {
    Var key, value;
  };
  struct Matrix {
    Var stored;
    Dim rows;
    Attributes attributes;
  };

  Var add_input(const std::string& name, DType dtype, const Shape& shape, const Tensor& fallback = {}) {
    inputs_.push_back({.value = scope_.graph.add_value(name),
                       .name = name,
                       .declared = ValueType::tensor(dtype, shape),
                       .fallback = fallback ? std::make_shared<Constant>(fallback) : nullptr});
    return scope_.var(inputs_.back().value);
  }

  Port port_of(Var value, const std::string& name, const Shape& shape) {
    scope_.graph.set_name(scope_.id(value), name);
    return {.value = scope_.id(value), .name = name, .declared = ValueType::tensor(DType::kFloat32, shape)};
  }

  Cache add_past(size_t layer) {
    const Shape shape = {batch_, config_.kv_heads, past_, config_.head_size};
    const Var key = add_input(format("past_key_values.{}.key", layer), DType::kFloat32, shape);
    return {key, add_input(format("past_key_values.{}.value", layer), DType::kFloat32, shape)};
  }

  // What all layers need to know of the new tokens: their angles, and which keys they may see.
  void describe_tokens(Var ids, Var mask, Var given_positions, Var past) {
    scope_.name = "positions";
    const Var first = size_of(past, 2), count = size_of(ids, 1), total = first + count;
    const Var places = op("Range", squeeze(first, 0), squeeze(total, 0), integer(1));
    const Var positions = where(given_positions < integer(0), places, given_positions);
    const Var columns = unsqueeze(cast(op("Expand", positions, shape_of(ids)), DType::kFloat32), {2});
    Var length = total;
    if (!config_.rotary.long_frequencies.empty()) {
      length = op("Max", total, add_input(kTextLengthInput, DType::kInt64, {1}, Tensor::zeros(DType::kInt64, {1})));
    }
    angles_ = angles_of(config_.rotary, columns, length);
    const bool is_same = config_.windowed_rotary.frequencies.empty() || config_.windowed_rotary == config_.rotary;
    windowed_angles_ = is_same ? angles_ : angles_of(config_.windowed_rotary, columns, length);

    // Padding may be anywhere, so every sequence counts as whole, and a bias hides it.
    scope_.name = "attention_mask";
    const Var batch = size_of(ids, 0);
    const Var bias = where(equal(mask, integer(0)), real(std::numeric_limits<float>::lowest()), real(0));
    const Var by_query = reshape(bias, {batch, ints({1, 1}), total});
    mask_bias_ = op("Expand", by_query, concat({batch, ints({1}), count, total}));
    total_length_ = cast(squeeze(total, 0), DType::kInt32);
    last_keys_ = cast(op("Expand", total - integer(1), batch), DType::kInt32);
  }

  static Angles angles_of(const Rotary& rotary, Var positions, Var text_length) {
    require_finite(rotary);
    Var frequencies = reals(rotary.frequencies);
    if (!rotary.long_frequencies.empty()) {
      frequencies = where(text_length > integer(rotary.short_length), reals(rotary.long_frequencies), frequencies);
    }
    const Var angles = positions * frequencies;
    const auto scaled = [&](Var x) { return rotary.magnitude == 1 ? x : x * real(rotary.magnitude); };
    const Var cos = scaled(op("Cos", angles));
    return {cos, scaled(op("Sin", angles))};
  }

  bool is_stored(Presence presence, const std::string& name) const {
    return presence == Presence::kIfStored ? weights_.has(name) : presence == Presence::kPresent;
  }

  Matrix use_matrix(const std::string& module, const Shape& shape) {
    const std::string name = module + ".weight";
    const Weight& weight = weights_.use(name, shape);
    Matrix matrix = {scope_.var(scope_.graph.add_constant(weight.constant, name)), weight.shape[0]};
    if (weight.ggml_type != nullptr) matrix.attributes.set_string("ggml_type", weight.ggml_type->name);
    scope_.name = module;
    return matrix;
  }

  Var use_vector(const std::string& name, int64_t size, float offset = 0) {
    Tensor vector = weights_.use_vector(name, size).clone();
    for (float& element : vector.span<float>()) element += offset;
    return scope_.var(scope_.graph.add_constant(std::move(vector), name));
  }

  static Var apply(const char* layer, Var x, const Matrix& matrix, Var bias = {}) {
    const Var inputs[] = {x, matrix.stored, bias};
    return op_outputs(layer, inputs, 1, {}, &matrix.attributes)[0];
  }

  Var project(Var x, const std::string& module, const Shape& shape, Presence has_bias) {
    const Var bias = is_stored(has_bias, module + ".bias") ? use_vector(module + ".bias", shape[0]) : Var();
    return apply(kLinearOp, x, use_matrix(module, shape), bias);
  }

  // One product that gives several results side by side.
  Vars project_fused(Var x, const std::string& module, const Shape& sizes, Presence has_bias) {
    Dim rows = 0;
    for (const Dim size : sizes) rows += size;
    const Var inputs[] = {project(x, module, {rows, config_.hidden_size}, has_bias), ints(sizes.dims())};
    return op_outputs("Split", inputs, sizes.rank(), {{"axis", 2}});
  }

  Var normalize(Var x, const std::string& module, int64_t size) {
    scope_.name = module;
    return op("RMSNormalization", {x, use_vector(module + ".weight", size, config_.norm_offset)},
              {{"epsilon", static_cast<float>(config_.epsilon)}});
  }

  // Queries or keys, [batch, tokens, heads * size].
  Var embed_heads(Var x, int64_t heads, const std::string& norm, const Angles& angles) {
    if (family_.normalizes_heads) {
      x = normalize(op("Reshape", x, ints({0, 0, heads, config_.head_size})), norm, config_.head_size);
      x = op("Reshape", x, ints({0, 0, heads * config_.head_size}));
    }
    scope_.name = in_layer("rotary");
    return op("RotaryEmbedding", {x, angles.cos, angles.sin},
              {{"num_heads", heads},
               {"rotary_embedding_dim", 2 * static_cast<int64_t>(config_.rotary.frequencies.size())},
               {"interleaved", config_.interleaves_rotary ? 1 : 0}});
  }

  Vars project_heads(Var x) {
    const Dim kv_size = config_.kv_heads * config_.head_size;
    const Shape sizes = {config_.heads * config_.head_size, kv_size, kv_size};
    const std::string fused = in_layer(names_.query_key_value);
    if (family_.fuses_projections || weights_.has(fused + ".weight")) {
      return project_fused(x, fused, sizes, config_.qkv_biases);
    }
    Vars parts;
    for (const char* name : {names_.query, names_.key, names_.value}) {
      parts.push_back(project(x, in_layer(name), {sizes[parts.size()], config_.hidden_size}, config_.qkv_biases));
    }
    return parts;
  }

  Var attend(Var x, const Cache& past) {
    using namespace group_query_inputs;
    const int64_t window = config_.windows[layer_];
    const Angles& angles = window > 0 ? windowed_angles_ : angles_;
    Vars inputs = project_heads(x);
    inputs[kQuery] = embed_heads(inputs[kQuery], config_.heads, in_layer(names_.query_norm), angles);
    inputs[kKey] = embed_heads(inputs[kKey], config_.kv_heads, in_layer(names_.key_norm), angles);
    inputs.insert(inputs.end(), {past.key, past.value, last_keys_, total_length_});
    inputs.resize(kBias);
    inputs.push_back(mask_bias_);
    scope_.name = in_layer("attention");
    const Vars results = op_outputs("com.microsoft.GroupQueryAttention", inputs, 3,
                                    {{"num_heads", config_.heads},
                                     {"kv_num_heads", config_.kv_heads},
                                     {"scale", static_cast<float>(config_.attention_scale)},
                                     {"local_window_size", window > 0 ? window : int64_t{-1}}});
    const Shape present = {batch_, config_.kv_heads, total_, config_.head_size};
    outputs_.push_back(port_of(results[1], format("present.{}.key", layer_), present));
    outputs_.push_back(port_of(results[2], format("present.{}.value", layer_), present));
    return project(results[0], in_layer(names_.attention_output),
                   {config_.hidden_size, config_.heads * config_.head_size}, config_.attention_output_bias);
  }

  Var feed_forward(Var x) {
    const Dim size = config_.feed_forward_size;
    const Presence biases = config_.feed_forward_biases;
    Vars parts;
    if (family_.fuses_projections) {
      parts = project_fused(x, in_layer(names_.gate_and_up), {size, size}, biases);
    } else {
      for (const char* name : {names_.gate, names_.up}) {
        parts.push_back(project(x, in_layer(name), {size, config_.hidden_size}, biases));
      }
    }
    scope_.name = in_layer("gate");
    const Var gate = parts[0];
    const Var open =
        config_.gates_with_gelu ? op("Gelu", {gate}, {{"approximate", "tanh"}}) : gate * op("Sigmoid", gate);
    return project(open * parts[1], in_layer(names_.down), {config_.hidden_size, size}, biases);
  }

  Var add_layer(Var x, size_t layer, const Cache& past) {
    layer_ = layer;
    const auto norm = [&](Var value, const char* name) {
      return normalize(value, in_layer(name), config_.hidden_size);
    };
    const bool is_gemma = family_.is_gemma;
    const Var attended = attend(norm(x, names_.attention_norm), past);
    x = x + (is_gemma ? norm(attended, names_.attention_result_norm) : attended);
    const Var fed = feed_forward(norm(x, is_gemma ? names_.gemma_feed_forward_norm : names_.feed_forward_norm));
    return x + (is_gemma ? norm(fed, names_.feed_forward_result_norm) : fed);
  }

  std::string in_layer(const char* name) const { return format("{}.{}.{}", names_.layer_prefix, layer_, name); }

  const Config& config_;
  const Family& family_;
  Weights& weights_;
  const WeightNames& names_;
  BuilderScope scope_;
  const Dim batch_ = named_symbol("batch_size");
  const Dim tokens_ = named_symbol("sequence_length");
  const Dim past_ = named_symbol("past_sequence_length");
  const Dim total_ = named_symbol("total_sequence_length");
  std::vector<Port> inputs_, outputs_;
  Angles angles_, windowed_angles_;
  Var mask_bias_, total_length_, last_keys_;
  size_t layer_ = 0;
};

}  // namespace

Model build_decoder(const Config& config, Weights& weights) {
  Model model;
  model.graph.name = config.family->model_type;
  DecoderBuilder(config, weights, model.graph).build();
  weights.require_all_used();
  model.metadata.properties.emplace_back(kContextLengthKey, format("{}", config.context_length));
  if (!config.rotary.long_frequencies.empty()) {
    model.metadata.properties.emplace_back(kShortLengthKey, format("{}", config.rotary.short_length));
  }
  return model;
}

}  // namespace weft::decoders
