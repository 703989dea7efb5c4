// .weft to ModelSpec.
#include <algorithm>

#include "core/convert.h"
#include "core/error.h"
#include "formats/codecs.h"
#include "formats/elements.h"
#include "formats/weft/layout.h"
#include "formats/window.h"
#include "kernels/reduction/checksum.h"

namespace weft {
namespace {

using Strings = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>;

// A whole number of checksum blocks that is still in the cache when it is summed.
constexpr size_t kChunkBytes = 1 << 19;

[[noreturn]] void damaged(const char* reason) {
  fail(ErrorCode::kInvalidModel, "the .weft file is damaged: {}", reason);
}

// Any field may be absent.
template <class T>
const T& required(const T* field) {
  if (field == nullptr) damaged("a part of its graph is missing");
  return *field;
}

template <class T>
uint32_t length_of(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : list->size();
}

template <class T>
std::span<const T> numbers(const flatbuffers::Vector<T>* list) {
  if (length_of(list) == 0) return {};
  // The verifier checks the alignment of a list's length, but not of its items.
  if (reinterpret_cast<uintptr_t>(list->Data()) % alignof(T) != 0) damaged("a list is misaligned");
  return {list->data(), list->size()};
}

std::string text(const flatbuffers::String* string) { return string == nullptr ? std::string() : string->str(); }

std::vector<std::string> texts(const Strings* list) {
  std::vector<std::string> strings;
  for (uint32_t i = 0; i < length_of(list); ++i) strings.push_back(text(list->Get(i)));
  return strings;
}

template <class T>
const T& only(std::span<const T> list) {
  if (list.size() != 1) damaged("an attribute has no single value");
  return list[0];
}

ValueType read_type(const schema::Type& stored) {
  if (stored.kind() > schema::ValueKind::Map) damaged("a type is of no known kind");
  ValueType type{static_cast<ValueKind>(stored.kind()), stored.is_optional(), dtype_from_onnx(stored.dtype()),
                 dtype_from_onnx(stored.key_dtype())};
  if (type.kind == ValueKind::kNone) return {.optional = type.optional};
  if (stored.dims() != nullptr) type.shape = Shape(numbers(stored.dims()));
  for (uint32_t i = 0; i < type.shape.rank(); ++i) {
    type.shape[i] = declared_dim(type.shape[i], i < length_of(stored.symbols()) ? text(stored.symbols()->Get(i)) : "");
  }
  return type;
}

void read_ports(const flatbuffers::Vector<flatbuffers::Offset<schema::Port>>* list, std::vector<PortSpec>& ports) {
  for (uint32_t i = 0; i < length_of(list); ++i) {
    const schema::Port& port = *list->Get(i);
    ports.push_back({text(port.name()), read_type(required(port.type())), text(port.value())});
  }
}

Metadata read_metadata(const schema::Metadata& stored) {
  Metadata metadata{text(stored.producer_name()), text(stored.producer_version()), text(stored.domain()),
                    text(stored.description()),   stored.model_version(),          {}};
  const std::vector<std::string> properties = texts(stored.properties());
  for (size_t i = 1; i < properties.size(); i += 2) metadata.properties.push_back({properties[i - 1], properties[i]});
  return metadata;
}

class WeftReader {
 public:
  explicit WeftReader(ByteSource& source) : source_(source), file_(source) {}

  ModelSpec read() {
    const schema::Model& model = read_flatbuffer();
    read_tensors(model);
    ModelSpec spec;
    for (uint32_t i = 0; i < length_of(model.opsets()); ++i) {
      spec.opsets.push_back({text(model.opsets()->Get(i)->domain()), model.opsets()->Get(i)->version()});
    }
    if (model.metadata() != nullptr) spec.metadata = read_metadata(*model.metadata());
    read_graph(required(model.graph()), spec.graph);
    return spec;
  }

 private:
  void require_size(uint64_t size) const {
    if (size <= file_.size()) return;
    fail(ErrorCode::kInvalidModel, "the .weft file is truncated: it has {} bytes, but should have at least {}",
         file_.size(), size);
  }

  // The size has been checked.
  void read_next(void* target, size_t size) {
    file_.read(position_, {static_cast<std::byte*>(target), size});
    position_ += size;
  }

  void check_sum(uint64_t actual, const char* reason) {
    uint64_t expected = 0;
    read_next(&expected, sizeof expected);
    if (actual != expected) damaged(reason);
  }

  const schema::Model& read_flatbuffer() {
    uint32_t prefix = 0;
    file_.read(0, std::as_writable_bytes(std::span(&prefix, 1)));
    if (prefix >= FLATBUFFERS_MAX_BUFFER_SIZE - sizeof prefix) damaged("the size of its graph is impossible");
    const size_t size = sizeof prefix + prefix;
    require_size(size + sizeof(uint64_t));
    buffer_ = Buffer(static_cast<int64_t>(size));
    read_next(buffer_.data(), size);

    flatbuffers::Verifier::Options options;
    // A graph, a node and an attribute for each level. No table is shared, and each takes at least 4 bytes.
    options.max_depth = 3 * kMaxNesting + 8;
    options.max_tables = prefix / 4;
    const auto* bytes = buffer_.data<uint8_t>();
    if (flatbuffers::Verifier(bytes, size, options).VerifySizePrefixedBuffer<schema::AnyModel>(nullptr)) {
      const uint32_t version = flatbuffers::GetSizePrefixedRoot<schema::AnyModel>(bytes)->version();
      if (version > schema::kVersion) {
        fail(ErrorCode::kUnsupported,
             "the file is of .weft version {}, but this weftnn reads up to version {}: update it", version,
             schema::kVersion);
      }
    }
    check_sum(kernels::checksum(buffer_.data(), size, 0), "the checksum of its graph is wrong");
    flatbuffers::Verifier verifier(bytes, size, options);
    if (!schema::VerifySizePrefixedModelBuffer(verifier)) damaged("its graph is not a valid FlatBuffer");
    return *schema::GetSizePrefixedModel(bytes);
  }

  void read_tensors(const schema::Model& model) {
    // A first pass finds a truncated file before any memory is taken.
    uint64_t end = position_;
    for (const bool measuring : {true, false}) {
      for (uint32_t i = 0; i < length_of(model.tensors()); ++i) {
        const schema::Tensor& stored = *model.tensors()->Get(i);
        const DType dtype = dtype_from_onnx(stored.dtype());
        const Shape shape = stored_shape(dtype, numbers(stored.dims()));
        if (!measuring) {
          tensors_.push_back(read_tensor(stored, dtype, shape));
        } else if (dtype != DType::kString) {
          end = checked_add(static_cast<int64_t>(end + schema::padding_at(end)), packed_bytes(dtype, shape.product()));
        }
      }
      require_size(end + sizeof sum_);
      if (end + sizeof sum_ < file_.size()) damaged("it goes on past its end");
    }
    check_sum(sum_, "the checksum of its weights is wrong");
  }

  std::shared_ptr<Constant> read_tensor(const schema::Tensor& stored, DType dtype, const Shape& shape) {
    if (dtype == DType::kString) {
      if (shape.product() != length_of(stored.strings())) damaged("a tensor has the wrong number of strings");
      return std::make_shared<Constant>(Tensor::from_strings(shape, texts(stored.strings())));
    }
    uint8_t padding[schema::kAlignment] = {};
    read_next(padding, schema::padding_at(position_));
    if (std::any_of(padding, padding + schema::kAlignment, [](uint8_t byte) { return byte != 0; })) {
      damaged("there is data between its weights");
    }
    // A deferred weight is checked now all the same, a chunk at a time.
    std::shared_ptr<Constant> deferred = source_.defer({}, position_, dtype, shape);
    Tensor tensor = deferred ? Tensor(DType::kUint8, {static_cast<Dim>(kChunkBytes)}) : Tensor(dtype, shape);
    const size_t size = to_size(packed_bytes(dtype, shape.product()));
    for (size_t done = 0; done < size; done += kChunkBytes) {
      const size_t length = std::min(kChunkBytes, size - done);
      std::byte* chunk = tensor.data() + (deferred ? 0 : done);
      read_next(chunk, length);
      sum_ = kernels::checksum(chunk, length, sum_);
    }
    if (deferred) return deferred;
    unpack_elements_in_place(tensor);
    return std::make_shared<Constant>(std::move(tensor));
  }

  const std::shared_ptr<Constant>& tensor_at(uint32_t index) const {
    if (index >= tensors_.size()) damaged("it refers to a tensor that it does not have");
    return tensors_[index];
  }

  Attribute read_attribute(const schema::Attribute& stored, const std::string& name) const {
    using Kind = schema::AttributeKind;
    switch (stored.kind()) {
      case Kind::Int: return Attribute::of_int(name, only(numbers(stored.ints())));
      case Kind::Float: return Attribute::of_float(name, only(numbers(stored.floats())));
      case Kind::String: return Attribute::of_string(name, only<std::string>(texts(stored.strings())));
      case Kind::Tensor: return Attribute::of_tensor(name, tensor_at(stored.tensor())->tensor());
      case Kind::Type: return Attribute::of_type(name, read_type(required(stored.type())));
      case Kind::Ints: return Attribute::of_ints(name, numbers(stored.ints()));
      case Kind::Floats: return Attribute::of_floats(name, numbers(stored.floats()));
      case Kind::Strings: return Attribute::of_strings(name, texts(stored.strings()));
      default: damaged("an attribute is of no known kind");
    }
  }

  void read_node(const schema::Node& stored, NodeSpec& node) const {
    node.op = text(stored.op());
    node.name = text(stored.name());
    node.inputs = texts(stored.inputs());
    node.outputs = texts(stored.outputs());
    for (uint32_t i = 0; i < length_of(stored.attributes()); ++i) {
      const schema::Attribute& attribute = *stored.attributes()->Get(i);
      if (attribute.kind() == schema::AttributeKind::Graph) {
        node.subgraphs.emplace_back().attribute = text(attribute.name());
        read_graph(required(attribute.graph()), node.subgraphs.back());
      } else {
        node.attributes.set(read_attribute(attribute, text(attribute.name())));
      }
    }
  }

  void read_graph(const schema::Graph& stored, GraphSpec& graph) const {
    check_node_count(length_of(stored.nodes()));
    graph.name = text(stored.name());
    read_ports(stored.inputs(), graph.inputs);
    read_ports(stored.outputs(), graph.outputs);
    for (uint32_t i = 0; i < length_of(stored.constants()); ++i) {
      const schema::Constant& constant = *stored.constants()->Get(i);
      graph.constants.push_back({text(constant.name()), tensor_at(constant.tensor())});
    }
    for (uint32_t i = 0; i < length_of(stored.nodes()); ++i)
      read_node(*stored.nodes()->Get(i), graph.nodes.emplace_back());
  }

  ByteSource& source_;
  Window file_;
  uint64_t position_ = 0;
  uint64_t sum_ = 0;
  Buffer buffer_;
  std::vector<std::shared_ptr<Constant>> tensors_;
};

}  // namespace

ModelSpec read_weft(ByteSource& source) { return WeftReader(source).read(); }

}  // namespace weft
