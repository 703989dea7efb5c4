#include "formats/onnx/tensors.h"

#include <algorithm>
#include <cstring>

#include "core/checked.h"
#include "core/convert.h"
#include "core/error.h"
#include "formats/elements.h"
#include "formats/onnx/fields.h"

namespace weft::onnx {
namespace {

using enum ErrorCode;

// Where the elements are if they are not raw.
uint32_t typed_field(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return TensorField::kFloatData;
    case DType::kFloat64: return TensorField::kDoubleData;
    case DType::kInt64: return TensorField::kInt64Data;
    case DType::kString: return TensorField::kStringData;
    case DType::kUint32:
    case DType::kUint64: return TensorField::kUint64Data;
    default: return TensorField::kInt32Data;
  }
}

[[noreturn]] void fail_size(DType dtype, const Shape& shape) {
  fail(kInvalidModel, "its data is not the size that {} {} needs", dtype, shape);
}

Tensor read_strings(Message message, const Shape& shape) {
  std::vector<std::string> strings;
  while (message.next()) {
    if (message.field() == TensorField::kStringData) strings.push_back(message.string());
  }
  if (static_cast<int64_t>(strings.size()) != shape.product()) fail_size(DType::kString, shape);
  return Tensor::from_strings(shape, strings);
}

// Each number is one element, or for the narrowest types one byte of them. Either way its low bytes are the raw data.
Tensor read_numbers(Message message, DType dtype, const Shape& shape) {
  const uint32_t field = typed_field(dtype);
  const size_t width = width_of(dtype);
  const WireType type = dtype == DType::kFloat32   ? WireType::kFixed32
                        : dtype == DType::kFloat64 ? WireType::kFixed64
                                                   : WireType::kVarint;
  const auto bytes = static_cast<uint64_t>(packed_bytes(dtype, shape.product()));
  // A number takes at least a byte, so a few bytes of file cannot ask for gigabytes.
  uint64_t available = 0;
  for (Message scan = message; scan.next();) available += scan.field() == field ? scan.length() : 0;
  if (available < bytes / width) fail_size(dtype, shape);

  Tensor tensor(dtype, shape);
  uint64_t filled = 0;
  const auto claim = [&](uint64_t length) {
    if (length > bytes - filled) fail_size(dtype, shape);
    return tensor.data() + std::exchange(filled, filled + length);
  };
  while (message.next()) {
    if (message.field() != field) continue;
    if (message.is_packed() && type != WireType::kVarint) {
      message.read(claim(message.length()));
    } else {
      message.for_each_number(type, [&](uint64_t bits) { std::memcpy(claim(width), &bits, width); });
    }
  }
  if (filled != bytes) fail_size(dtype, shape);
  return tensor;
}

// Hosts join the result to a path or a URL, so it must stay inside the model's folder when read as either. A URL parser
// drops tabs and line breaks, trims spaces, and reads %2e as a dot; Windows ignores trailing dots and spaces.
std::string confine(std::string_view location) {
  std::string result;
  bool safe = !location.starts_with('/') && !location.starts_with('\\');
  for (size_t start = 0; start <= location.size();) {
    const size_t end = std::min(location.find_first_of("/\\", start), location.size());
    const std::string_view part = location.substr(start, end - start);
    start = end + 1;
    if (part.empty() || part == ".") continue;
    safe &= part.find_first_not_of(". ") != std::string_view::npos && part[0] != ' ';
    for (size_t i = 0; i < part.size(); ++i) {
      const bool escape = part[i] == '%' && i + 2 < part.size() && (part[i + 1] == '2' || part[i + 1] == '5');
      safe &= static_cast<unsigned char>(part[i]) >= ' ' && part[i] != ':' && !escape;
    }
    if (!result.empty()) result += '/';
    result += part;
  }
  if (!safe || result.empty()) {
    fail(kInvalidModel, "its external data, \"{}\", is not a relative path inside the model's folder", location);
  }
  return result;
}

uint64_t parse_size(const std::string& key, const std::string& text) {
  if (text.empty() || text.size() > 15 || text.find_first_not_of("0123456789") != std::string::npos) {
    fail(kInvalidModel, "the {} of its external data, \"{}\", is not a size", key, text);
  }
  uint64_t value = 0;
  for (const char digit : text) value = value * 10 + static_cast<uint64_t>(digit - '0');
  return value;
}

// The indices are either offsets or rows of coordinates.
void scatter(Tensor& dense, const Tensor& values, const Tensor& indices) {
  const Shape extents = indices.rank() == 1 ? Shape{dense.shape().product()} : dense.shape();
  const size_t width = width_of(dense.dtype());
  for (size_t i = 0; i < values.count(); ++i) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < extents.rank(); ++axis) {
      const int64_t index = indices.int_at(i * extents.rank() + axis);
      if (index < 0 || index >= extents[axis]) {
        fail(kInvalidModel, "a sparse tensor of shape {} has the index {}", dense.shape(), index);
      }
      offset = offset * extents[axis] + index;
    }
    std::memcpy(dense.data() + static_cast<size_t>(offset) * width, values.data() + i * width, width);
  }
}

}  // namespace

std::pair<std::string, std::string> read_string_pair(Message message) {
  std::pair<std::string, std::string> pair;
  while (message.next()) {
    if (message.field() == PairField::kKey) pair.first = message.string();
    if (message.field() == PairField::kValue) pair.second = message.string();
  }
  return pair;
}

Tensor TensorReader::read_external(DType dtype, const Shape& shape, const StringPairs& entries,
                                   std::shared_ptr<Constant>* deferred) {
  const auto bytes = static_cast<uint64_t>(packed_bytes(dtype, shape.product()));
  std::string_view location;
  uint64_t offset = 0;
  for (const auto& [key, value] : entries) {
    if (key == "location") location = value;
    if (key == "offset") offset = parse_size(key, value);
    if (key == "length" && parse_size(key, value) != bytes) fail_size(dtype, shape);
  }
  std::string path = confine(location);
  if (deferred != nullptr) *deferred = source_->defer(path, offset, dtype, shape);
  Tensor tensor = deferred != nullptr && *deferred ? Tensor::placeholder(dtype, shape) : Tensor(dtype, shape);
  if (bytes > 0) external_.push_back({std::move(path), offset, {tensor.data(), static_cast<size_t>(bytes)}});
  return tensor;
}

Tensor TensorReader::read(Message message, std::string& name, std::shared_ptr<Constant>* deferred) {
  std::vector<int64_t> dims;
  int64_t data_type = 0;
  bool is_external = false;
  bool is_segment = false;
  StringPairs entries;
  Message raw = message;
  for (Message m = message; m.next();) {
    switch (m.field()) {
      case TensorField::kDims: m.append_integers(dims); break;
      case TensorField::kDataType: data_type = m.integer(); break;
      case TensorField::kName: name = m.string(); break;
      case TensorField::kRawData: raw = m; break;
      case TensorField::kSegment: is_segment = true; break;
      case TensorField::kExternalData: entries.push_back(read_string_pair(m.message())); break;
      case TensorField::kDataLocation: is_external = m.integer() == 1; break;
      default: break;
    }
  }
  try {
    const DType dtype = dtype_from_onnx(data_type);
    const Shape shape = stored_shape(dtype, dims);
    if (is_segment) fail(kUnsupported, "tensors in segments are not supported");
    if (dtype == DType::kString) return read_strings(message, shape);
    Tensor tensor;
    if (is_external) {
      tensor = read_external(dtype, shape, entries, deferred);
    } else if (raw.field() == TensorField::kRawData && raw.length() > 0) {
      if (raw.length() != static_cast<uint64_t>(packed_bytes(dtype, shape.product()))) fail_size(dtype, shape);
      if (deferred != nullptr) *deferred = source_->defer({}, raw.offset(), dtype, shape);
      if (deferred != nullptr && *deferred) return {};
      tensor = Tensor(dtype, shape);
      raw.read(tensor.data());
    } else {
      tensor = read_numbers(message, dtype, shape);
    }
    if (deferred != nullptr && *deferred) return {};
    // This also keeps the target of external data alive, should the model drop the tensor.
    packed_.push_back(tensor);
    return tensor;
  } catch (Error& error) {
    error.message = format("tensor \"{}\": {}", name, error.message);
    throw;
  }
}

Tensor TensorReader::read_sparse(Message message, std::string& name) {
  Tensor values;
  Tensor indices;
  std::vector<int64_t> dims;
  for (std::string unused; message.next();) {
    if (message.field() == SparseField::kValues) values = read(message.message(), name);
    if (message.field() == SparseField::kIndices) indices = read(message.message(), unused);
    if (message.field() == SparseField::kDims) message.append_integers(dims);
  }
  const Shape shape = stored_shape(values.dtype(), dims);
  const auto count = static_cast<Dim>(values.count());
  const bool fits = indices.shape() == Shape{count} || indices.shape() == Shape{count, static_cast<Dim>(shape.rank())};
  if (count > 0 && (!fits || !is_in(indices.dtype(), kSignedTypes))) {
    fail(kInvalidModel, "sparse tensor \"{}\" of shape {} has {} values, but {} indices of shape {}", name, shape,
         count, indices.dtype(), indices.shape());
  }
  Tensor dense = Tensor::zeros(values.dtype(), shape);
  if (dense.dtype() == DType::kString) {
    // Owning the text changes the Tensor itself, which cannot wait until copies of it exist.
    if (!external_.empty() && external_.back().target.data() == indices.data()) {
      fail(kUnsupported, "sparse strings \"{}\" cannot have external indices", name);
    }
    scatter(dense, values, indices);
    dense.own_strings();
  } else {
    for (const Tensor* tensor : {&dense, &values, &indices}) sparse_.push_back(*tensor);
  }
  return dense;
}

void TensorReader::finish() {
  for (Tensor& tensor : packed_) unpack_elements_in_place(tensor);
  for (size_t i = 0; i < sparse_.size(); i += 3) scatter(sparse_[i], sparse_[i + 1], sparse_[i + 2]);
  external_.clear();
  packed_.clear();
  sparse_.clear();
}

}  // namespace weft::onnx
