#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"

namespace weft {

enum class ValueKind : uint8_t {
  kNone,  // As a value, an empty optional or an omitted input. As a type, not known.
  kTensor,
  kSequence,
  kMap,
};

// What is known about a value before it exists. Any part may be unknown.
struct ValueType {
  ValueKind kind = ValueKind::kNone;
  bool optional = false;
  DType dtype = DType::kUnknown;  // Of the tensor, of a sequence's tensors, or of a map's values.
  DType key = DType::kUnknown;    // Of a map, or of the maps in a sequence of maps.
  Shape shape = Shape::unknown_rank();

  static ValueType tensor(DType dtype, const Shape& shape = Shape::unknown_rank());
  static ValueType sequence(DType dtype, const Shape& shape = Shape::unknown_rank());
  bool operator==(const ValueType&) const = default;
};

// "float32 [batch, 3]", "sequence of int64".
void append_to(std::string& out, const ValueType& type);

class Value;

// The elements of a tensor that a device holds. Only the device knows what is inside.
class DeviceData {
 public:
  virtual ~DeviceData() = default;
  // The first `length` along an axis, without a copy.
  virtual Value shortened(size_t axis, size_t length) const = 0;
  // Says that it will grow as a KV cache does.
  virtual void make_kv_cache() const = 0;
};

// A tensor, a sequence, a map, or none. An optional that holds something is simply that thing.
class Value {
 public:
  Value();
  Value(Tensor tensor);
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  // `dtype` is that of the items, which an empty sequence must still know.
  static Value sequence(DType dtype, std::vector<Value> items);
  // Two tensors of rank 1 and equal length.
  static Value map(Tensor keys, Tensor values);

  ValueKind kind() const { return kind_; }
  explicit operator bool() const { return kind_ != ValueKind::kNone; }
  ValueType type() const;

  // Each throws kOperatorFailed for another kind.
  const Tensor& tensor() const;
  Tensor& tensor();
  std::span<const Value> items() const;
  const Tensor& map_keys() const;
  const Tensor& map_values() const;
  // Empties this value and returns its items, without a copy if nothing else holds them.
  std::vector<Value> take_items();

  void reset();

  // A KV cache grows in place along its rows, the last axis but one: its storage has a capacity beyond its length.
  // `tensor` makes a dense copy of it, so only code that wants to spare that copy needs to know. The tensor must be of
  // a float type and of rank 2 or more.
  static Value kv_cache(Tensor tensor);
  bool is_kv_cache() const { return cache_ != nullptr; }
  // These two copy nothing. The storage has the tensor's shape, but perhaps more rows.
  const Shape& shape() const;
  const Tensor& storage() const;
  // For a KV cache: the same, lengthened to `rows`, of which the caller fills the new ones. No row that
  // another value shows is ever changed.
  Value extended(size_t rows) const;
  // For a KV cache: forgets all but its first `rows`, and makes room for so many, respectively.
  void truncate(size_t rows);
  void reserve(size_t rows);

  // A tensor whose elements are on a device. It has a type and a shape, and can be truncated, but `tensor` throws.
  static Value on_device(DType dtype, const Shape& shape, std::shared_ptr<const DeviceData> data);
  const DeviceData* device_data() const { return device_data_.get(); }
  // The elements of a dense tensor in the engine's memory. Null for anything else, a placeholder too.
  const Tensor* elements() const { return tensor_.buffer() ? &tensor_ : nullptr; }

 private:
  struct Cache;

  void require(ValueKind kind) const;
  void make_dense() const;

  ValueKind kind_ = ValueKind::kNone;
  DType item_dtype_ = DType::kUnknown;
  std::shared_ptr<std::vector<Value>> items_;
  mutable std::shared_ptr<Cache> cache_;
  std::shared_ptr<const DeviceData> device_data_;
  mutable Tensor tensor_;  // A placeholder while this is a KV cache, or on a device.
};

}  // namespace weft
