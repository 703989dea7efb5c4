#include "node_cases.h"

#include <dirent.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "core/error.h"
#include "formats/onnx/tensors.h"

namespace weft::testing {
namespace {

// The same in SequenceProto and OptionalProto.
constexpr uint32_t kTensorField = 3;
constexpr uint32_t kSequenceField = 5;

std::string folder() {
  const char* data = std::getenv("WEFTNN_ONNX_DATA");
  if (data == nullptr) fail(ErrorCode::kIo, "set WEFTNN_ONNX_DATA to ONNX's backend/test/data, as `npm test` does");
  return format("{}/node", data);
}

Value read_value(onnx::Message message, ValueType type) {
  if (std::exchange(type.optional, false)) {
    while (message.next()) {
      if (message.field() == kTensorField || message.field() == kSequenceField)
        return read_value(message.message(), type);
    }
    return {};
  }
  if (type.kind == ValueKind::kSequence) {
    std::vector<Value> items;
    while (message.next()) {
      if (message.field() == kTensorField) items.push_back(read_value(message.message(), {}));
    }
    return Value::sequence(type.dtype, std::move(items));
  }
  onnx::TensorReader reader;
  std::string name;
  Tensor tensor = reader.read(message, name);
  reader.finish();
  return tensor;
}

std::vector<Value> read_values(const std::string& prefix, const std::vector<Port>& ports) {
  std::vector<Value> values;
  for (const Port& port : ports) {
    const std::optional<std::string> bytes = read_file(format("{}_{}.pb", prefix, values.size()));
    if (!bytes) break;
    MemorySource source(std::as_bytes(std::span(*bytes)));
    Window window(source);
    values.push_back(read_value(onnx::Message(window), port.declared));
  }
  return values;
}

}  // namespace

std::optional<std::string> read_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) return std::nullopt;
  std::string bytes;
  char block[1 << 14];
  while (const size_t count = std::fread(block, 1, sizeof block, file)) bytes.append(block, count);
  std::fclose(file);
  return bytes;
}

std::vector<std::string> list_folder(const std::string& path) {
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) fail(ErrorCode::kIo, "cannot open {}", path);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(directory)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(directory);
  std::sort(names.begin(), names.end());
  return names;
}

Model read_model(std::string_view bytes) {
  MemorySource source(std::as_bytes(std::span(bytes)));
  const std::unique_ptr<ModelReader> reader = open_model(source);
  for (const ExternalData& data : reader->external_data())
    std::fill(data.target.begin(), data.target.end(), std::byte{1});
  return reader->finish();
}

const std::vector<std::string>& node_case_names() {
  static const std::vector<std::string> names = list_folder(folder());
  return names;
}

NodeCase read_node_case(const std::string& name) {
  const std::string path = format("{}/{}/", folder(), name);
  NodeCase result = {read_model(read_file(path + "model.onnx").value()).graph};
  result.feeds = read_values(path + "test_data_set_0/input", result.graph.inputs());
  result.expected = read_values(path + "test_data_set_0/output", result.graph.outputs());
  return result;
}

}  // namespace weft::testing
