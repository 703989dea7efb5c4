#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/buffer.h"
#include "core/dtype.h"
#include "core/shape.h"

namespace weft {

// An element of a string tensor: eight bytes that point at text owned by the tensor. All zeros is the empty string.
// Operators move these like any other element; Tensor::own_strings then gives the result its own text.
struct StringRef {
  uint64_t address = 0;
  std::string_view view() const;
};

// A dense, row-major array. Copies and views share memory.
class Tensor {
 public:
  Tensor() = default;  // No tensor at all.
  // Uninitialised, but for strings, which start empty. Throws kLimit or kOutOfMemory.
  Tensor(DType dtype, const Shape& shape);
  // A tensor that starts `offset` bytes into `buffer`.
  Tensor(DType dtype, const Shape& shape, Buffer buffer, size_t offset = 0);
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor();

  static Tensor zeros(DType dtype, const Shape& shape);
  // Copies elements that are already in the engine's form.
  static Tensor from_data(DType dtype, const Shape& shape, const void* data);
  static Tensor from_ints(std::span<const int64_t> values);  // int64, rank 1
  static Tensor from_floats(std::span<const float> values);  // float32, rank 1
  static Tensor from_strings(const Shape& shape, std::span<const std::string> values);
  static Tensor scalar(DType dtype, double value);
  // A type and a shape with no memory: what an operator sees of an input that it has packed.
  static Tensor placeholder(DType dtype, const Shape& shape);

  explicit operator bool() const { return dtype_ != DType::kUnknown; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.rank(); }
  size_t size(int64_t axis) const { return shape_.size(axis); }  // Counts from the end if negative.
  size_t count() const { return count_; }
  size_t bytes() const { return count_ * width_of(dtype_); }

  template <class T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  template <class T = std::byte>
  T* data() {
    return static_cast<T*>(data_);
  }
  template <class T>
  std::span<const T> span() const {
    return {data<T>(), count_};
  }
  template <class T>
  std::span<T> span() {
    return {data<T>(), count_};
  }
  const Buffer& buffer() const { return buffer_; }

  // Slow and general, for parameters: any numeric type.
  double real_at(size_t index) const;
  int64_t int_at(size_t index) const;
  std::vector<int64_t> to_ints() const;
  std::string_view string_at(size_t index) const { return data<StringRef>()[index].view(); }

  // The elements from `first` on, under another shape that they must fill. Shares memory.
  Tensor view(const Shape& shape, size_t first = 0) const;
  // The same bits as another type of the same width. Shares memory.
  Tensor reinterpreted(DType dtype) const;
  Tensor clone() const;

  // Copies the text that a string tensor points at, so that its sources may go.
  void own_strings();

  // The same type, shape and bits (or text).
  bool identical(const Tensor& other) const;

 private:
  Buffer buffer_;
  void* data_ = nullptr;
  size_t count_ = 0;
  DType dtype_ = DType::kUnknown;
  Shape shape_;
};

}  // namespace weft
