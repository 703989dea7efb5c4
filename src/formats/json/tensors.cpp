// Tensors in JSON: as numbers that a person can read, or as base64 where there are too many to read.
#include <cmath>

#include "core/convert.h"
#include "formats/elements.h"
#include "formats/json/graph_json.h"

namespace weft {
namespace {

constexpr size_t kMostListed = 1024;
constexpr std::string_view kBase64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr TypeSet kRealTypes = kFloatTypes | kTinyFloatTypes;

void append_base64(std::string& out, const Tensor& bytes) {
  uint32_t bits = 0;
  int pending = 0;
  for (const uint8_t byte : std::span(bytes.data<uint8_t>(), bytes.bytes())) {
    bits = bits << 8 | byte;
    for (pending += 8; pending >= 6; pending -= 6) out += kBase64[bits >> (pending - 6) & 63];
  }
  if (pending == 0) return;
  out += kBase64[bits << (6 - pending) & 63];
  out += pending == 2 ? "==" : "=";
}

Tensor from_base64(const Json& json, DType dtype, const Shape& shape) {
  std::string_view text = json.as_string();
  text = text.substr(0, text.find_last_not_of('=') + 1);
  const int64_t size = static_cast<int64_t>(text.size()) * 6 / 8;
  if (dtype == DType::kString || size != packed_bytes(dtype, shape.product())) {
    json.refuse(format("{} bytes do not make {} {}", size, dtype, shape));
  }
  uint8_t digits[256] = {};
  for (size_t i = 0; i < kBase64.size(); ++i) digits[static_cast<uint8_t>(kBase64[i])] = static_cast<uint8_t>(i + 1);
  Tensor tensor(dtype, shape);
  std::byte* next = tensor.data();
  uint32_t bits = 0;
  int pending = 0;
  for (const char c : text) {
    const uint32_t digit = digits[static_cast<uint8_t>(c)];
    if (digit == 0) json.expected("base64");
    bits = bits << 6 | (digit - 1);
    pending += 6;
    if (pending < 8) continue;
    pending -= 8;
    *next++ = static_cast<std::byte>(bits >> pending);
  }
  unpack_elements_in_place(tensor);
  return tensor;
}

// The shape of nested lists, by their first items.
Shape nesting_of(const Json& data) {
  Shape shape;
  for (const Json* list = &data; list != nullptr && list->kind == Json::Kind::kArray;
       list = list->children.empty() ? nullptr : list->children.data()) {
    shape.push_back(static_cast<Dim>(list->children.size()));
  }
  return shape;
}

void flatten(const Json& data, std::span<const Dim> dims, std::vector<const Json*>& elements) {
  if (dims.empty()) return elements.push_back(&data);
  if (static_cast<Dim>(data.items().size()) != dims[0]) {
    data.refuse(format("this list has {} items, but the first beside it has {}", data.items().size(), dims[0]));
  }
  for (const Json& item : data.items()) flatten(item, dims.subspan(1), elements);
}

void store_number(const Json& json, Tensor& tensor, size_t index) {
  const DType dtype = tensor.dtype();
  std::byte* target = tensor.data() + index * width_of(dtype);
  if (is_in(dtype, kRealTypes)) {
    const double value = json.as_real();
    return convert(DType::kFloat64, &value, dtype, target, 1, {.saturate = false, .rounding = PowerRounding::kNearest});
  }
  const int64_t value = dtype == DType::kBool     ? int64_t{json.as_bool()}
                        : dtype == DType::kUint64 ? static_cast<int64_t>(json.as_uint())
                                                  : json.as_int();
  convert(DType::kInt64, &value, dtype, target, 1);
  if (width_of(dtype) < sizeof value && tensor.int_at(index) != value)
    json.refuse(format("{} does not fit {}", value, dtype));
}

void append_element(std::string& out, const Tensor& tensor, size_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return append_json_string(out, tensor.string_at(index));
  if (dtype == DType::kFloat64) return append_json_real(out, tensor.real_at(index));
  if (is_in(dtype, kRealTypes)) return append_json_real(out, static_cast<float>(tensor.real_at(index)));
  if (dtype == DType::kBool) {
    out += tensor.int_at(index) != 0 ? "true" : "false";
  } else if (dtype == DType::kUint64 && tensor.data<int64_t>()[index] < 0) {
    const uint64_t value = tensor.data<uint64_t>()[index];
    out += format("\"{}{}\"", value / 10, value % 10);
  } else {
    append_json_int(out, tensor.int_at(index));
  }
}

}  // namespace

Tensor tensor_from_json(const Json& json) {
  // A bare number or list is float32.
  const bool is_bare = json.kind != Json::Kind::kObject;
  DType dtype = DType::kFloat32;
  Shape shape = Shape::unknown_rank();
  if (!is_bare) {
    json.allow_keys("dtype shape data base64");
    const ValueType type = type_from_json(json);
    if (type.dtype != DType::kUnknown) dtype = type.dtype;
    shape = type.shape;
    if (shape.has_rank() && !shape.is_static()) json.at("shape").refuse("every dimension of a tensor must be a size");
    if (const Json* base64 = json.find("base64")) {
      if (json.find("data") != nullptr || !shape.has_rank()) base64->refuse("expected a shape beside it, and no data");
      return from_base64(*base64, dtype, shape);
    }
  }
  const Json& data = is_bare ? json : json.at("data");
  const Shape nesting = nesting_of(data);
  std::vector<const Json*> elements;
  flatten(data, nesting.dims(), elements);
  if (!shape.has_rank()) shape = nesting;
  if (shape.product() != nesting.product() || (nesting.rank() > 1 && shape != nesting)) {
    data.refuse(format("data of shape {} does not fit the shape {}", nesting, shape));
  }
  if (dtype == DType::kString) {
    std::vector<std::string> strings(elements.size());
    for (size_t i = 0; i < elements.size(); ++i) strings[i] = elements[i]->as_string();
    return Tensor::from_strings(shape, strings);
  }
  Tensor tensor(dtype, shape);
  for (size_t i = 0; i < elements.size(); ++i) store_number(*elements[i], tensor, i);
  return tensor;
}

std::string tensor_to_json(const Tensor& tensor) {
  std::string out = type_to_json(ValueType::tensor(tensor.dtype(), tensor.shape()));
  out.pop_back();
  if (tensor.count() > kMostListed && tensor.dtype() != DType::kString) {
    out += ", \"base64\": \"";
    append_base64(out, stored_bytes(tensor));
    out += "\"}";
    return out;
  }
  out += ", \"data\": [";
  for (size_t i = 0; i < tensor.count(); ++i) {
    if (i > 0) out += ", ";
    append_element(out, tensor, i);
  }
  out += "]}";
  return out;
}

}  // namespace weft
