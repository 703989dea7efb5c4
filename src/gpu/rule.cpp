#include "gpu/rule.h"

#include <utility>

namespace weft::gpu {
namespace {

constinit const RuleRegistration* first_registration = nullptr;

}  // namespace

View Step::view(size_t index) {
  if (!has_input(index)) return {};
  if (const View* view = view_of(values_[index])) return *view;
  // A copy, since reading a KV cache makes it dense.
  return upload(Value(values_[index]).tensor());
}

View Step::reshape(const View& view, const Shape& shape) {
  const View same = view.reshaped(shape);
  return same ? same : dense(view).reshaped(shape);
}

void Step::give(size_t index, const View& view) {
  if (index < output_count()) set_output(index, value_of(view, output_type(index).dtype));
}

View Step::result(size_t index) {
  const View view = allocate(output_shape(index));
  give(index, view);
  return view;
}

void Step::rehearse(FunctionRef<void()> dispatch) {
  if (!std::exchange(prepared_.expects_other_sizes, false)) return;
  queue_.is_rehearsing = true;
  try {
    dispatch();
  } catch (...) {
    queue_.is_rehearsing = false;
    throw;
  }
  queue_.is_rehearsing = false;
}

RuleRegistration::RuleRegistration(std::span<const Rule> rules) noexcept
    : rules_(rules), next_(std::exchange(first_registration, this)) {}

const Rule* find_rule(std::string_view op) {
  for (const RuleRegistration* file = first_registration; file != nullptr; file = file->next_) {
    for (const Rule& rule : file->rules_) {
      if (op == rule.op) return &rule;
    }
  }
  return nullptr;
}

}  // namespace weft::gpu
