#include "ops/context.h"

#include "ops/invoke.h"

namespace weft {

bool OpContext::has_attr(const char* name) const { return find_attribute(op_, attributes_, name) != nullptr; }

const Attribute& OpContext::attr(const char* name) const {
  const Attribute* attribute = find_attribute(op_, attributes_, name);
  if (attribute == nullptr) fail(ErrorCode::kInvalidModel, "the attribute \"{}\" is missing", name);
  return *attribute;
}

int64_t OpContext::attr_int(const char* name) const { return attr(name).as_int(); }
bool OpContext::attr_flag(const char* name) const { return attr_int(name) != 0; }
float OpContext::attr_float(const char* name) const { return attr(name).as_float(); }
std::string_view OpContext::attr_string(const char* name) const { return attr(name).as_string(); }
std::span<const int64_t> OpContext::attr_ints(const char* name) const { return attributes_.get_ints(name); }

int OpContext::attr_choice(const char* name, const char* choices) const {
  const std::string_view value = attr_string(name);
  const int position = find_word(choices, value);
  if (position < 0) reject("attribute \"{}\" is \"{}\": expected one of {}", name, value, choices);
  return position;
}

std::span<const float> OpContext::attr_floats(const char* name) const {
  const Attribute* attribute = attributes_.find(name);
  return attribute != nullptr ? attribute->as_floats() : std::span<const float>();
}

std::span<const std::string> OpContext::attr_strings(const char* name) const {
  const Attribute* attribute = attributes_.find(name);
  return attribute != nullptr ? attribute->as_strings() : std::span<const std::string>();
}

const ValueType& InferContext::input(size_t index) const {
  static const ValueType unknown;
  return has_input(index) ? inputs_[index].type : unknown;
}

const Tensor* InferContext::constant(size_t index) const {
  if (!has_input(index)) return nullptr;
  if (!op().infer_reads.contains(index)) {
    fail(ErrorCode::kEngineFailed, "{} reads input {} in `infer`, but lacks it in `infer_reads`", op().name, index);
  }
  return inputs_[index].tensor;
}

Shape InferContext::dims(size_t index) const {
  if (!has_input(index)) return Shape::unknown_rank();
  require_type(index, kIntegerTypes);
  const Operand& operand = inputs_[index];
  const Tensor* tensor = constant(index);
  if (tensor == nullptr && operand.contents != nullptr) return *operand.contents;
  const Dim count = operand.type.shape.product();
  if (!is_known(count)) return Shape::unknown_rank();
  Shape list = Shape::filled(to_size(count), kUnknownDim);
  for (size_t i = 0; tensor != nullptr && i < list.rank(); ++i) {
    // A real number that looks like a symbol is absurd as a size, and clamps the same as a bound if moved a little.
    const int64_t element = tensor->int_at(i);
    list[i] = is_known(element) ? element : kUnknownDim + 1;
  }
  return list;
}

std::optional<int64_t> InferContext::constant_int(size_t index) const {
  require_scalar(index);
  if (const Tensor* tensor = constant(index)) return tensor->int_at(0);
  const Shape* contents = has_input(index) ? inputs_[index].contents : nullptr;
  if (contents != nullptr && is_known(contents->dim(0))) return contents->dim(0);
  return std::nullopt;
}

void InferContext::require_type(size_t index, TypeSet allowed) const {
  if (dtype(index) == DType::kUnknown || is_in(dtype(index), allowed)) return;
  std::string names;
  for (TypeSet rest = allowed & kAllTypes; rest != 0; rest &= rest - 1) {
    if (!names.empty()) names += (rest & (rest - 1)) == 0 ? " or " : ", ";
    append_to(names, static_cast<DType>(__builtin_ctz(rest)));
  }
  reject("input {} is {}: expected {}", index, dtype(index), names);
}

DType InferContext::require_same_type(size_t first, size_t last, TypeSet allowed) const {
  DType common = DType::kUnknown;
  for (size_t i = first; i < last && i < input_count(); ++i) {
    require_type(i, common == DType::kUnknown ? allowed : types(common));
    if (common == DType::kUnknown) common = dtype(i);
  }
  return common;
}

void InferContext::require_rank(size_t index, size_t min, size_t max) const {
  const Shape& given = shape(index);
  if (!given.has_rank() || (given.rank() >= min && given.rank() <= max)) return;
  const char* pattern = min == max ? "{}" : (max >= kMaxRank ? "{} or more" : "{} to {}");
  reject("input {} has shape {}: expected rank {}", index, given, format(pattern, min, max));
}

void InferContext::require_shape(size_t index, const Shape& expected) const {
  if (shapes_conflict(shape(index), expected))
    reject("input {} has shape {}: expected {}", index, shape(index), expected);
}

void InferContext::require_scalar(size_t index) const {
  if (dims_conflict(shape(index).product(), 1))
    reject("input {} has shape {}: expected one element", index, shape(index));
}

void InferContext::require_broadcasts_to(size_t index, const Shape& target) const {
  const Shape& given = shape(index);
  if (!given.has_rank() || !target.has_rank()) return;
  bool fits = given.rank() <= target.rank();
  for (int64_t axis = -1; fits && -axis <= static_cast<int64_t>(given.rank()); --axis) {
    fits = given.dim(axis) == 1 || !dims_conflict(given.dim(axis), target.dim(axis));
  }
  if (!fits) reject("input {} has shape {}: expected one that broadcasts to {}", index, given, target);
}

void InferContext::set_output(size_t index, const ValueType& type) {
  if (index < outputs_.size()) outputs_[index] = type;
}

void InferContext::set_output(size_t index, DType dtype, const Shape& shape) {
  set_output(index, ValueType::tensor(dtype, shape));
}

const Tensor& RunContext::input(size_t index) const {
  if (!has_input(index)) reject("input {} is missing", index);
  return inputs_[index].tensor();
}

Tensor& RunContext::output(size_t index) { return output(index, output_types_[index].shape); }

Tensor& RunContext::output(size_t index, const Shape& shape) {
  if (index >= outputs_.size()) fail(ErrorCode::kEngineFailed, "the operator has no output {}", index);
  Value& output = outputs_[index];
  if (output) return output.tensor();
  const DType dtype = output_types_[index].dtype;
  for (size_t i = 0; index == 0 && dtype != DType::kString && i < inputs_.size() && i < 8; ++i) {
    if ((op().in_place >> i & 1) == 0 || inputs_[i].kind() != ValueKind::kTensor) continue;
    const Tensor& donor = inputs_[i].tensor();
    if (donor.buffer().unique() && donor.dtype() != DType::kString && width_of(donor.dtype()) == width_of(dtype) &&
        static_cast<Dim>(donor.count()) == shape.product()) {
      output = donor.view(shape).reinterpreted(dtype);
      return output.tensor();
    }
  }
  output = Tensor(dtype, shape);
  return output.tensor();
}

void RunContext::set_output(size_t index, Value value) {
  if (index < outputs_.size()) outputs_[index] = std::move(value);
}

Tensor RunContext::apply(const char* op, std::initializer_list<Tensor> inputs, const Attributes& attributes) {
  std::vector<Value> values(inputs.begin(), inputs.end());
  const OpDef& definition = require_op(op);
  std::vector<Value> outputs(definition.outputs.min);
  check_signature(definition, attributes, values.size(), outputs.size());
  Invoker().invoke(definition, attributes, values, outputs, nullptr, state_);
  return std::move(outputs[0].tensor());
}

void PackContext::set_packed(std::unique_ptr<Packed> packed, std::initializer_list<size_t> replaced) {
  packed_ = std::move(packed);
  for (const size_t index : replaced) {
    if (constant(index) != nullptr) replaced_ |= uint32_t{1} << index;
  }
}

}  // namespace weft
