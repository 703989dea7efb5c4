// The file is the length of a header, the header in JSON, and the tensors' bytes.
#include "formats/weights/safetensors.h"

#include "formats/elements.h"
#include "formats/json/document.h"

namespace weft {
namespace {

// The format allows 100 MB, but parsed JSON takes many times its size. This is room for 30,000 tensors.
constexpr uint64_t kMostHeaderBytes = 4 << 20;

DType dtype_of(const Json& tensor) {
  const std::string& name = tensor.at("dtype").as_string();
  if (name == "F32") return DType::kFloat32;
  if (name == "F16") return DType::kFloat16;
  if (name == "BF16") return DType::kBfloat16;
  fail(ErrorCode::kUnsupported, "\"{}\" has the type {}: expected F32, F16 or BF16", tensor.key, name);
}

StoredWeight read_entry(const Json& tensor, uint64_t data_start) {
  std::vector<int64_t> dims;
  for (const Json& size : tensor.at("shape").items()) dims.push_back(size.as_int());
  const DType dtype = dtype_of(tensor);
  const Json& range = tensor.at("data_offsets");
  if (range.items().size() != 2) range.expected("a start and an end");
  const int64_t start = range.items()[0].as_int(), end = range.items()[1].as_int();
  StoredWeight weight = {.name = tensor.key,
                         .shape = stored_shape(dtype, dims),
                         .dtype = dtype,
                         .offset = data_start + static_cast<uint64_t>(start)};
  if (start < 0 || end < start || end - start != weight.bytes()) {
    fail(ErrorCode::kInvalidModel, "the header is damaged: \"{}\" is {} {}, but has the bytes from {} to {}",
         tensor.key, dtype, weight.shape, start, end);
  }
  return weight;
}

}  // namespace

std::vector<StoredWeight> read_safetensors(ByteSource& source) {
  uint64_t length = 0;
  if (source.size() > sizeof length) source.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length == 0 || length > kMostHeaderBytes) {
    const std::string_view seems = foreign_description(source);
    fail(ErrorCode::kInvalidModel, "it is not a safetensors file: it is {}",
         seems.empty() ? "empty, damaged or in some other format" : seems);
  }
  if (length > source.size() - sizeof length) {
    fail(ErrorCode::kInvalidModel, "the file is truncated: it has {} bytes, and its header {}", source.size(), length);
  }
  std::vector<StoredWeight> weights;
  const Json header = parse_json(read_text(source, sizeof length, length));
  for (const Json& tensor : header.members()) {
    if (tensor.key != "__metadata__") weights.push_back(read_entry(tensor, sizeof length + length));
  }
  check_extents(weights, source.size());
  return weights;
}

}  // namespace weft
