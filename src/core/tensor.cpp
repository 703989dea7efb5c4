#include "core/tensor.h"

#include <cstring>

#include "core/checked.h"
#include "core/convert.h"
#include "core/error.h"

namespace weft {
namespace {

// Even an empty tensor's sizes must be safe to multiply and to loop over in 32 bits.
size_t checked_count(DType dtype, const Shape& shape) {
  if (dtype == DType::kUnknown || !shape.has_rank()) {
    fail(ErrorCode::kOperatorFailed, "cannot make a tensor of {} {}", dtype, shape);
  }
  bool empty = false;
  for (const Dim dim : shape) {
    if (dim < 0) fail(ErrorCode::kOperatorFailed, "cannot make a tensor of shape {}", shape);
    empty |= dim == 0;
  }
  const int64_t most = empty ? kMaxTensorBytes : kMaxTensorBytes / static_cast<int64_t>(width_of(dtype));
  uint64_t count = 1;
  for (const Dim dim : shape) {
    if (dim > 0) count *= static_cast<uint64_t>(dim);
    if (dim > most || count > static_cast<uint64_t>(most)) {
      fail(ErrorCode::kLimit, "a tensor of {} {} is above the limit of {} bytes", dtype, shape, kMaxTensorBytes);
    }
  }
  return empty ? 0 : static_cast<size_t>(count);
}

// The elements come first in the buffer, then each string as its length and its bytes.
Tensor make_strings(const Shape& shape, size_t count, const void* source, std::string_view (*at)(const void*, size_t)) {
  int64_t bytes = static_cast<int64_t>(count) * static_cast<int64_t>(sizeof(StringRef) + sizeof(uint32_t));
  for (size_t i = 0; i < count; ++i) bytes += static_cast<int64_t>(at(source, i).size());
  Tensor result(DType::kString, shape, Buffer(bytes));
  std::byte* text = result.data() + count * sizeof(StringRef);
  for (size_t i = 0; i < count; ++i) {
    const std::string_view string = at(source, i);
    const auto length = static_cast<uint32_t>(string.size());
    result.data<StringRef>()[i].address = length == 0 ? 0 : reinterpret_cast<uintptr_t>(text);
    if (length == 0) continue;
    std::memcpy(text, &length, sizeof length);
    std::memcpy(text + sizeof length, string.data(), length);
    text += sizeof length + length;
  }
  return result;
}

}  // namespace

std::string_view StringRef::view() const {
  if (address == 0) return {};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the element has one width on 32- and 64-bit targets.
  const auto* text = reinterpret_cast<const char*>(static_cast<uintptr_t>(address));
  uint32_t length = 0;
  std::memcpy(&length, text, sizeof length);
  return {text + sizeof length, length};
}

Tensor::Tensor(DType dtype, const Shape& shape) : count_(checked_count(dtype, shape)), dtype_(dtype), shape_(shape) {
  buffer_ = Buffer(static_cast<int64_t>(bytes()));
  data_ = buffer_.data();
  if (dtype == DType::kString) std::memset(data_, 0, bytes());
}

Tensor::Tensor(DType dtype, const Shape& shape, Buffer buffer, size_t offset)
    : buffer_(std::move(buffer)),
      data_(buffer_.data() + offset),
      count_(checked_count(dtype, shape)),
      dtype_(dtype),
      shape_(shape) {}

Tensor::Tensor(const Tensor& other) = default;
Tensor& Tensor::operator=(const Tensor& other) = default;
Tensor::Tensor(Tensor&& other) noexcept { *this = std::move(other); }
Tensor::~Tensor() = default;

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  if (this == &other) return *this;
  buffer_ = std::move(other.buffer_);
  data_ = std::exchange(other.data_, nullptr);
  count_ = std::exchange(other.count_, 0);
  dtype_ = std::exchange(other.dtype_, DType::kUnknown);
  shape_ = other.shape_;
  return *this;
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor result(dtype, shape);
  std::memset(result.data(), 0, result.bytes());
  return result;
}

Tensor Tensor::from_data(DType dtype, const Shape& shape, const void* data) {
  Tensor result(dtype, shape);
  if (result.count() > 0) std::memcpy(result.data(), data, result.bytes());
  result.own_strings();
  return result;
}

Tensor Tensor::from_ints(std::span<const int64_t> values) {
  return from_data(DType::kInt64, {static_cast<Dim>(values.size())}, values.data());
}

Tensor Tensor::from_floats(std::span<const float> values) {
  return from_data(DType::kFloat32, {static_cast<Dim>(values.size())}, values.data());
}

Tensor Tensor::from_strings(const Shape& shape, std::span<const std::string> values) {
  if (checked_count(DType::kString, shape) != values.size()) {
    fail(ErrorCode::kOperatorFailed, "{} strings do not fill the shape {}", values.size(), shape);
  }
  return make_strings(shape, values.size(), values.data(), [](const void* source, size_t i) -> std::string_view {
    return static_cast<const std::string*>(source)[i];
  });
}

Tensor Tensor::scalar(DType dtype, double value) {
  Tensor result(dtype, {});
  convert(DType::kFloat64, &value, dtype, result.data(), 1);
  return result;
}

Tensor Tensor::placeholder(DType dtype, const Shape& shape) { return {dtype, shape, Buffer()}; }

double Tensor::real_at(size_t index) const {
  double value = 0;
  convert(dtype_, data() + index * width_of(dtype_), DType::kFloat64, &value, 1);
  return value;
}

int64_t Tensor::int_at(size_t index) const {
  if (dtype_ == DType::kInt64) return data<int64_t>()[index];
  int64_t value = 0;
  convert(dtype_, data() + index * width_of(dtype_), DType::kInt64, &value, 1);
  return value;
}

std::vector<int64_t> Tensor::to_ints() const {
  std::vector<int64_t> values(count_);
  convert(dtype_, data_, DType::kInt64, values.data(), count_);
  return values;
}

Tensor Tensor::view(const Shape& shape, size_t first) const {
  Tensor result(dtype_, shape, buffer_);
  if (result.count_ == 0) first = 0;
  if (first > count_ || result.count_ > count_ - first) {
    fail(ErrorCode::kOperatorFailed, "cannot view {} as {} from element {}", shape_, shape, first);
  }
  if (data_ != nullptr) result.data_ = static_cast<std::byte*>(data_) + first * width_of(dtype_);
  return result;
}

Tensor Tensor::reinterpreted(DType dtype) const {
  Tensor result = *this;
  result.dtype_ = dtype;
  return result;
}

Tensor Tensor::clone() const { return from_data(dtype_, shape_, data_); }

void Tensor::own_strings() {
  if (dtype_ != DType::kString) return;
  // Text within the tensor's own buffer is already its own.
  const auto start = reinterpret_cast<uintptr_t>(buffer_.data());
  bool foreign = false;
  for (const StringRef ref : span<StringRef>()) {
    foreign |= ref.address != 0 && (ref.address < start || ref.address - start >= buffer_.capacity());
  }
  if (!foreign) return;
  *this = make_strings(shape_, count_, data_,
                       [](const void* source, size_t i) { return static_cast<const StringRef*>(source)[i].view(); });
}

bool Tensor::identical(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_) return false;
  if (count_ == 0 || data_ == other.data_) return true;
  if (dtype_ != DType::kString) return std::memcmp(data_, other.data_, bytes()) == 0;
  for (size_t i = 0; i < count_; ++i) {
    if (string_at(i) != other.string_at(i)) return false;
  }
  return true;
}

}  // namespace weft
