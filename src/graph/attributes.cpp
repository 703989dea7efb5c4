#include "graph/attributes.h"

#include <algorithm>
#include <bit>

#include "core/convert.h"
#include "core/error.h"
#include "graph/graph.h"

namespace weft {

struct Attribute::Payload {
  std::vector<std::string> strings;
  std::vector<int64_t> ints;
  std::vector<float> floats;  // Also a copy of `ints`, for a list of whole numbers that is read as floats.
  Tensor tensor;
  std::shared_ptr<Graph> graph;
  ValueType type;
};

Attribute::Attribute(std::string_view name, AttributeKind kind) : name_(name), kind_(kind) {
  if (kind != AttributeKind::kInt && kind != AttributeKind::kFloat) payload_ = std::make_shared<Payload>();
}

Attribute::Attribute(const Attribute& other) = default;
Attribute::Attribute(Attribute&& other) noexcept = default;
Attribute& Attribute::operator=(const Attribute& other) = default;
Attribute& Attribute::operator=(Attribute&& other) noexcept = default;
Attribute::~Attribute() = default;

Attribute Attribute::of_int(std::string_view name, int64_t value) {
  Attribute attribute(name, AttributeKind::kInt);
  attribute.int_ = value;
  attribute.float_ = static_cast<float>(value);
  return attribute;
}

Attribute Attribute::of_float(std::string_view name, float value) {
  Attribute attribute(name, AttributeKind::kFloat);
  attribute.float_ = value;
  return attribute;
}

Attribute Attribute::of_string(std::string_view name, std::string_view value) {
  Attribute attribute(name, AttributeKind::kString);
  attribute.payload_->strings.emplace_back(value);
  return attribute;
}

Attribute Attribute::of_tensor(std::string_view name, Tensor value) {
  Attribute attribute(name, AttributeKind::kTensor);
  attribute.payload_->tensor = std::move(value);
  return attribute;
}

Attribute Attribute::of_graph(std::string_view name, std::shared_ptr<Graph> value) {
  Attribute attribute(name, AttributeKind::kGraph);
  attribute.payload_->graph = std::move(value);
  return attribute;
}

Attribute Attribute::of_type(std::string_view name, const ValueType& value) {
  Attribute attribute(name, AttributeKind::kType);
  attribute.payload_->type = value;
  return attribute;
}

Attribute Attribute::of_ints(std::string_view name, std::span<const int64_t> values) {
  Attribute attribute(name, AttributeKind::kInts);
  attribute.payload_->ints.assign(values.begin(), values.end());
  return attribute;
}

Attribute Attribute::of_floats(std::string_view name, std::span<const float> values) {
  Attribute attribute(name, AttributeKind::kFloats);
  attribute.payload_->floats.assign(values.begin(), values.end());
  return attribute;
}

Attribute Attribute::of_strings(std::string_view name, std::vector<std::string> values) {
  Attribute attribute(name, AttributeKind::kStrings);
  attribute.payload_->strings = std::move(values);
  return attribute;
}

Attribute Attribute::renamed(std::string_view name) const {
  Attribute copy = *this;
  copy.name_ = name;
  return copy;
}

namespace {

[[noreturn]] void wrong_kind(const Attribute& attribute, AttributeKind expected) {
  static constexpr const char* kNames[] = {"an integer",         "a float",          "a string",
                                           "a tensor",           "a graph",          "a type",
                                           "a list of integers", "a list of floats", "a list of strings"};
  fail(ErrorCode::kInvalidModel, "attribute \"{}\" is {}: expected {}", attribute.name(),
       kNames[static_cast<size_t>(attribute.kind())], kNames[static_cast<size_t>(expected)]);
}

bool same_bits(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }

}  // namespace

const Attribute::Payload& Attribute::payload(AttributeKind kind) const {
  if (kind_ == kind) return *payload_;
  const bool both_lists = kind_ >= AttributeKind::kInts && kind >= AttributeKind::kInts;
  if (!both_lists || !payload_->ints.empty() || !payload_->floats.empty() || !payload_->strings.empty()) {
    wrong_kind(*this, kind);
  }
  return *payload_;
}

int64_t Attribute::as_int() const {
  if (kind_ != AttributeKind::kInt) wrong_kind(*this, AttributeKind::kInt);
  return int_;
}

float Attribute::as_float() const {
  if (payload_) wrong_kind(*this, AttributeKind::kFloat);
  return float_;
}

std::string_view Attribute::as_string() const { return payload(AttributeKind::kString).strings[0]; }
const Tensor& Attribute::as_tensor() const { return payload(AttributeKind::kTensor).tensor; }
const Graph& Attribute::as_graph() const { return *payload(AttributeKind::kGraph).graph; }
const ValueType& Attribute::as_type() const { return payload(AttributeKind::kType).type; }
std::span<const int64_t> Attribute::as_ints() const { return payload(AttributeKind::kInts).ints; }
std::span<const std::string> Attribute::as_strings() const { return payload(AttributeKind::kStrings).strings; }

std::span<const float> Attribute::as_floats() const {
  if (kind_ != AttributeKind::kInts) return payload(AttributeKind::kFloats).floats;
  Payload& lists = *payload_;
  if (lists.floats.empty()) {
    lists.floats.resize(lists.ints.size());
    convert(DType::kInt64, lists.ints.data(), DType::kFloat32, lists.floats.data(), lists.ints.size());
  }
  return lists.floats;
}

Graph& Attribute::edit_graph() {
  const Graph& graph = as_graph();
  if (payload_.use_count() > 1 || payload_->graph.use_count() > 1) {
    *this = of_graph(name_, std::make_shared<Graph>(graph));
  }
  return *payload_->graph;
}

bool Attribute::operator==(const Attribute& other) const {
  if (name_ != other.name_ || kind_ != other.kind_ || int_ != other.int_ || !same_bits(float_, other.float_)) {
    return false;
  }
  if (payload_ == other.payload_) return true;
  const Payload& a = *payload_;
  const Payload& b = *other.payload_;
  if (kind_ == AttributeKind::kFloats) {
    return std::equal(a.floats.begin(), a.floats.end(), b.floats.begin(), b.floats.end(), same_bits);
  }
  return a.strings == b.strings && a.ints == b.ints && a.tensor.identical(b.tensor) && a.graph == b.graph &&
         a.type == b.type;
}

Attributes::Attributes() = default;
Attributes::Attributes(const Attributes& other) = default;
Attributes::Attributes(Attributes&& other) noexcept = default;
Attributes& Attributes::operator=(const Attributes& other) = default;
Attributes& Attributes::operator=(Attributes&& other) noexcept = default;
Attributes::~Attributes() = default;

const Attribute* Attributes::find(std::string_view name) const {
  for (const Attribute& attribute : list_) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

Attribute* Attributes::find(std::string_view name) { return const_cast<Attribute*>(std::as_const(*this).find(name)); }

int64_t Attributes::get_int(std::string_view name, int64_t fallback) const {
  const Attribute* attribute = find(name);
  return attribute != nullptr ? attribute->as_int() : fallback;
}

float Attributes::get_float(std::string_view name, float fallback) const {
  const Attribute* attribute = find(name);
  return attribute != nullptr ? attribute->as_float() : fallback;
}

std::string_view Attributes::get_string(std::string_view name, std::string_view fallback) const {
  const Attribute* attribute = find(name);
  return attribute != nullptr ? attribute->as_string() : fallback;
}

std::span<const int64_t> Attributes::get_ints(std::string_view name) const {
  const Attribute* attribute = find(name);
  return attribute != nullptr ? attribute->as_ints() : std::span<const int64_t>();
}

Attributes& Attributes::set(Attribute attribute) {
  constexpr size_t kMostAttributes = 1024;
  if (Attribute* existing = find(attribute.name())) {
    *existing = std::move(attribute);
    return *this;
  }
  if (list_.size() == kMostAttributes) fail(ErrorCode::kLimit, "a node has more than {} attributes", kMostAttributes);
  list_.push_back(std::move(attribute));
  for (size_t i = list_.size() - 1; i > 0 && list_[i].name() < list_[i - 1].name(); --i) {
    std::swap(list_[i], list_[i - 1]);
  }
  return *this;
}

Attributes& Attributes::set_int(std::string_view name, int64_t value) { return set(Attribute::of_int(name, value)); }

Attributes& Attributes::set_float(std::string_view name, float value) { return set(Attribute::of_float(name, value)); }

Attributes& Attributes::set_string(std::string_view name, std::string_view value) {
  return set(Attribute::of_string(name, value));
}

Attributes& Attributes::set_ints(std::string_view name, std::span<const int64_t> values) {
  return set(Attribute::of_ints(name, values));
}

Attributes& Attributes::set_ints(std::string_view name, std::initializer_list<int64_t> values) {
  return set_ints(name, std::span(values.begin(), values.size()));
}

void Attributes::erase(std::string_view name) {
  if (const Attribute* attribute = find(name)) list_.erase(list_.begin() + (attribute - list_.data()));
}

bool Attributes::operator==(const Attributes& other) const { return list_ == other.list_; }

}  // namespace weft
