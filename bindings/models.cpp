#include <array>

#include "bridge.h"
#include "session/host_source.h"
#include "session/onnxruntime_rules.h"

// Reading, loading and describing models.
namespace weft::bindings {
namespace {

// Calls `read(location, offset, address, length)`, which returns whether it could.
class JavaScriptFiles final : public HostFiles {
 public:
  explicit JavaScriptFiles(val read) : read_(std::move(read)) {}

  void read(const std::string& location, uint64_t offset, std::span<std::byte> target) const override {
    const val done = read_(text_to_js(location), static_cast<double>(offset), address_of(target.data()),
                           static_cast<double>(target.size()));
    if (!done.isTrue()) fail(ErrorCode::kIo, "cannot read {}", location.empty() ? "the model" : location.c_str());
  }

 private:
  val read_;
};

struct OpenFile {
  OpenFile(val read, uint64_t size, bool defers)
      : source(std::make_shared<JavaScriptFiles>(std::move(read)), size, defers), reader(open_model(source)) {}
  HostSource source;
  std::unique_ptr<ModelReader> reader;
};

Handle open_file(val read, double size, bool defers) {
  return add(std::make_shared<OpenFile>(std::move(read), static_cast<uint64_t>(size), defers));
}

val external_data(Handle file) {
  return list_to_js(get<OpenFile>(file).reader->external_data(), [](const ExternalData& data) -> val {
    return Record()
        .set("location", data.location)
        .set("offset", data.offset)
        .set("address", address_of(data.target.data()))
        .set("length", data.target.size());
  });
}

Handle finish_file(Handle file) { return add(std::make_shared<Model>(get<OpenFile>(file).reader->finish())); }

// Uses up the model.
Handle load_model(Handle handle, const Fields& settings) {
  LoadOptions options = {.threads = settings.get<size_t>("threads"),
                         .seed = settings.get<uint64_t>("seed"),
                         .optimize = settings.get<bool>("optimize"),
                         .keep = settings.get<Names>("keep"),
                         .deferred = settings.get<bool>("deferred")};
  for (const Fields& dim : settings.get<std::vector<Fields>>("dims")) {
    options.dims.emplace_back(dim.get<std::string>("name"), dim.get<int64_t>("size"));
  }
  Model& model = get<Model>(handle);
  if (settings.get<bool>("asOnnxRuntime")) load_as_onnxruntime(model.graph, options);
  return add(std::make_shared<Session>(std::move(model), options));
}

val describe_dim(Dim dim) {
  if (is_known(dim)) return to_js(dim);
  const std::string_view symbol = symbol_name(dim);
  return to_js(symbol.empty() ? "?" : symbol);
}

val describe_port(const Port& port) {
  const ValueType& type = port.declared;
  Record record;
  record.set("name", port.name).set("dtype", dtype_name(type.dtype));
  record.set("shape", type.shape.has_rank() ? list_to_js(type.shape, describe_dim) : val::null());
  if (type.kind > ValueKind::kTensor) record.set("kind", type.kind == ValueKind::kMap ? "map" : "sequence");
  if (type.key != DType::kUnknown) record.set("keyDtype", dtype_name(type.key));
  if (type.optional || port.fallback) record.set("optional", true);
  return record;
}

val describe_metadata(const std::string& graph_name, const Metadata& metadata) {
  // From entries, since a key may be "__proto__".
  val entries = val::array();
  for (const auto& [key, value] : metadata.properties) {
    append(entries, list_to_js(std::array<std::string_view, 2>{key, value}));
  }
  return Record()
      .set("graphName", graph_name)
      .set("producerName", metadata.producer_name)
      .set("producerVersion", metadata.producer_version)
      .set("domain", metadata.domain)
      .set("description", metadata.description)
      .set("modelVersion", metadata.model_version)
      .set("properties", val::global("Object").call<val>("fromEntries", entries));
}

val describe_model(Handle handle) {
  const Session& session = get<Session>(handle);
  const Graph& graph = session.graph();
  return Record()
      .set("inputs", list_to_js(graph.inputs(), describe_port))
      .set("outputs", list_to_js(graph.outputs(), describe_port))
      .set("parameterCount", session.parameter_count())
      .set("metadata", describe_metadata(graph.name, session.portable().metadata));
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
