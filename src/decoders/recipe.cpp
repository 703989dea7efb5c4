#include "decoders/recipe.h"

#include <algorithm>
#include <charconv>

#include "decoders/weights.h"

namespace weft::decoders {
namespace {

bool is_named(std::string_view name, const char* WeightNames::* role) {
  return name.ends_with(format(".{}.weight", kCheckpointNames.*role)) ||
         name.ends_with(format(".{}.weight", kGgufNames.*role));
}

int64_t layer_of(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_of("0123456789"), name.size()));
  int64_t layer = 0;
  std::from_chars(name.data(), name.data() + name.size(), layer);
  return layer;
}

}  // namespace

const kernels::GgmlType& plain_type(DType type) {
  return *kernels::find_ggml_type(type == DType::kInt4 ? "Q4_0" : "Q8_0");
}

bool Recipe::is_value(std::string_view name) { return is_named(name, &WeightNames::value); }
bool Recipe::is_down(std::string_view name) { return is_named(name, &WeightNames::down); }

Recipe::Recipe(const Narrowing& narrowing, const MatrixSizes& sizes)
    : type_(narrowing.type), is_for_onnx_(narrowing.is_for_onnx) {
  // llama.cpp's output matrix is Q6_K, a bit for each weight more than ours, or Q8_0 if its rows do not allow that.
  constexpr int64_t kSuperBlock = 256;
  const int64_t saved_bits = sizes.output * (sizes.hidden_size % kSuperBlock == 0 ? 1 : 3);
  // The rest is left for the tokenizer, which takes more room as JSON.
  int64_t spare_bits = is_for_onnx_ ? 0 : saved_bits / 4 * 3;
  const auto afford = [&](int64_t weights) {
    const int64_t layers = weights > 0 ? std::min(sizes.layers, spare_bits / weights) : 0;
    spare_bits -= layers * weights;
    return layers;
  };
  wide_values_ = afford(sizes.value);
  wide_downs_ = afford(sizes.down);
}

const kernels::GgmlType& Recipe::type_for(std::string_view name, bool is_output) const {
  if (type_ != DType::kInt4 || (is_output && is_for_onnx_)) return plain_type(DType::kInt8);
  const bool is_wide = is_output || layer_of(name) < (is_value(name) ? wide_values_ : is_down(name) ? wide_downs_ : 0);
  return is_wide ? *kernels::find_ggml_type("Q5_0") : plain_type(DType::kInt4);
}

}  // namespace weft::decoders
