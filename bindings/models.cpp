#include <algorithm>
#include <array>

#include "bridge.h"
#include "narrowing.h"
#include "session/model_file.h"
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

Handle open_file(val read, const Fields& settings) {
  const decoders::ReadOptions options = {.name = settings.get<std::string>("name"),
                                         .narrowing = narrowing_from_js(settings.get<Fields>("narrowing"))};
  const Deferral deferral = settings.get<bool>("defers")                      ? Deferral::kAll
                            : settings.find<bool>("isForGpu").value_or(false) ? Deferral::kForDevice
                                                                              : Deferral::kNone;
  return add(std::make_shared<ModelFile>(std::make_shared<JavaScriptFiles>(std::move(read)),
                                         settings.get<uint64_t>("size"), deferral, options));
}

bool has_companions(Handle file) { return get<ModelFile>(file).has_companions(); }

val next_part(Handle file) {
  const std::optional<Part> part = get<ModelFile>(file).reader().next_part();
  return part ? Record().set("location", part->location).set("isOptional", part->is_optional) : val::undefined();
}

void read_part(Handle file, std::optional<uint64_t> size) { get<ModelFile>(file).read_part(size); }

val external_data(Handle file) {
  return list_to_js(get<ModelFile>(file).reader().external_data(), [](const ExternalData& data) -> val {
    return Record()
        .set("location", data.location)
        .set("offset", data.offset)
        .set("address", address_of(data.target.data()))
        .set("length", data.target.size());
  });
}

Handle finish_file(Handle file) { return add(std::make_shared<Model>(get<ModelFile>(file).finish())); }

// Removes a property from the model's metadata, and returns it if it was there.
val take_property(Handle model, const std::string& key) {
  auto& properties = get<Model>(model).metadata.properties;
  const auto found = std::ranges::find(properties, key, &std::pair<std::string, std::string>::first);
  if (found == properties.end()) return val::undefined();
  val text = text_to_js(found->second);
  properties.erase(found);
  return text;
}

void set_property(Handle model, const std::string& key, std::string text) {
  auto& properties = get<Model>(model).metadata.properties;
  std::erase_if(properties, [&](const auto& property) { return property.first == key; });
  properties.emplace_back(key, std::move(text));
}

// Uses up the model.
Handle load_model(Handle handle, const Fields& settings) {
  LoadOptions options = {.threads = settings.get<size_t>("threads"),
                         .seed = settings.get<uint64_t>("seed"),
                         .optimize = settings.get<bool>("optimize"),
                         .keep = settings.get<Names>("keep"),
                         .deferred = settings.get<bool>("deferred")};
  if (const auto gpu = settings.find<Handle>("gpu")) options.device = share<Device>(*gpu);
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
      .set("device", session.has_device() ? "webgpu" : "cpu")
      .set("parameterCount", session.parameter_count())
      .set("metadata", describe_metadata(graph.name, session.portable().metadata));
}

}  // namespace

EMSCRIPTEN_BINDINGS(models) {
  bind<open_file>("openFile");
  bind<external_data>("externalData");
  bind<has_companions>("hasCompanions");
  bind<next_part>("nextPart");
  bind<read_part>("readPart");
  bind<finish_file>("finishFile");
  bind<take_property>("takeProperty");
  bind<set_property>("setProperty");
  bind<load_model>("loadModel");
  bind<describe_model>("describeModel");
}

}  // namespace weft::bindings
