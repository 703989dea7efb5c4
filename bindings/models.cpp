#include <emscripten/val.h>

#include <algorithm>

#include "bridge.h"
#include "core/checked.h"
#include "core/convert.h"
#include "formats/json/document.h"
#include "formats/reader.h"
#include "json_text.h"
#include "session/session.h"

// Reading, loading and describing models.
namespace weft::bindings {
namespace {

// Smaller constants are always read, since shapes may depend on them.
constexpr int64_t kLeastDeferredElements = 4096;

// Calls `read(location, offset, address, length)`, which returns whether it could. The model's own file is at "".
void read_from_host(const emscripten::val& read, const std::string& location, uint64_t offset,
                    std::span<std::byte> target) {
  const auto address = static_cast<double>(reinterpret_cast<uintptr_t>(target.data()));
  if (!read(Text(location), static_cast<double>(offset), address, static_cast<double>(target.size())).isTrue()) {
    fail(ErrorCode::kIo, "cannot read {}", location.empty() ? "the model" : location.c_str());
  }
}

class StoredWeight final : public Constant::Source {
 public:
  StoredWeight(emscripten::val read, std::string location, uint64_t offset, DType dtype, const Shape& shape)
      : read_(std::move(read)), location_(std::move(location)), offset_(offset), dtype_(dtype), shape_(shape) {}

  Tensor restore() const override {
    Tensor tensor(dtype_, shape_);
    read_from_host(read_, location_, offset_, {tensor.data(), to_size(packed_bytes(dtype_, shape_.product()))});
    unpack_elements_in_place(tensor);
    return tensor;
  }

 private:
  emscripten::val read_;
  std::string location_;
  uint64_t offset_;
  DType dtype_;
  Shape shape_;
};

class HostSource final : public ByteSource {
 public:
  HostSource(emscripten::val read, uint64_t size, bool defers) : read_(std::move(read)), size_(size), defers_(defers) {}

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
  emscripten::val read_;
  uint64_t size_;
  bool defers_;
};

struct OpenFile {
  OpenFile(emscripten::val read, uint64_t size, bool defers)
      : source(std::move(read), size, defers), reader(open_model(source)) {}
  HostSource source;
  std::unique_ptr<ModelReader> reader;
};

// If it `defers`, the files must stay open for as long as the model and its stages live.
int32_t open_file(emscripten::val read, double size, bool defers) {
  return add(std::make_shared<OpenFile>(std::move(read), static_cast<uint64_t>(size), defers));
}

std::string external_data(int32_t file) {
  std::string list = "[";
  for (const ExternalData& data : get<OpenFile>(file).reader->external_data()) {
    append_item(list, format(R"({"location":{},"offset":{},"address":{},"length":{}})", json_name(data.location),
                             data.offset, reinterpret_cast<uintptr_t>(data.target.data()), data.target.size()));
  }
  return list + ']';
}

int32_t finish_file(int32_t file) { return add(std::make_shared<Model>(get<OpenFile>(file).reader->finish())); }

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

// Uses up the model.
int32_t load_model(int32_t model, const std::string& options_json) {
  const Json json = parse_json(options_json);
  LoadOptions options = {.threads = static_cast<size_t>(json.at("threads").as_int()),
                         .seed = json.at("seed").as_uint(),
                         .optimize = json.at("optimize").as_bool(),
                         .deferred = json.at("deferred").as_bool()};
  for (const Json& name : json.items_at("keep")) options.keep.push_back(name.text);
  Graph& graph = get<Model>(model).graph;
  const bool as_onnxruntime = json.at("asOnnxRuntime").as_bool();
  if (as_onnxruntime) open_scalar_inputs(graph);
  for (const Json& pair : json.items_at("dims")) {
    const std::string& name = pair.children[0].text;
    if (!as_onnxruntime || has_symbol(graph, name)) options.dims.emplace_back(name, pair.children[1].as_int());
  }
  return add(std::make_shared<Session>(std::move(get<Model>(model)), options));
}

std::string describe_shape(const Shape& shape) {
  std::string list = "[";
  for (const Dim dim : shape) {
    const std::string_view symbol = symbol_name(dim);
    append_item(list, is_known(dim) ? format("{}", dim) : json_name(symbol.empty() ? "?" : symbol));
  }
  return shape.has_rank() ? list + ']' : "null";
}

std::string describe_ports(const std::vector<Port>& ports) {
  std::string list = "[";
  for (const Port& port : ports) {
    const ValueType& type = port.declared;
    append_item(list, format(R"({"name":{},"dtype":"{}","shape":{})", json_name(port.name), dtype_name(type.dtype),
                             describe_shape(type.shape)));
    if (type.kind > ValueKind::kTensor)
      list += type.kind == ValueKind::kMap ? R"(,"kind":"map")" : R"(,"kind":"sequence")";
    if (type.key != DType::kUnknown) list += format(R"(,"keyDtype":"{}")", dtype_name(type.key));
    list += type.optional || port.fallback ? R"(,"optional":true})" : "}";
  }
  return list + ']';
}

std::string describe_model(int32_t handle) {
  const Session& session = get<Session>(handle);
  const Graph& graph = session.graph();
  const Metadata& source = session.portable().metadata;
  std::string properties = "{";
  for (const auto& [key, value] : source.properties) {
    append_item(properties, format("{}:{}", json_name(key), json_name(value)));
  }
  return format(R"({"inputs":{},"outputs":{},"parameterCount":{},"metadata":{"graphName":{},"producerName":{},)"
                R"("producerVersion":{},"domain":{},"description":{},"modelVersion":{},"properties":{}}}})",
                describe_ports(graph.inputs()), describe_ports(graph.outputs()), session.parameter_count(),
                json_name(graph.name), json_name(source.producer_name), json_name(source.producer_version),
                json_name(source.domain), json_name(source.description), source.model_version, properties);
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
