// ModelSpec to ModelProto.
#include <algorithm>
#include <utility>

#include "core/convert.h"
#include "core/error.h"
#include "formats/codecs.h"
#include "formats/elements.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/shared_weights.h"
#include "formats/onnx/versions.h"
#include "formats/onnx/wire.h"

namespace weft {
namespace onnx {
namespace {

// Protobuf's own limit.
constexpr uint64_t kLargestFile = (uint64_t{1} << 31) - 1;

// A message, with holes where weights go. Every length is known without fetching a weight.
class Encoder {
 public:
  Encoder& integer(uint32_t field, int64_t value) {
    tag(field, WireType::kVarint);
    varint(static_cast<uint64_t>(value));
    return *this;
  }
  Encoder& real(uint32_t field, float value) {
    tag(field, WireType::kFixed32);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  Encoder& string(uint32_t field, std::string_view text) {
    header(field, text.size());
    bytes_ += text;
    return *this;
  }
  Encoder& string_if_any(uint32_t field, std::string_view text) { return text.empty() ? *this : string(field, text); }
  Encoder& message(uint32_t field, const Encoder& inner) {
    header(field, inner.size());
    for (const Hole& hole : inner.holes_) holes_.push_back({bytes_.size() + hole.position, hole.weight});
    bytes_ += inner.bytes_;
    hole_bytes_ += inner.hole_bytes_;
    return *this;
  }
  void weight(uint32_t field, const std::shared_ptr<Constant>& weight) {
    const auto length = static_cast<uint64_t>(packed_bytes(weight->dtype(), weight->shape().product()));
    header(field, length);
    holes_.push_back({bytes_.size(), weight});
    hole_bytes_ += length;
  }

  uint64_t size() const { return bytes_.size() + hole_bytes_; }

  void write(ByteSink& sink) const {
    size_t done = 0;
    for (const auto& [position, weight] : holes_) {
      sink.write(bytes_of(bytes_).subspan(done, position - done));
      done = position;
      const Tensor stored = stored_bytes(weight->tensor());
      if (stored.count() > 0) sink.write({stored.data(), stored.bytes()});
    }
    sink.write(bytes_of(bytes_).subspan(done));
  }

 private:
  struct Hole {
    size_t position;
    std::shared_ptr<Constant> weight;
  };

  void varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }
  void tag(uint32_t field, WireType type) { varint(field << 3 | static_cast<uint32_t>(type)); }
  void header(uint32_t field, uint64_t length) {
    tag(field, WireType::kBytes);
    varint(length);
  }

  std::string bytes_;
  std::vector<Hole> holes_;
  uint64_t hole_bytes_ = 0;
};

Encoder encode_tensor(const std::shared_ptr<Constant>& constant, std::string_view name) {
  Encoder out;
  for (const Dim dim : constant->shape()) out.integer(TensorField::kDims, dim);
  out.integer(TensorField::kDataType, static_cast<int64_t>(constant->dtype())).string_if_any(TensorField::kName, name);
  if (constant->dtype() == DType::kString) {
    const Tensor strings = constant->tensor();
    for (size_t i = 0; i < strings.count(); ++i) out.string(TensorField::kStringData, strings.string_at(i));
  } else {
    out.weight(TensorField::kRawData, constant);
  }
  return out;
}

Encoder encode_type(const ValueType& type) {
  Encoder tensor;
  tensor.integer(TypeField::kElement, static_cast<int64_t>(type.dtype));
  Encoder shape;
  for (const Dim size : type.shape) {
    Encoder dim;
    if (is_known(size)) dim.integer(TypeField::kDimValue, size);
    shape.message(TypeField::kDim, dim.string_if_any(TypeField::kDimParam, symbol_name(size)));
  }
  if (type.shape.has_rank()) tensor.message(TypeField::kShape, shape);

  Encoder out;
  out.message(TypeField::kTensor, tensor);
  const auto wrap = [&](uint32_t container, Encoder fields, uint32_t field) {
    fields.message(field, std::exchange(out, {}));
    out.message(container, fields);
  };
  if (type.kind == ValueKind::kMap || type.key != DType::kUnknown) {
    wrap(TypeField::kMap, Encoder().integer(TypeField::kMapKey, static_cast<int64_t>(type.key)), TypeField::kMapValue);
  }
  if (type.kind == ValueKind::kSequence) wrap(TypeField::kSequence, {}, TypeField::kElement);
  if (type.optional) wrap(TypeField::kOptional, {}, TypeField::kElement);
  return out;
}

Encoder encode_port(const PortSpec& port) {
  Encoder out;
  out.string(PairField::kKey, port.name);
  if (port.type.dtype != DType::kUnknown) out.message(PairField::kValue, encode_type(port.type));
  return out;
}

// The engine reads `"alpha": 2` as a float, but ONNX wants it written as one.
bool takes_floats(std::string_view op, std::string_view attribute) {
  static constexpr const char* kFloatAttributes[] = {"activation_alpha",
                                                     "activation_beta",
                                                     "alpha",
                                                     "base_values",
                                                     "beta",
                                                     "bias",
                                                     "class_weights",
                                                     "clip",
                                                     "coefficients",
                                                     "cubic_coeff_a",
                                                     "default_float",
                                                     "epsilon",
                                                     "extrapolation_value",
                                                     "gamma",
                                                     "high",
                                                     "imputed_value_floats",
                                                     "intercepts",
                                                     "kernel_params",
                                                     "keys_floats",
                                                     "lambd",
                                                     "low",
                                                     "mask_filter_value",
                                                     "mean",
                                                     "momentum",
                                                     "nodes_hitrates",
                                                     "nodes_values",
                                                     "offset",
                                                     "prob_a",
                                                     "prob_b",
                                                     "replaced_value_float",
                                                     "rho",
                                                     "scale",
                                                     "softcap",
                                                     "spatial_scale",
                                                     "support_vectors",
                                                     "target_weights",
                                                     "threshold",
                                                     "values_floats",
                                                     "weights"};
  return std::ranges::contains(kFloatAttributes, attribute) || (attribute == "seed" && op != "Dropout");
}

Encoder encode_attribute(const Attribute& attribute, std::string_view op) {
  using enum AttributeKind;
  AttributeKind kind = attribute.kind();
  if ((kind == kInt || kind == kInts) && takes_floats(op, attribute.name())) kind = kind == kInt ? kFloat : kFloats;
  Encoder out;
  out.string(AttributeField::kName, attribute.name());
  switch (kind) {
    case kInt: out.integer(AttributeField::kInt, attribute.as_int()); break;
    case kFloat: out.real(AttributeField::kFloat, attribute.as_float()); break;
    case kString: out.string(AttributeField::kString, attribute.as_string()); break;
    case kType: out.message(AttributeField::kTypeProto, encode_type(attribute.as_type())); break;
    case kTensor:
      out.message(AttributeField::kTensor, encode_tensor(std::make_shared<Constant>(attribute.as_tensor()), {}));
      break;
    case kInts:
      for (const int64_t value : attribute.as_ints()) out.integer(AttributeField::kInts, value);
      break;
    case kFloats:
      for (const float value : attribute.as_floats()) out.real(AttributeField::kFloats, value);
      break;
    default:
      for (const std::string& value : attribute.as_strings()) out.string(AttributeField::kStrings, value);
  }
  // In the order of AttributeKind.
  using Type = AttributeType;
  static constexpr uint8_t kTypes[] = {Type::kInt,       Type::kFloat, Type::kString, Type::kTensor, Type::kGraph,
                                       Type::kTypeProto, Type::kInts,  Type::kFloats, Type::kStrings};
  out.integer(AttributeField::kType, kTypes[static_cast<size_t>(kind)]);
  return out;
}

Encoder encode_graph(const GraphSpec& graph);

Encoder encode_node(const NodeSpec& node) {
  Encoder out;
  // These lists have a least length, even if their last items are omitted.
  const size_t inputs = node.op == "Loop" ? 2 : 0;
  const size_t outputs = node.op == "BatchNormalization" && node.attributes.get_int("training_mode", 0) != 0 ? 3 : 0;
  for (const std::string& name : node.inputs) out.string(NodeField::kInput, name);
  for (size_t i = node.inputs.size(); i < inputs; ++i) out.string(NodeField::kInput, {});
  for (const std::string& name : node.outputs) out.string(NodeField::kOutput, name);
  for (size_t i = node.outputs.size(); i < outputs; ++i) out.string(NodeField::kOutput, {});
  out.string_if_any(NodeField::kName, node.name);
  out.string(NodeField::kOpType, std::string_view(node.op).substr(node.op.rfind('.') + 1));
  for (const Attribute& attribute : node.attributes)
    out.message(NodeField::kAttribute, encode_attribute(attribute, node.op));
  for (const GraphSpec& subgraph : node.subgraphs) {
    Encoder attribute;
    attribute.string(AttributeField::kName, subgraph.attribute).message(AttributeField::kGraph, encode_graph(subgraph));
    out.message(NodeField::kAttribute, attribute.integer(AttributeField::kType, AttributeType::kGraph));
  }
  out.string_if_any(NodeField::kDomain, domain_of(node.op));
  return out;
}

Encoder encode_graph(const GraphSpec& graph) {
  Encoder out;
  for (const NodeSpec& node : graph.nodes) out.message(GraphField::kNode, encode_node(node));
  NameIndex aliases;
  for (const PortSpec& port : graph.outputs) {
    if (port.value.empty() || aliases[port.name]++ > 0) continue;
    Encoder identity;
    identity.string(NodeField::kInput, port.value).string(NodeField::kOutput, port.name);
    out.message(GraphField::kNode, identity.string(NodeField::kOpType, "Identity"));
  }
  out.string(GraphField::kName, graph.name.empty() ? "graph" : std::string_view(graph.name));
  for (const auto& [name, constant] : graph.constants)
    out.message(GraphField::kInitializer, encode_tensor(constant, name));
  for (const PortSpec& port : graph.inputs) out.message(GraphField::kInput, encode_port(port));
  for (const PortSpec& port : graph.outputs) out.message(GraphField::kOutput, encode_port(port));
  return out;
}

Encoder encode_model(const Model& model) {
  const std::vector<Opset> opsets = lowest_opsets(model.graph);
  const Metadata& metadata = model.metadata;
  GraphSpec graph = describe_model(model.graph, {}).graph;
  hoist_shared_dequantization(graph);
  Encoder out;
  out.integer(ModelField::kIrVersion, ir_version_for(opsets[0].version))
      .string_if_any(ModelField::kProducerName, metadata.producer_name)
      .string_if_any(ModelField::kProducerVersion, metadata.producer_version)
      .string_if_any(ModelField::kDomain, metadata.domain)
      .integer(ModelField::kModelVersion, metadata.model_version)
      .string_if_any(ModelField::kDocString, metadata.description)
      .message(ModelField::kGraph, encode_graph(graph));
  for (const auto& [domain, version] : opsets) {
    out.message(ModelField::kOpsetImport,
                Encoder().string(PairField::kKey, domain).integer(PairField::kValue, version));
  }
  for (const auto& [key, value] : metadata.properties) {
    out.message(ModelField::kMetadataProps, Encoder().string(PairField::kKey, key).string(PairField::kValue, value));
  }
  return out;
}

}  // namespace
}  // namespace onnx

void write_onnx(const Model& model, ByteSink& sink) {
  const onnx::Encoder file = onnx::encode_model(model);
  if (file.size() > onnx::kLargestFile) {
    fail(ErrorCode::kLimit, "the model takes {} bytes, but an ONNX file holds at most 2 GB: save it as .weft",
         file.size());
  }
  file.write(sink);
}

}  // namespace weft
