#include <emscripten/val.h>

#include "bridge.h"
#include "formats/reader.h"
#include "json.h"
#include "session/session.h"

// Reading, loading and describing models.
namespace weft::bindings {
namespace {

// Calls `read(offset, address, length)`, which returns whether it could.
class HostSource final : public ByteSource {
 public:
  HostSource(emscripten::val read, uint64_t size) : read_(std::move(read)), size_(size) {}

  uint64_t size() const override { return size_; }

  void read(uint64_t offset, std::span<std::byte> target) override {
    const auto address = static_cast<double>(reinterpret_cast<uintptr_t>(target.data()));
    if (!read_(static_cast<double>(offset), address, static_cast<double>(target.size())).isTrue()) {
      fail(ErrorCode::kIo, "cannot read the model");
    }
  }

 private:
  emscripten::val read_;
  uint64_t size_;
};

struct OpenFile {
  OpenFile(emscripten::val read, uint64_t size) : source(std::move(read), size), reader(open_model(source)) {}
  HostSource source;
  std::unique_ptr<ModelReader> reader;
};

int32_t open_file(emscripten::val read, double size) {
  return add(std::make_shared<OpenFile>(std::move(read), static_cast<uint64_t>(size)));
}

std::string external_data(int32_t file) {
  Json list = Json::array();
  for (const ExternalData& data : get<OpenFile>(file).reader->external_data()) {
    Json& entry = list.emplace_back();
    entry["location"] = data.location;
    entry["offset"] = data.offset;
    entry["address"] = uint64_t{reinterpret_cast<uintptr_t>(data.target.data())};
    entry["length"] = uint64_t{data.target.size()};
  }
  return dump(list);
}

int32_t finish_file(int32_t file) { return add(std::make_shared<Model>(get<OpenFile>(file).reader->finish())); }

// Uses up the model.
int32_t load_model(int32_t model, const std::string& options_json) {
  const Json json = Json::parse(options_json);
  LoadOptions options = {.threads = static_cast<size_t>(json["threads"].get<int64_t>()),
                         .seed = static_cast<uint64_t>(json["seed"].get<int64_t>()),
                         .optimize = json["optimize"].get<bool>()};
  for (const Json& name : json["keep"]) options.keep.push_back(name.get<std::string>());
  for (const Json& pair : json["dims"]) options.dims.emplace_back(pair[0].get<std::string>(), pair[1].get<int64_t>());
  return add(std::make_shared<Session>(std::move(get<Model>(model)), options));
}

Json describe_ports(const std::vector<Port>& ports) {
  static constexpr const char* kKinds[] = {"tensor", "tensor", "sequence", "map"};
  Json list = Json::array();
  for (const Port& port : ports) {
    const ValueType& type = port.declared;
    Json& entry = list.emplace_back();
    entry["name"] = port.name;
    entry["dtype"] = std::string(dtype_name(type.dtype));
    Json& shape = entry["shape"] = type.shape.has_rank() ? Json::array() : Json();
    for (const Dim dim : type.shape) {
      const std::string_view symbol = symbol_name(dim);
      shape.push_back(is_known(dim) ? Json(dim) : Json(std::string(symbol.empty() ? "?" : symbol)));
    }
    if (type.kind > ValueKind::kTensor) entry["kind"] = std::string(kKinds[static_cast<size_t>(type.kind)]);
    if (type.key != DType::kUnknown) entry["keyDtype"] = std::string(dtype_name(type.key));
    if (type.optional || port.fallback) entry["optional"] = true;
  }
  return list;
}

std::string describe_model(int32_t handle) {
  const Session& session = get<Session>(handle);
  const Metadata& source = session.portable().metadata;
  Json json;
  json["inputs"] = describe_ports(session.graph().inputs());
  json["outputs"] = describe_ports(session.graph().outputs());
  json["parameterCount"] = session.parameter_count();
  Json& metadata = json["metadata"];
  metadata["graphName"] = session.graph().name;
  metadata["producerName"] = source.producer_name;
  metadata["producerVersion"] = source.producer_version;
  metadata["domain"] = source.domain;
  metadata["description"] = source.description;
  metadata["modelVersion"] = source.model_version;
  Json& properties = metadata["properties"] = Json::object();
  for (const auto& [key, value] : source.properties) properties[key] = value;
  return dump(json);
}

}  // namespace

EMSCRIPTEN_BINDINGS(models) {
  bind<open_file>("openFile");
  bind<external_data>("externalData");
  bind<finish_file>("finishFile");
  bind<load_model>("loadModel");
  bind<describe_model>("describeModel");
}

}  // namespace weft::bindings
