#include "passes/narrow/narrow_weights.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <unordered_map>

#include "graph/algorithms.h"
#include "ops/invoke.h"
#include "ops/movement/strided.h"
#include "passes/narrow/choices.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// What takes a weight's place. Without `stored`, the weight stays.
struct NarrowForm {
  std::shared_ptr<Constant> stored, scales, zeros;
  Attributes attributes;
};

std::shared_ptr<Constant> constant_of(Tensor tensor) { return std::make_shared<Constant>(std::move(tensor)); }

// float16 would keep few of their digits.
bool has_tiny_scales(const NarrowMatrix& matrix) {
  constexpr float kLeastNormalHalf = 0x1p-14F;
  return std::ranges::all_of(matrix.scales.span<float>(),
                             [](float scale) { return std::abs(scale) < kLeastNormalHalf; });
}

// With the channels first, and all other axes as one.
Tensor as_rows(const Tensor& weight, size_t channel_axis) {
  const Dim channels = weight.shape()[channel_axis];
  return move_axis(weight, channel_axis, 0).view({channels, weight.shape().product() / channels});
}

Tensor from_rows(const Tensor& rows, Shape shape, size_t channel_axis) {
  const Dim channels = shape[channel_axis];
  shape.erase(channel_axis);
  shape.insert(0, channels);
  return move_axis(rows.view(shape), 0, channel_axis);
}

NarrowForm as_blocks(const NarrowMatrix& matrix, const kernels::GgmlType& type) {
  Tensor blocks(DType::kUint8,
                {matrix.scales.shape()[0], matrix.scales.shape()[1] * static_cast<Dim>(type.block_bytes)});
  matrix.store(type, blocks.data<uint8_t>());
  return {.stored = constant_of(blocks), .attributes = Attributes().set_string("ggml_type", type.name)};
}

NarrowForm as_operands(const NarrowMatrix& matrix, const NarrowChoice& choice) {
  const size_t channels = choice.channel_axis;
  const DType scale_type = choice.grid.has_half_scales ? DType::kFloat16 : DType::kFloat32;
  const Tensor quants = from_rows(matrix.quants, choice.constant->shape(), channels);
  const Tensor scales = convert_fast(matrix.scales, scale_type);
  if (choice.type == DType::kInt8) {
    return {.stored = constant_of(quants),
            .scales = constant_of(scales.view({scales.shape()[0]})),
            .attributes = Attributes().set_int("axis", static_cast<int64_t>(channels))};
  }
  return {.stored = constant_of(convert_fast(quants, DType::kUint4)),
          .scales = constant_of(move_axis(scales, 0, channels)),
          .zeros = constant_of(convert_fast(move_axis(matrix.zeros, 0, channels), DType::kUint4)),
          .attributes = Attributes()
                            .set_int("axis", static_cast<int64_t>(1 - channels))
                            .set_int("block_size", static_cast<int64_t>(choice.grid.block))};
}

class Narrower final : public Calibrated {
 public:
  Narrower(std::vector<NarrowChoice> choices, NarrowingProgress progress)
      : choices_(std::move(choices)), forms_(choices_.size()), progress_(progress) {
    for (size_t i = 0; i < choices_.size(); ++i) places_[choices_[i].constant.get()] = i;
  }

  bool wants(const Constant& weight) const override {
    const auto found = places_.find(&weight);
    return found != places_.end() && is_waiting(found->second);
  }

  bool wants_any() const override {
    return std::ranges::any_of(places_, [&](const auto& entry) { return is_waiting(entry.second); });
  }

  Tensor settle(const Constant& weight, const Tensor& moments) override {
    return convert_fast(narrow(places_.at(&weight), moments), weight.dtype());
  }

  void narrow_the_rest() {
    for (size_t i = 0; i < choices_.size(); ++i) {
      if (!forms_[i]) narrow(i, {});
    }
  }

  void replace_in(Graph& graph) const {
    for (ValueId id = 0, limit = graph.value_limit(); id < limit; ++id) {
      const auto found = graph.has_value(id) ? places_.find(graph.value(id).constant.get()) : places_.end();
      if (found == places_.end() || !forms_[found->second]->stored) continue;
      const NarrowForm& form = *forms_[found->second];
      if (!choices_[found->second].is_read_by_layers) {
        put_behind_operator(graph, id, form);
        continue;
      }
      // These operators read narrow weights themselves.
      for (const NodeId reader : graph.value(id).consumers) graph.edit_attributes(reader) = form.attributes;
      graph.set_constant(id, form.stored);
    }
  }

  std::vector<NarrowedWeight> report;

 private:
  // Errors that cancel in a product would only be larger in a table.
  bool is_waiting(size_t i) const {
    const NarrowChoice& choice = choices_[i];
    return !forms_[i] && choice.type != DType::kFloat16 && !choice.is_table && choice.constant->shape().rank() == 2;
  }

  // Returns what the weight now stands for, as float32.
  Tensor narrow(size_t index, Tensor moments) {
    progress_(done_++, choices_.size());
    NarrowChoice& choice = choices_[index];
    Tensor weight = convert_fast(choice.constant->tensor(), DType::kFloat32);
    NarrowForm& form = forms_[index].emplace();
    Tensor restored;
    if (choice.type == DType::kFloat16) {
      form.stored = constant_of(convert_fast(weight, choice.type));
      restored = convert_fast(form.stored->tensor(), DType::kFloat32);
    } else {
      const Tensor rows = as_rows(weight, choice.channel_axis);
      // Another reader may take it along its other axis.
      if (moments && moments.size(0) != rows.size(1)) moments = {};
      NarrowMatrix matrix(rows, choice.grid, moments);
      const bool may_widen_scales = choice.ggml_type == nullptr && choice.constant->dtype() == DType::kFloat32;
      if (may_widen_scales && choice.grid.has_half_scales && (!matrix.is_sound() || has_tiny_scales(matrix))) {
        choice.grid.has_half_scales = false;
        matrix = NarrowMatrix(rows, choice.grid, moments);
      }
      if (!matrix.is_sound()) return weight;
      form = choice.ggml_type != nullptr ? as_blocks(matrix, *choice.ggml_type) : as_operands(matrix, choice);
      restored = from_rows(matrix.widened(), weight.shape(), choice.channel_axis);
    }
    if (report_error(choice, static_cast<bool>(moments), weight, restored)) return restored;
    form = {};
    return weight;
  }

  // Returns false, and reports nothing, if the weight lies outside the range of its new form.
  bool report_error(const NarrowChoice& choice, bool is_calibrated, const Tensor& weight, const Tensor& restored) {
    double worst = 0;
    double errors = 0;
    double norm = 0;
    const auto* rough = restored.data<float>();
    for (const double exact : weight.span<float>()) {
      const double error = std::abs(*rough++ - exact);
      worst = std::max(worst, error);
      errors += error * error;
      norm += exact * exact;
    }
    constexpr double kMostHalfError = 0.01;
    const bool has_vanished = choice.type == DType::kFloat16 && errors > kMostHalfError * kMostHalfError * norm;
    if (!std::isfinite(errors) || has_vanished) return false;
    const size_t bits = choice.type == DType::kFloat16 ? 16 : choice.grid.bits;
    report.push_back({.name = choice.name,
                      .dtype = bits == 16  ? DType::kFloat16
                               : bits == 4 ? DType::kInt4
                                           : DType::kInt8,
                      .bits = bits,
                      .count = weight.count(),
                      .is_calibrated = is_calibrated,
                      .max_error = worst,
                      .relative_error = norm > 0 ? std::sqrt(errors / norm) : 0});
    return true;
  }

  static void put_behind_operator(Graph& graph, ValueId id, const NarrowForm& form) {
    const std::string name = graph.value(id).name;
    const ValueType type = graph.value(id).type;
    const DType dtype = graph.value(id).constant->dtype();
    const auto add = [&](const std::shared_ptr<Constant>& constant, const char* role) {
      const std::string wanted = format("{}_{}", name, role);
      return graph.add_constant(constant, graph.find_value(wanted) == kNoId ? wanted : std::string_view());
    };
    const auto add_floats = [&](const std::shared_ptr<Constant>& constant, const char* role) {
      if (constant->dtype() == dtype) return add(constant, role);
      return emit_typed(graph, "Cast", {add(constant, role)}, Attributes().set_int("to", static_cast<int64_t>(dtype)));
    };
    std::vector<ValueId> inputs;
    if (form.scales) inputs = {add(form.stored, "stored"), add_floats(form.scales, "scale")};
    if (form.zeros) inputs.push_back(add(form.zeros, "zero"));
    const ValueId wide = form.scales ? graph.emit("DequantizeLinear", std::move(inputs), form.attributes)
                                     : add_floats(form.stored, "stored");
    graph.set_type(wide, type);
    graph.replace_uses(id, wide);
    graph.remove_value(id);
    graph.set_name(wide, name);
  }

  std::vector<NarrowChoice> choices_;
  std::vector<std::optional<NarrowForm>> forms_;
  std::unordered_map<const Constant*, size_t> places_;
  NarrowingProgress progress_;
  size_t done_ = 0;
};

}  // namespace

std::vector<NarrowedWeight> narrow_weights(Graph& graph, const Narrowing& narrowing, const Samples* samples,
                                           NarrowingProgress progress) {
  Narrower narrower(choose_narrow_forms(graph, narrowing), progress);
  if (samples != nullptr) calibrate(*samples, narrower);
  narrower.narrow_the_rest();
  edit_each_graph(graph, [&](Graph& current) { narrower.replace_in(current); });
  return std::move(narrower.report);
}

}  // namespace weft
