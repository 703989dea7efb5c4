// ModelProto to ModelSpec. Unknown fields are skipped, so that a file of a newer IR version loads.
#include <bit>
#include <utility>

#include "core/error.h"
#include "formats/codecs.h"
#include "formats/elements.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/tensors.h"
#include "formats/onnx/wire.h"

namespace weft {
namespace onnx {
namespace {

Shape read_shape(Message message) {
  Shape shape;
  while (message.next()) {
    if (message.field() != TypeField::kDim) continue;
    int64_t size = -1;
    std::string symbol;
    for (Message dim = message.message(); dim.next();) {
      if (dim.field() == TypeField::kDimValue) size = dim.integer();
      if (dim.field() == TypeField::kDimParam) symbol = dim.string();
    }
    shape.push_back(declared_dim(size, symbol));
  }
  return shape;
}

// The outermost container gives the kind, and the tensors inside give the element type.
void read_type(Message message, ValueType& type) {
  while (message.next()) {
    const uint32_t field = message.field();
    const bool is_tensor = field == TypeField::kTensor || field == TypeField::kSparseTensor;
    const bool is_map = field == TypeField::kMap;
    if (field == TypeField::kOptional) {
      type.optional |= type.kind == ValueKind::kNone;
    } else if (!is_tensor && !is_map && field != TypeField::kSequence) {
      continue;
    } else if (type.kind == ValueKind::kNone || type.kind == ValueKind::kTensor) {
      // A tensor contains nothing, so a kind that follows it replaces it, as in any oneof.
      type.kind = is_tensor ? ValueKind::kTensor : is_map ? ValueKind::kMap : ValueKind::kSequence;
    } else if (field == TypeField::kSequence) {
      continue;  // ValueType cannot describe the items of a sequence inside another container.
    }
    for (Message m = message.message(); m.next();) {
      if (is_tensor) {
        if (m.field() == TypeField::kElement) type.dtype = dtype_from_onnx(m.integer());
        if (m.field() == TypeField::kShape) type.shape = read_shape(m.message());
      } else if (is_map && m.field() == TypeField::kMapKey) {
        type.key = dtype_from_onnx(m.integer());
      } else if (m.field() == (is_map ? TypeField::kMapValue : TypeField::kElement)) {
        read_type(m.message(), type);
      }
    }
    // That of a map's values, which ValueType does not describe.
    if (is_map) type.shape = Shape::unknown_rank();
  }
}

PortSpec read_port(Message message) {
  PortSpec port;
  while (message.next()) {
    if (message.field() == PairField::kKey) port.name = message.string();
    if (message.field() == PairField::kValue) read_type(message.message(), port.type);
  }
  return port;
}

Opset read_opset(Message message) {
  Opset opset;
  while (message.next()) {
    if (message.field() == PairField::kKey) opset.domain = message.string();
    if (message.field() == PairField::kValue) opset.version = message.integer();
  }
  if (opset.domain == "ai.onnx") opset.domain.clear();
  return opset;
}

class OnnxReader final : public ModelReader {
 public:
  explicit OnnxReader(ByteSource& source) : tensors_(&source) {
    Window window(source);
    const Message file(window);
    // A walk over the top level alone finds a truncated file before any weight is read.
    for (Message m = file; m.next();) {
    }
    read_model(file);
  }

  std::span<const ExternalData> external_data() const override { return tensors_.external_data(); }

  bool is_onnx() const override { return true; }

  Model finish() override {
    tensors_.finish();
    return build_model(std::exchange(model_, {}));
  }

 private:
  void read_model(Message m) {
    Metadata& metadata = model_.metadata;
    int64_t ir_version = 0;
    bool has_graph = false;
    while (m.next()) {
      switch (m.field()) {
        case ModelField::kIrVersion: ir_version = m.integer(); break;
        case ModelField::kProducerName: metadata.producer_name = m.string(); break;
        case ModelField::kProducerVersion: metadata.producer_version = m.string(); break;
        case ModelField::kDomain: metadata.domain = m.string(); break;
        case ModelField::kModelVersion: metadata.model_version = m.integer(); break;
        case ModelField::kDocString: metadata.description = m.string(); break;
        case ModelField::kOpsetImport: model_.opsets.push_back(read_opset(m.message())); break;
        case ModelField::kMetadataProps: metadata.properties.push_back(read_string_pair(m.message())); break;
        case ModelField::kFunctions: read_function(m.message(), model_.functions.emplace_back()); break;
        case ModelField::kGraph:
          read_graph(m.message(), model_.graph);
          has_graph = true;
          break;
        default: break;
      }
    }
    // Only now, since protobuf lets the graph come in several parts.
    drop_weights_from_inputs(model_.graph);
    // Opsets came with IR version 3.
    if (model_.opsets.empty() && (ir_version == 1 || ir_version == 2)) model_.opsets.push_back({"", 1});
    if (!has_graph || model_.opsets.empty()) {
      fail(ErrorCode::kInvalidModel, "the file is truncated, or is not an ONNX model: it has no {}",
           has_graph ? "opset" : "graph");
    }
  }

  void read_graph(Message m, GraphSpec& graph) {
    while (m.next()) {
      switch (m.field()) {
        case GraphField::kNode: read_node(m.message(), graph.nodes.emplace_back()); break;
        case GraphField::kName: graph.name = m.string(); break;
        case GraphField::kInput: graph.inputs.push_back(read_port(m.message())); break;
        case GraphField::kOutput: graph.outputs.push_back(read_port(m.message())); break;
        case GraphField::kInitializer:
        case GraphField::kSparseInitializer: {
          auto& [name, constant] = graph.constants.emplace_back();
          Tensor tensor = read_tensor(m, m.field() == GraphField::kSparseInitializer, name, &constant);
          if (!constant) constant = std::make_shared<Constant>(std::move(tensor));
          break;
        }
        default: break;
      }
    }
  }

  // Older exporters list every weight as an input too. As inputs they could be neither folded nor packed.
  static void drop_weights_from_inputs(GraphSpec& graph) {
    NameIndex constants;
    for (const ConstantSpec& constant : graph.constants) constants[constant.name] = 0;
    std::erase_if(graph.inputs, [&](const PortSpec& input) { return constants.contains(input.name); });
  }

  Tensor read_tensor(const Message& field, bool is_sparse, std::string& name,
                     std::shared_ptr<Constant>* deferred = nullptr) {
    return is_sparse ? tensors_.read_sparse(field.message(), name) : tensors_.read(field.message(), name, deferred);
  }

  void read_node(Message m, NodeSpec& node) {
    check_node_count(++node_count_);
    std::string domain;
    while (m.next()) {
      switch (m.field()) {
        case NodeField::kInput: node.inputs.push_back(m.string()); break;
        case NodeField::kOutput: node.outputs.push_back(m.string()); break;
        case NodeField::kName: node.name = m.string(); break;
        case NodeField::kOpType: node.op = m.string(); break;
        case NodeField::kDomain: domain = m.string(); break;
        case NodeField::kOverload: node.overload = m.string(); break;
        case NodeField::kAttribute: read_attribute(m.message(), node); break;
        default: break;
      }
    }
    node.op = qualified_op(domain, node.op);
  }

  void read_function(Message m, FunctionSpec& function) {
    NodeSpec& signature = function.signature;
    std::string domain;
    while (m.next()) {
      switch (m.field()) {
        case FunctionField::kName: signature.op = m.string(); break;
        case FunctionField::kDomain: domain = m.string(); break;
        case FunctionField::kOverload: signature.overload = m.string(); break;
        case FunctionField::kInput: signature.inputs.push_back(m.string()); break;
        case FunctionField::kOutput: signature.outputs.push_back(m.string()); break;
        case FunctionField::kAttributeProto: read_attribute(m.message(), signature); break;
        case FunctionField::kNode: read_node(m.message(), function.nodes.emplace_back()); break;
        case FunctionField::kOpsetImport: function.opsets.push_back(read_opset(m.message())); break;
        default: break;
      }
    }
    signature.op = qualified_op(domain, signature.op);
  }

  void read_attribute(Message m, NodeSpec& node) {
    std::string name;
    std::string reference;
    std::string text;
    std::vector<int64_t> ints;
    std::vector<float> floats;
    std::vector<std::string> strings;
    // IR version 1 has no type field, and proto3 writers leave out a value of zero, so either may be missing.
    int64_t type = 0;
    int64_t implied = 0;
    Message nested = m;
    while (m.next()) {
      switch (m.field()) {
        case AttributeField::kName: name = m.string(); continue;
        case AttributeField::kType: type = m.integer(); continue;
        case AttributeField::kRefAttrName: reference = m.string(); continue;
        case AttributeField::kInt:
        case AttributeField::kInts: m.append_integers(ints); break;
        case AttributeField::kString: text = m.string(); break;
        case AttributeField::kStrings: strings.push_back(m.string()); break;
        case AttributeField::kFloat:
        case AttributeField::kFloats:
          m.for_each_number(WireType::kFixed32, [&](uint64_t bits) {
            floats.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
          });
          break;
        case AttributeField::kTensor:
        case AttributeField::kSparseTensor:
        case AttributeField::kGraph:
        case AttributeField::kTypeProto: nested = m; continue;
        default: continue;
      }
      implied = m.field() - 1;  // As the numbers happen to fall.
    }
    Attributes& attributes = node.attributes;
    if (!reference.empty()) return node.references.push_back({std::move(name), std::move(reference)});
    if (nested.field() != 0) return read_nested_attribute(nested, name, node);
    switch (type == 0 ? implied : type) {
      case AttributeType::kInt: attributes.set_int(name, ints.empty() ? 0 : ints.back()); break;
      case AttributeType::kFloat: attributes.set_float(name, floats.empty() ? 0 : floats.back()); break;
      case AttributeType::kString: attributes.set_string(name, text); break;
      case 0:
      case AttributeType::kInts: attributes.set_ints(name, ints); break;
      case AttributeType::kFloats: attributes.set(Attribute::of_floats(name, floats)); break;
      case AttributeType::kStrings: attributes.set(Attribute::of_strings(name, std::move(strings))); break;
      default:
        fail(ErrorCode::kUnsupported, "attribute \"{}\" has no value, or has the unsupported type {}", name, type);
    }
  }

  void read_nested_attribute(const Message& field, const std::string& name, NodeSpec& node) {
    if (field.field() == AttributeField::kGraph) {
      GraphSpec& subgraph = node.subgraphs.emplace_back();
      subgraph.attribute = name;
      read_graph(field.message(), subgraph);
      drop_weights_from_inputs(subgraph);
    } else if (field.field() == AttributeField::kTypeProto) {
      ValueType type;
      read_type(field.message(), type);
      node.attributes.set(Attribute::of_type(name, type));
    } else {
      std::string label = name;
      const bool is_sparse = field.field() == AttributeField::kSparseTensor;
      node.attributes.set(Attribute::of_tensor(name, read_tensor(field, is_sparse, label)));
    }
  }

  TensorReader tensors_;
  ModelSpec model_;
  size_t node_count_ = 0;
};

}  // namespace
}  // namespace onnx

std::unique_ptr<ModelReader> open_onnx(ByteSource& source) { return std::make_unique<onnx::OnnxReader>(source); }

}  // namespace weft
