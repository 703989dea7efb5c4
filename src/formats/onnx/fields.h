#pragma once

#include <cstdint>

// The field numbers of onnx.proto that are read or written, by message.
namespace weft::onnx {

// NOLINTBEGIN(performance-enum-size)
struct ModelField {
  enum : uint32_t {
    kIrVersion = 1,
    kProducerName = 2,
    kProducerVersion = 3,
    kDomain = 4,
    kModelVersion = 5,
    kDocString = 6,
    kGraph = 7,
    kOpsetImport = 8,
    kMetadataProps = 14,
    kFunctions = 25,
  };
};

// StringStringEntryProto, OperatorSetIdProto and ValueInfoProto are each a name and a value.
struct PairField {
  enum : uint32_t { kKey = 1, kValue = 2 };
};

struct GraphField {
  enum : uint32_t { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
};

struct NodeField {
  enum : uint32_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
};

struct FunctionField {
  enum : uint32_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpsetImport = 9,
    kDomain = 10,
    kAttributeProto = 11,
    kOverload = 13,
  };
};

struct AttributeField {
  enum : uint32_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kTypeProto = 14,
    kType = 20,
    kRefAttrName = 21,
    kSparseTensor = 22,
  };
};

// The values of AttributeField::kType.
struct AttributeType {
  enum : uint32_t {
    kFloat = 1,
    kInt = 2,
    kString = 3,
    kTensor = 4,
    kGraph = 5,
    kFloats = 6,
    kInts = 7,
    kStrings = 8,
    kTypeProto = 13,
  };
};

struct TensorField {
  enum : uint32_t {
    kDims = 1,
    kDataType = 2,
    kSegment = 3,
    kFloatData = 4,
    kInt32Data = 5,
    kStringData = 6,
    kInt64Data = 7,
    kName = 8,
    kRawData = 9,
    kDoubleData = 10,
    kUint64Data = 11,
    kExternalData = 13,
    kDataLocation = 14,
  };
};

struct SparseField {
  enum : uint32_t { kValues = 1, kIndices = 2, kDims = 3 };
};

struct TypeField {
  enum : uint32_t { kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9 };
  // Inside those.
  enum : uint32_t { kElement = 1, kShape = 2, kMapKey = 1, kMapValue = 2 };
  // Inside a shape, and inside its dimensions.
  enum : uint32_t { kDim = 1, kDimValue = 1, kDimParam = 2 };
};
// NOLINTEND(performance-enum-size)

}  // namespace weft::onnx
