#include "core/value.h"

#include <cstring>
#include <utility>

#include "core/error.h"

namespace weft {

ValueType ValueType::tensor(DType dtype, const Shape& shape) {
  return {.kind = ValueKind::kTensor, .dtype = dtype, .shape = shape};
}

ValueType ValueType::sequence(DType dtype, const Shape& shape) {
  return {.kind = ValueKind::kSequence, .dtype = dtype, .shape = shape};
}

void append_to(std::string& out, const ValueType& type) {
  if (type.optional) out += "optional ";
  if (type.kind == ValueKind::kSequence) out += "sequence of ";
  if (type.key != DType::kUnknown) out += format("map from {} to ", type.key);
  append_to(out, type.dtype);
  if (type.shape.has_rank()) out += format(" {}", type.shape);
}

Value::Value() = default;
Value::Value(Tensor tensor) : kind_(tensor ? ValueKind::kTensor : ValueKind::kNone), tensor_(std::move(tensor)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept { *this = std::move(other); }
Value& Value::operator=(const Value& other) = default;
Value::~Value() = default;

Value& Value::operator=(Value&& other) noexcept {
  if (this == &other) return *this;
  kind_ = std::exchange(other.kind_, ValueKind::kNone);
  item_dtype_ = other.item_dtype_;
  tensor_ = std::move(other.tensor_);
  items_ = std::move(other.items_);
  cache_ = std::move(other.cache_);
  device_data_ = std::move(other.device_data_);
  return *this;
}

Value Value::sequence(DType dtype, std::vector<Value> items) {
  Value value;
  value.kind_ = ValueKind::kSequence;
  value.item_dtype_ = dtype;
  value.items_ = std::make_shared<std::vector<Value>>(std::move(items));
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  std::vector<Value> pair(2);
  pair[0] = std::move(keys);
  pair[1] = std::move(values);
  const DType dtype = pair[1].tensor().dtype();
  Value value = sequence(dtype, std::move(pair));
  value.kind_ = ValueKind::kMap;
  return value;
}

ValueType Value::type() const {
  if (kind_ == ValueKind::kTensor) return ValueType::tensor(tensor_.dtype(), tensor_.shape());
  if (kind_ == ValueKind::kNone) return {.optional = true};
  ValueType type = {.kind = kind_, .dtype = item_dtype_};
  const Value& first = kind_ == ValueKind::kSequence && !items_->empty() ? items_->front() : *this;
  if (first.kind_ == ValueKind::kMap) type.key = first.map_keys().dtype();
  return type;
}

void Value::require(ValueKind kind) const {
  static constexpr const char* kNames[] = {"nothing", "a tensor", "a sequence", "a map"};
  if (kind_ != kind) {
    fail(ErrorCode::kOperatorFailed, "expected {}, but got {}", kNames[static_cast<size_t>(kind)],
         kNames[static_cast<size_t>(kind_)]);
  }
}

const Tensor& Value::tensor() const {
  require(ValueKind::kTensor);
  if (is_kv_cache()) make_dense();
  if (device_data_) fail(ErrorCode::kEngineFailed, "the tensor is on a device");
  return tensor_;
}

Tensor& Value::tensor() { return const_cast<Tensor&>(std::as_const(*this).tensor()); }

const Shape& Value::shape() const {
  require(ValueKind::kTensor);
  return tensor_.shape();
}

std::span<const Value> Value::items() const {
  require(ValueKind::kSequence);
  return *items_;
}

const Tensor& Value::map_keys() const {
  require(ValueKind::kMap);
  return items_->front().tensor_;
}

const Tensor& Value::map_values() const {
  require(ValueKind::kMap);
  return items_->back().tensor_;
}

std::vector<Value> Value::take_items() {
  require(ValueKind::kSequence);
  std::vector<Value> items = items_.use_count() == 1 ? std::move(*items_) : *items_;
  reset();
  return items;
}

void Value::reset() {
  if (kind_ != ValueKind::kNone) *this = Value();
}

struct Value::Cache {
  Tensor storage;
  size_t taken;  // The most rows that any value has shown. Only a value with that many may take the next ones.

  // The first `rows` of each matrix, in a new tensor whose matrices have `capacity`.
  Tensor copy(size_t rows, size_t capacity) const {
    Tensor target(storage.dtype(), with_rows(storage.shape(), capacity));
    const size_t row = storage.size(-1) * width_of(storage.dtype());
    for (size_t from = 0, to = 0; to < target.bytes(); from += storage.size(-2) * row, to += capacity * row) {
      std::memcpy(target.data() + to, storage.data() + from, rows * row);
    }
    return target;
  }

  static Shape with_rows(Shape shape, size_t rows) {
    shape[shape.rank() - 2] = static_cast<Dim>(rows);
    return shape;
  }
};

Value Value::kv_cache(Tensor tensor) {
  Value value = Tensor::placeholder(tensor.dtype(), tensor.shape());
  const size_t rows = tensor.size(-2);
  value.cache_ = std::make_shared<Cache>(std::move(tensor), rows);
  return value;
}

const Tensor& Value::storage() const { return is_kv_cache() ? cache_->storage : tensor(); }

Value Value::extended(size_t rows) const {
  const size_t kept = tensor_.size(-2);
  // This refuses a size above the limits, so the sum below cannot wrap.
  Value value = Tensor::placeholder(tensor_.dtype(), Cache::with_rows(tensor_.shape(), rows));
  if (cache_->taken == kept && rows <= cache_->storage.size(-2)) {
    value.cache_ = cache_;
    cache_->taken = rows;
  } else {
    value.cache_ = std::make_shared<Cache>(cache_->copy(kept, rows + rows / 4), rows);
  }
  return value;
}

void Value::truncate(size_t rows) {
  if (device_data_) {
    *this = device_data_->shortened(tensor_.rank() - 2, rows);
    return;
  }
  tensor_ = Tensor::placeholder(tensor_.dtype(), Cache::with_rows(tensor_.shape(), rows));
  // The rows after those are free again, unless another value or a tensor shows them.
  if (cache_.use_count() == 1 && cache_->storage.buffer().unique()) cache_->taken = rows;
}

void Value::reserve(size_t rows) {
  const size_t kept = tensor_.size(-2);
  if (rows > cache_->storage.size(-2)) cache_ = std::make_shared<Cache>(cache_->copy(kept, rows), kept);
}

Value Value::on_device(DType dtype, const Shape& shape, std::shared_ptr<const DeviceData> data) {
  Value value = Tensor::placeholder(dtype, shape);
  value.device_data_ = std::move(data);
  return value;
}

void Value::make_dense() const {
  const size_t rows = tensor_.size(-2);
  tensor_ = rows == cache_->storage.size(-2) ? cache_->storage : cache_->copy(rows, rows);
  cache_.reset();
}

}  // namespace weft
