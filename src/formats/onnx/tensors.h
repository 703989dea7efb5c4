#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "formats/onnx/wire.h"
#include "formats/reader.h"
#include "formats/spec.h"

namespace weft::onnx {

// Reads TensorProto and SparseTensorProto. A tensor has its memory at once, but its elements only after finish().
class TensorReader {
 public:
  explicit TensorReader(ByteSource* source = nullptr) : source_(source) {}

  // With `deferred`, the source that it was given may set that instead, and the result is then no tensor.
  Tensor read(Message message, std::string& name, std::shared_ptr<Constant>* deferred = nullptr);
  Tensor read_sparse(Message message, std::string& name);

  std::span<const ExternalData> external_data() const { return external_; }
  // Call once the external data is in place.
  void finish();

 private:
  Tensor read_external(DType dtype, const Shape& shape, const StringPairs& entries,
                       std::shared_ptr<Constant>* deferred);

  ByteSource* source_;
  std::vector<ExternalData> external_;
  std::vector<Tensor> packed_;
  std::vector<Tensor> sparse_;  // In threes: dense, values, indices.
};

std::pair<std::string, std::string> read_string_pair(Message message);

}  // namespace weft::onnx
