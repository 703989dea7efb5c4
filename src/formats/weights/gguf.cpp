// The file is "GGUF", a version, two counts, the keys and values, the tensors' descriptions, and their aligned bytes.
#include "formats/weights/gguf.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "core/checked.h"
#include "formats/elements.h"
#include "formats/window.h"

namespace weft {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr uint64_t kDefaultAlignment = 32;
constexpr uint32_t kMostRank = 4;
constexpr uint64_t kMostKeptItems = 1000;
constexpr uint64_t kMostEntries = 1 << 16;
// A damaged length may well lie within a real file, so the file's size is no useful limit. Gemma's tokenizer, the
// largest, takes 7 MB, and its lists have under a million items.
constexpr uint64_t kMostHeaderBytes = 64 << 20;
constexpr uint64_t kMostItems = 1 << 22;
constexpr uint64_t kMostNameBytes = 65535;

enum ValueCode : uint8_t {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kFloat32,
  kBool,
  kString,
  kArray,
  kUint64,
  kInt64,
  kFloat64,
};

// A tensor's type, by its number, for those that are not in kGgmlTypes.
constexpr uint32_t kF32 = 0, kF16 = 1, kBF16 = 30;
constexpr std::pair<uint32_t, const char*> kOtherTypes[] = {
    {9, "Q8_1"},   {15, "Q8_K"},   {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"}, {21, "IQ3_S"},
    {22, "IQ2_S"}, {23, "IQ4_XS"}, {24, "I8"},      {25, "I16"},    {26, "I32"},     {27, "I64"},   {28, "F64"},
    {29, "IQ1_M"}, {34, "TQ1_0"},  {35, "TQ2_0"},   {39, "MXFP4"},  {40, "NVFP4"},
};

[[noreturn]] void refuse_type(const std::string& tensor, uint32_t number) {
  const auto* other = std::ranges::find(kOtherTypes, number, &std::pair<uint32_t, const char*>::first);
  std::string known = "F32, F16, BF16";
  for (const kernels::GgmlType& type : kernels::kGgmlTypes) known += format(", {}", type.name);
  fail(ErrorCode::kUnsupported, "\"{}\" has the type {}, which is not supported: expected one of {}", tensor,
       other != std::end(kOtherTypes) ? other->second : format("number {}", number), known);
}

void append_scalar(std::string& out, const Json& value) {
  if (value.kind == Json::Kind::kBool) {
    out += value.integer != 0 ? "true" : "false";
  } else if (value.kind == Json::Kind::kReal) {
    append_json_real(out, static_cast<float>(value.real));
  } else if (value.kind != Json::Kind::kString) {
    append_json_int(out, value.integer);
  } else {
    append_json_text(out, value.text);
  }
}

class GgufReader {
 public:
  explicit GgufReader(ByteSource& source) : window_(source), position_(kMagic.size()) {}

  GgufHeader read() {
    const auto version = number<uint32_t>();
    if (version != 2 && version != 3) {
      if (std::byteswap(version) <= 3) fail(ErrorCode::kUnsupported, "big-endian GGUF files are not supported");
      fail(ErrorCode::kUnsupported, "the file has version {} of GGUF: expected 2 or 3", version);
    }
    const uint64_t tensor_count = count("tensors", kMostEntries);
    GgufHeader header;
    read_entries(count("keys", kMostEntries), header);
    while (header.weights.size() < tensor_count) header.weights.push_back(read_weight());

    const Json* given = header.settings.find("general.alignment");
    const uint64_t alignment = given != nullptr ? given->as_uint() : kDefaultAlignment;
    if (!std::has_single_bit(alignment) || alignment > INT32_MAX) given->expected("a power of two");
    for (StoredWeight& weight : header.weights) {
      if (weight.offset % alignment != 0 || weight.offset > INT64_MAX) {
        fail(ErrorCode::kInvalidModel, "the file is damaged: \"{}\" has the offset {}", weight.name, weight.offset);
      }
      weight.offset += round_up(position_, alignment);
    }
    check_extents(header.weights, window_.size());
    return header;
  }

 private:
  void require(uint64_t bytes) const {
    if (bytes > window_.size() - position_ || position_ + bytes > kMostHeaderBytes) {
      fail(ErrorCode::kInvalidModel, "the GGUF header is truncated or damaged at byte {} of {}", position_,
           window_.size());
    }
  }

  void take(std::span<std::byte> target) {
    require(target.size());
    window_.read(position_, target);
    position_ += target.size();
  }

  template <class T>
  T number() {
    T value;
    take(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  uint64_t count(const char* what, uint64_t most) {
    const auto claimed = number<uint64_t>();
    if (claimed > most) fail(ErrorCode::kInvalidModel, "the GGUF header is damaged: it claims {} {}", claimed, what);
    require(claimed);
    return claimed;
  }

  // The limit is for all lists together.
  uint64_t item_count() {
    const uint64_t length = count("items", kMostItems - items_);
    items_ += length;
    return length;
  }

  std::string text(uint64_t most_bytes) {
    std::string characters(static_cast<size_t>(count("bytes of text", most_bytes)), '\0');
    take(std::as_writable_bytes(std::span(characters)));
    return characters;
  }

  int64_t integer(uint32_t code) {
    switch (code) {
      case kUint8:
      case kBool: return number<uint8_t>();
      case kInt8: return number<int8_t>();
      case kUint16: return number<uint16_t>();
      case kInt16: return number<int16_t>();
      case kUint32: return number<uint32_t>();
      case kInt32: return number<int32_t>();
      case kUint64:
      case kInt64: return number<int64_t>();
      default:
        fail(ErrorCode::kInvalidModel, "the GGUF header is damaged: a value at byte {} has the type {}", position_,
             code);
    }
  }

  Json scalar(uint32_t code) {
    Json value;
    if (code == kString) {
      value.kind = Json::Kind::kString;
      value.text = text(kMostHeaderBytes);
    } else if (code == kFloat32 || code == kFloat64) {
      value.kind = Json::Kind::kReal;
      value.real = code == kFloat32 ? number<float>() : number<double>();
    } else {
      value.kind = code == kBool ? Json::Kind::kBool : Json::Kind::kInt;
      value.integer = integer(code);
    }
    return value;
  }

  Json setting(uint32_t code) {
    if (code != kArray) return scalar(code);
    Json list = {.kind = Json::Kind::kArray};
    const auto item_code = number<uint32_t>();
    for (uint64_t left = item_count(); left > 0; --left) {
      Json item = scalar(item_code);
      if (kept_items_++ < kMostKeptItems) list.children.push_back(std::move(item));
    }
    return list;
  }

  void spell(uint32_t code, std::string& out) {
    if (code != kArray) return append_scalar(out, scalar(code));
    const auto item_code = number<uint32_t>();
    const uint64_t length = item_count();
    out += '[';
    for (uint64_t i = 0; i < length; ++i) {
      if (i > 0) out += ',';
      append_scalar(out, scalar(item_code));
    }
    out += ']';
  }

  void read_entries(uint64_t left, GgufHeader& header) {
    std::unordered_set<std::string> keys;
    header.settings.kind = Json::Kind::kObject;
    for (; left > 0; --left) {
      std::string key = text(kMostNameBytes);
      if (!keys.insert(key).second) fail(ErrorCode::kInvalidModel, "the GGUF header has the key \"{}\" twice", key);
      const auto code = number<uint32_t>();
      if (key.starts_with("tokenizer.")) {
        header.tokenizer += header.tokenizer.empty() ? '{' : ',';
        append_json_text(header.tokenizer, key);
        header.tokenizer += ':';
        spell(code, header.tokenizer);
      } else {
        header.settings.children.push_back(setting(code));
        header.settings.children.back().key = std::move(key);
      }
    }
    if (!header.tokenizer.empty()) header.tokenizer += '}';
  }

  StoredWeight read_weight() {
    StoredWeight weight = {.name = text(kMostNameBytes), .dtype = DType::kUint8};
    const auto rank = number<uint32_t>();
    if (rank == 0 || rank > kMostRank) {
      fail(ErrorCode::kInvalidModel, "the GGUF header is damaged: \"{}\" has {} dimensions", weight.name, rank);
    }
    // The innermost comes first.
    Shape dims;
    while (dims.rank() < rank) dims.insert(0, number<int64_t>());
    weight.shape = stored_shape(DType::kUint8, dims.dims());
    const auto type = number<uint32_t>();
    weight.offset = number<uint64_t>();
    if (type == kF32 || type == kF16 || type == kBF16) {
      weight.dtype = type == kF32 ? DType::kFloat32 : type == kF16 ? DType::kFloat16 : DType::kBfloat16;
      return weight;
    }
    weight.ggml_type = std::ranges::find(kernels::kGgmlTypes, type, &kernels::GgmlType::number);
    if (weight.ggml_type == std::end(kernels::kGgmlTypes)) refuse_type(weight.name, type);
    if (weight.shape.dim(-1) % static_cast<Dim>(weight.ggml_type->block_size()) != 0) {
      fail(ErrorCode::kInvalidModel, "the rows of \"{}\" {} are not whole blocks of {}", weight.name, weight.shape,
           weight.ggml_type->name);
    }
    return weight;
  }

  Window window_;
  uint64_t position_;
  uint64_t items_ = 0;
  uint64_t kept_items_ = 0;
};

}  // namespace

bool is_gguf(ByteSource& source) {
  return source.size() >= kMagic.size() && read_text(source, 0, kMagic.size()) == kMagic;
}

GgufHeader read_gguf(ByteSource& source) {
  if (!is_gguf(source)) fail(ErrorCode::kInvalidModel, "it is not a GGUF file");
  return GgufReader(source).read();
}

}  // namespace weft
