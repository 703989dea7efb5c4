// Tells a file's format by its first bytes.
#include "formats/reader.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "core/checked.h"
#include "core/error.h"
#include "formats/codecs.h"

namespace weft {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* description;
};

// What people load by mistake.
constexpr Signature kForeign[] = {
    {0, "version https://git-lfs", "a Git LFS pointer; fetch the file that it stands for with `git lfs pull`"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch or Keras checkpoint; unpack it, or export it to ONNX"},
    {0, "\x1f\x8b", "compressed with gzip; decompress it, or serve it with Content-Encoding: gzip"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; export it to ONNX"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x80\2", "a Python pickle, such as a PyTorch checkpoint; export it to ONNX"},
    {0, "\x80\3", "a Python pickle; export it to ONNX"},
    {0, "\x80\4", "a Python pickle; export it to ONNX"},
    {0, "\x80\5", "a Python pickle; export it to ONNX"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {4, "ORTM", "in onnxruntime's own .ort format; use the ONNX file that it was made from"},
    {4, "\0\0\0\0{"sv, "a safetensors file, which holds only weights; load the folder that has it and its config.json"},
};

// The first character of a text in UTF-8 or UTF-16, after any byte order mark and white space.
char first_character(std::string_view head) {
  const size_t at = head.find_first_not_of("\xef\xbb\xbf\xfe\xff \t\r\n\0"sv);
  return at == std::string_view::npos ? '\0' : head[at];
}

// Any field may come first in protobuf, but writers go by number, and so start at or before the graph or the opsets.
bool starts_as_onnx(std::string_view head) { return "\x08\x12\x1a\x22\x28\x32\x3a\x42"sv.contains(head[0]); }

// The IR version, and then text that could spell any signature. The formats that have theirs after the first four bytes
// start with a size within the file, and in a .weft file a small offset follows that.
bool is_surely_onnx(std::string_view head, uint64_t file_size) {
  if (head.size() <= 4 || head[0] != '\x08' || !starts_as_onnx(head.substr(2))) return false;
  uint32_t size = 0;
  std::memcpy(&size, head.data(), sizeof size);
  return head[4] >= '0' || size > file_size;
}

bool is_text(std::string_view head) {
  return std::all_of(head.begin(), head.end(),
                     [](char c) { return (c >= ' ' && c <= '~') || (c >= '\t' && c <= '\r'); });
}

// For the formats that have no external data.
class SpecReader final : public ModelReader {
 public:
  explicit SpecReader(ModelSpec spec) : spec_(std::move(spec)) {}
  Model finish() override { return build_model(std::exchange(spec_, {})); }

 private:
  ModelSpec spec_;
};

std::string read_head(ByteSource& source) { return read_text(source, 0, std::min<uint64_t>(512, source.size())); }

[[noreturn]] void refuse(std::string_view description) {
  fail(ErrorCode::kInvalidModel, "the file is not an ONNX, GGUF, .weft or JSON model: it is {}", description);
}

}  // namespace

void MemorySource::read(uint64_t offset, std::span<std::byte> target) {
  if (!target.empty()) std::memcpy(target.data(), bytes_.data() + offset, target.size());
}

std::string read_text(ByteSource& source, uint64_t offset, uint64_t length) {
  std::string text(to_size(static_cast<int64_t>(length)), '\0');
  source.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::string_view foreign_description(ByteSource& source) {
  const std::string head = read_head(source);
  for (const auto& [offset, bytes, description] : kForeign) {
    if (head.size() > offset && std::string_view(head).substr(offset).starts_with(bytes)) return description;
  }
  return {};
}

std::unique_ptr<ModelReader> open_model(ByteSource& source) {
  if (source.size() == 0) fail(ErrorCode::kInvalidModel, "the model file is empty");
  const std::string start = read_head(source);
  const std::string_view head = start;

  if (is_surely_onnx(head, source.size())) return open_onnx(source);
  if (head.size() >= 12 && head.substr(8, 4) == "WEFT") return std::make_unique<SpecReader>(read_weft(source));
  if (const std::string_view description = foreign_description(source); !description.empty()) refuse(description);
  const char first = first_character(head);
  if (first == '{' || first == '[' || first == '/') return std::make_unique<SpecReader>(read_json(source));
  if (first == '<') refuse("an HTML or XML page, as a server may send for a wrong URL");
  if (is_text(head))
    refuse(format("text that starts \"{}\"", head.substr(0, std::min<size_t>(60, head.find_first_of("\r\n")))));
  if (!starts_as_onnx(head)) refuse("in some other format, or damaged");
  return open_onnx(source);
}

}  // namespace weft
