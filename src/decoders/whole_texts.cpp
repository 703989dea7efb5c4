#include "decoders/whole_texts.h"

#include <algorithm>

#include "ops/expr/builder_scope.h"
#include "ops/expr/idioms.h"

namespace weft::decoders {
namespace {

using namespace expr;

bool is_past(const Port& port) { return port.name.starts_with("past_key_values."); }

Var value_for(const Port& port, Var ids) {
  const std::string_view input = port.name;
  const Shape& shape = port.declared.shape;
  const auto element = [&](double value) { return constant(Tensor::scalar(port.declared.dtype, value)); };
  if (is_past(port) && shape.rank() == 4 && is_known(shape[1]) && is_known(shape[3])) {
    return op("Expand", element(0), concat({size_of(ids, 0), ints({shape[1], 0, shape[3]})}));
  }
  if (input == "attention_mask") return op("Expand", element(1), shape_of(ids));
  if (is_one_of(input, {"position_ids", "cache_position"})) {
    const Var places = cast(iota(size_of(ids, 1)), port.declared.dtype);
    return shape.rank() == 1 ? places : op("Expand", places, shape_of(ids));
  }
  if (is_one_of(input, {"use_cache_branch", "logits_to_keep", "num_logits_to_keep"})) {
    return constant(Tensor::zeros(port.declared.dtype, Shape::filled(shape.rank(), 1)));
  }
  return {};
}

}  // namespace

bool is_decoder(const Graph& graph) {
  return std::ranges::contains(graph.inputs(), "input_ids", &Port::name) &&
         std::ranges::any_of(graph.inputs(), is_past);
}

bool supply_for_whole_texts(Graph& graph, const Port& input) {
  if (!is_decoder(graph)) return false;
  BuilderScope scope(graph);
  const Var value = value_for(input, scope.var(std::ranges::find(graph.inputs(), "input_ids", &Port::name)->value));
  if (value) graph.add_node({.op = "Identity", .inputs = {scope.id(value)}, .outputs = {input.value}});
  return static_cast<bool>(value);
}

}  // namespace weft::decoders
