#include <algorithm>
#include <array>

#include "bridge.h"
#include "core/checked.h"
#include "core/convert.h"
#include "formats/reader.h"
#include "session/session.h"

// Reading, loading and describing models.
namespace weft::bindings {
namespace {

// Smaller constants are always read, since shapes may depend on them.
constexpr int64_t kLeastDeferredElements = 4096;

// Calls `read(location, offset, address, length)`, which returns whether it could. The model's own file is at "".
void read_from_host(const val& read, const std::string& location, uint64_t offset, std::span<std::byte> target) {
  const val name = text_to_js(location);
  if (!read(name, static_cast<double>(offset), address_of(target.data()), static_cast<double>(target.size()))
           .isTrue()) {
    fail(ErrorCode::kIo, "cannot read {}", location.empty() ? "the model" : location.c_str());
  }
}

class StoredWeight final : public Constant::Source {
 public:
  StoredWeight(val read, std::string location, uint64_t offset, DType dtype, const Shape& shape)
      : read_(std::move(read)), location_(std::move(location)), offset_(offset), dtype_(dtype), shape_(shape) {}

  Tensor restore() const override {
    Tensor tensor(dtype_, shape_);
    read_from_host(read_, location_, offset_, {tensor.data(), to_size(packed_bytes(dtype_, shape_.product()))});
    unpack_elements_in_place(tensor);
    return tensor;
  }

 private:
  val read_;
  std::string location_;
  uint64_t offset_;
  DType dtype_;
  Shape shape_;
};

class HostSource final : public ByteSource {
 public:
  HostSource(val read, uint64_t size, bool defers) : read_(std::move(read)), size_(size), defers_(defers) {}

  uint64_t size() const override { return size_; }

  void read(uint64_t offset, std::span<std::byte> target) override { read_from_host(read_, {}, offset, target); }

  std::shared_ptr<Constant> defer(const std::string& location, uint64_t offset, DType dtype,
                                  const Shape& shape) override {
    if (!defers_ || shape.product() < kLeastDeferredElements) return nullptr;
    auto constant = std::make_shared<Constant>(Tensor::placeholder(dtype, shape));
    constant->release(std::make_shared<StoredWeight>(read_, location, offset, dtype, shape));
    return constant;
  }

 private:
  val read_;
  uint64_t size_;
  bool defers_;
};

struct OpenFile {
  OpenFile(val read, uint64_t size, bool defers) : source(std::move(read), size, defers), reader(open_model(source)) {}
  HostSource source;
  std::unique_ptr<ModelReader> reader;
};

// If it `defers`, the files must stay open for as long as the model and its stages live.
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

// onnxruntime takes a tensor of any shape for an input that is declared as a scalar, and clients rely on that.
void open_scalar_inputs(Graph& graph) {
  std::vector<Port> inputs = graph.inputs();
  for (Port& port : inputs) {
    ValueType& type = port.declared;
    if (type.kind == ValueKind::kTensor && type.shape.rank() == 0) type.shape = Shape::unknown_rank();
  }
  graph.set_inputs(std::move(inputs));
}

bool has_symbol(const Graph& graph, std::string_view name) {
  const auto names_it = [&](const Port& port) {
    return std::ranges::any_of(port.declared.shape, [&](Dim dim) { return symbol_name(dim) == name; });
  };
  return !name.empty() &&
         (std::ranges::any_of(graph.inputs(), names_it) || std::ranges::any_of(graph.outputs(), names_it));
}

void load_as_onnxruntime(Graph& graph, LoadOptions& options) {
  open_scalar_inputs(graph);
  std::erase_if(options.dims, [&](const auto& dim) { return !has_symbol(graph, dim.first); });
}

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
