#include "ops/quantized/narrowing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/checked.h"
#include "core/error.h"

namespace weft {
namespace {

bool matches(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (size_t found = 0;;) {
    name.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return name.ends_with(pattern);
    found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
  }
}

// An input that the samples happen to lack still counts a little.
std::vector<float> importance_of(const Tensor& moments, size_t length) {
  constexpr float kLeastShare = 0.05F;
  std::vector<float> importance(length, 1);
  for (size_t i = 0; moments && i < length; ++i) importance[i] = moments.data<float>()[i * length + i];
  const float mean = std::accumulate(importance.begin(), importance.end(), 0.0F) / static_cast<float>(length);
  for (float& each : importance) each = mean > 0 ? each / mean + kLeastShare : 1;
  return importance;
}

}  // namespace

std::optional<DType> NarrowingRules::type_for(std::string_view name, std::string_view reader) {
  if (first_name_.empty()) first_name_ = name;
  std::optional<DType> type;
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (!matches(rules_[i].pattern, name) && (reader.empty() || !matches(rules_[i].pattern, reader))) continue;
    have_matched_[i] = true;
    if (!type) type = rules_[i].type;
  }
  return type;
}

void NarrowingRules::require_all_matched() const {
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (have_matched_[i]) continue;
    fail(ErrorCode::kInvalidInput, "the pattern \"{}\" matches the whole name of no large weight of floats{}",
         rules_[i].pattern, first_name_.empty() ? "" : format(", such as \"{}\"", first_name_));
  }
}

NarrowMatrix::NarrowMatrix(const Tensor& rows, const kernels::Grid& grid, const Tensor& moments)
    : scales(DType::kFloat32, {rows.shape()[0], static_cast<Dim>(ceil_div(rows.size(1), grid.block))}),
      zeros(DType::kInt8, scales.shape()),
      quants(DType::kInt8, rows.shape()),
      matrix_{grid, rows.size(0), rows.size(1), scales.data<float>(), zeros.data<int8_t>(), quants.data<int8_t>()} {
  kernels::choose_scales(rows.data<float>(), importance_of(moments, rows.size(1)).data(), matrix_);
  if (!moments) {
    kernels::round_to_nearest(rows.data<float>(), matrix_);
  } else if (is_sound()) {
    kernels::round_for_inputs(rows.data<float>(), moments.clone().data<float>(), matrix_);
  }
}

bool NarrowMatrix::is_sound() const {
  return std::ranges::all_of(scales.span<float>(), [](float scale) { return std::isfinite(scale); });
}

Tensor NarrowMatrix::widened() const {
  Tensor weights(DType::kFloat32, quants.shape());
  kernels::widen_rounded(matrix_, weights.data<float>());
  return weights;
}

}  // namespace weft
