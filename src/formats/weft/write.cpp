// ModelSpec to .weft.
#include "core/error.h"
#include "formats/codecs.h"
#include "formats/elements.h"
#include "formats/weft/layout.h"
#include "kernels/reduction/checksum.h"

namespace weft {
namespace {

using flatbuffers::Offset;

// Offsets of any type, so that one function makes every list.
using Offsets = std::vector<Offset<void>>;

// Converts to the offset of whichever table, string or list a field expects.
struct AnyOffset {
  flatbuffers::uoffset_t value = 0;
  template <class T>
  operator Offset<T>() const {
    return Offset<T>(value);
  }
};

class WeftWriter {
 public:
  explicit WeftWriter(const ModelSpec& model) {
    const Offset<schema::Graph> graph = add_graph(model.graph);
    Offsets opsets;
    for (const auto& [domain, version] : model.opsets)
      opsets.emplace_back(schema::CreateOpset(out_, text(domain), version).o);
    const Offset<schema::Metadata> metadata = add_metadata(model.metadata);
    const AnyOffset opset_list = list(opsets);
    const auto root = schema::CreateModel(out_, schema::kVersion, opset_list, graph, list(tensors_), metadata);
    schema::FinishSizePrefixedModelBuffer(out_, root);
  }

  void write(ByteSink& sink) const {
    const std::span<const std::byte> graph(reinterpret_cast<const std::byte*>(out_.GetBufferPointer()), out_.GetSize());
    uint64_t sum = kernels::checksum(graph.data(), graph.size(), 0);
    const std::span<const std::byte> sum_bytes = std::as_bytes(std::span(&sum, 1));
    sink.write(graph);
    sink.write(sum_bytes);
    uint64_t position = graph.size() + sizeof sum;
    sum = 0;
    for (const std::shared_ptr<Constant>& weight : weights_) {
      static constexpr std::byte kZeros[schema::kAlignment] = {};
      const size_t padding = schema::padding_at(position);
      if (padding > 0) sink.write({kZeros, padding});
      const Tensor stored = stored_bytes(weight->tensor());
      if (stored.count() > 0) sink.write({stored.data(), stored.bytes()});
      sum = kernels::checksum(stored.data(), stored.bytes(), sum);
      position += padding + uint64_t{stored.bytes()};
    }
    sink.write(sum_bytes);
  }

 private:
  // Each name is stored once, however many nodes read it.
  AnyOffset text(const std::string& string) {
    int32_t& offset = strings_[string];
    if (offset == 0) {
      reserve(string.size());
      offset = static_cast<int32_t>(out_.CreateString(string).o);
    }
    return {static_cast<flatbuffers::uoffset_t>(offset)};
  }

  // FlatBuffers only asserts its limit.
  void reserve(uint64_t bytes) const {
    if (out_.GetSize() + bytes > 1U << 30)
      fail(ErrorCode::kLimit, "the graph takes more than 1 GB without its weights");
  }

  AnyOffset list(const Offsets& items) {
    reserve(items.size() * uint64_t{4});
    return {items.empty() ? 0 : out_.CreateVector(items.data(), items.size()).o};
  }

  template <class T>
  AnyOffset numbers(std::span<const T> items) {
    reserve(items.size_bytes());
    return {out_.CreateVector(items.data(), items.size()).o};
  }

  AnyOffset texts(std::span<const std::string> strings) {
    Offsets items;
    for (const std::string& string : strings) items.emplace_back(text(string).value);
    return list(items);
  }

  Offset<schema::Type> add_type(const ValueType& type) {
    Shape dims = type.shape;
    std::vector<std::string> symbols;
    for (Dim& dim : dims) {
      symbols.push_back(std::string(symbol_name(dim)));
      if (!is_known(dim)) dim = -1;
    }
    const AnyOffset sizes = dims.has_rank() ? numbers(dims.dims()) : AnyOffset();
    return schema::CreateType(out_, static_cast<schema::ValueKind>(type.kind), type.optional,
                              static_cast<uint8_t>(type.dtype), static_cast<uint8_t>(type.key), sizes, texts(symbols));
  }

  uint32_t add_tensor(const std::shared_ptr<Constant>& constant) {
    std::vector<std::string> strings;
    if (constant->dtype() == DType::kString) {
      const Tensor tensor = constant->tensor();
      for (size_t i = 0; i < tensor.count(); ++i) strings.push_back(std::string(tensor.string_at(i)));
    } else {
      weights_.push_back(constant);
    }
    const AnyOffset dims = numbers(constant->shape().dims());
    tensors_.emplace_back(schema::CreateTensor(out_, static_cast<uint8_t>(constant->dtype()), dims, texts(strings)).o);
    return static_cast<uint32_t>(tensors_.size() - 1);
  }

  Offset<schema::Attribute> add_attribute(const Attribute& attribute) {
    AnyOffset ints;
    AnyOffset floats;
    AnyOffset strings;
    Offset<schema::Type> type;
    uint32_t tensor = 0;
    switch (attribute.kind()) {
      case AttributeKind::kInt: ints = numbers<int64_t>(std::initializer_list<int64_t>{attribute.as_int()}); break;
      case AttributeKind::kFloat: floats = numbers<float>(std::initializer_list<float>{attribute.as_float()}); break;
      case AttributeKind::kString:
        strings = texts(std::initializer_list<std::string>{std::string(attribute.as_string())});
        break;
      case AttributeKind::kInts: ints = numbers(attribute.as_ints()); break;
      case AttributeKind::kFloats: floats = numbers(attribute.as_floats()); break;
      case AttributeKind::kStrings: strings = texts(attribute.as_strings()); break;
      case AttributeKind::kTensor: tensor = add_tensor(std::make_shared<Constant>(attribute.as_tensor())); break;
      default: type = add_type(attribute.as_type());
    }
    return schema::CreateAttribute(out_, text(attribute.name()), static_cast<schema::AttributeKind>(attribute.kind()),
                                   ints, floats, strings, tensor, {}, type);
  }

  Offset<schema::Node> add_node(const NodeSpec& node) {
    Offsets attributes;
    for (const Attribute& attribute : node.attributes) attributes.emplace_back(add_attribute(attribute).o);
    for (const GraphSpec& subgraph : node.subgraphs) {
      const Offset<schema::Graph> graph = add_graph(subgraph);
      attributes.emplace_back(
          schema::CreateAttribute(out_, text(subgraph.attribute), schema::AttributeKind::Graph, {}, {}, {}, 0, graph)
              .o);
    }
    const AnyOffset fields[] = {text(node.op), text(node.name), texts(node.inputs), texts(node.outputs)};
    return schema::CreateNode(out_, fields[0], fields[1], fields[2], fields[3], list(attributes));
  }

  AnyOffset add_ports(const std::vector<PortSpec>& ports) {
    Offsets items;
    for (const PortSpec& port : ports) {
      const AnyOffset names[] = {text(port.name), text(port.value)};
      items.emplace_back(schema::CreatePort(out_, names[0], add_type(port.type), names[1]).o);
    }
    return list(items);
  }

  Offset<schema::Graph> add_graph(const GraphSpec& graph) {
    Offsets constants;
    for (const auto& [name, constant] : graph.constants) {
      const uint32_t tensor = add_tensor(constant);
      constants.emplace_back(schema::CreateConstant(out_, text(name), tensor).o);
    }
    Offsets nodes;
    for (const NodeSpec& node : graph.nodes) nodes.emplace_back(add_node(node).o);
    const AnyOffset fields[] = {text(graph.name), add_ports(graph.inputs), add_ports(graph.outputs), list(constants)};
    return schema::CreateGraph(out_, fields[0], fields[1], fields[2], fields[3], list(nodes));
  }

  Offset<schema::Metadata> add_metadata(const Metadata& metadata) {
    Offsets properties;
    for (const auto& [key, value] : metadata.properties) {
      properties.emplace_back(text(key).value);
      properties.emplace_back(text(value).value);
    }
    const AnyOffset fields[] = {text(metadata.producer_name), text(metadata.producer_version), text(metadata.domain),
                                text(metadata.description)};
    return schema::CreateMetadata(out_, fields[0], fields[1], fields[2], fields[3], metadata.model_version,
                                  list(properties));
  }

  flatbuffers::FlatBufferBuilder out_;
  NameIndex strings_;
  Offsets tensors_;
  std::vector<std::shared_ptr<Constant>> weights_;
};

}  // namespace

void write_weft(const ModelSpec& model, ByteSink& sink) { WeftWriter(model).write(sink); }

}  // namespace weft
