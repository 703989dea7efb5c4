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

 private:
  void require(ValueKind kind) const;

  ValueKind kind_ = ValueKind::kNone;
  DType item_dtype_ = DType::kUnknown;
  std::shared_ptr<std::vector<Value>> items_;
  Tensor tensor_;
};

}  // namespace weft
