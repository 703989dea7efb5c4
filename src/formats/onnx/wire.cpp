#include "formats/onnx/wire.h"

#include <bit>

#include "core/error.h"
#include "formats/spec.h"

namespace weft::onnx {
namespace {

// A subgraph is a graph in an attribute in a node.
constexpr uint32_t kMessagesPerLevel = 3;
// The model and its graph above the subgraphs, and a type below them.
constexpr uint32_t kSpareMessages = 12;

}  // namespace

void Message::damaged() const {
  fail(ErrorCode::kInvalidModel, "the file is damaged, or is not an ONNX model: unexpected data near byte {}", start_);
}

void Message::require(WireType type) const {
  if (type_ != type) damaged();
}

void Message::require_room(uint64_t bytes) const {
  if (bytes <= end_ - position_) return;
  if (depth_ > 0 || bytes >> 48 != 0) damaged();
  fail(ErrorCode::kInvalidModel, "the ONNX file is truncated: it has {} bytes, but should have at least {}", end_,
       position_ + bytes);
}

uint64_t Message::read_number(WireType type) {
  uint64_t value = 0;
  if (type == WireType::kVarint) {
    for (int shift = 0; shift < 64; shift += 7) {
      require_room(1);
      const uint8_t byte = window_->byte_at(position_++);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
  }
  if (type != WireType::kFixed32 && type != WireType::kFixed64) damaged();
  const size_t width = type == WireType::kFixed32 ? 4 : 8;
  require_room(width);
  window_->read(position_, {reinterpret_cast<std::byte*>(&value), width});
  position_ += width;
  return value;
}

bool Message::next() {
  if (position_ == end_) return false;
  start_ = position_;
  const uint64_t tag = read_number(WireType::kVarint);
  if (tag < 8 || tag >> 32 != 0) damaged();
  field_ = static_cast<uint32_t>(tag >> 3);
  type_ = static_cast<WireType>(tag & 7);
  start_ = position_;
  value_ = read_number(is_packed() ? WireType::kVarint : type_);
  if (is_packed()) {
    require_room(value_);
    start_ = position_;
    position_ += value_;
  }
  return true;
}

int64_t Message::integer() const {
  require(WireType::kVarint);
  return static_cast<int64_t>(value_);
}

float Message::real() const {
  require(WireType::kFixed32);
  return std::bit_cast<float>(static_cast<uint32_t>(value_));
}

void Message::read(std::byte* target) const {
  require(WireType::kBytes);
  window_->read(start_, {target, static_cast<size_t>(length())});
}

std::string Message::string() const {
  if (length() >> 30 != 0) fail(ErrorCode::kLimit, "a string of {} bytes is too long", length());
  std::string text(static_cast<size_t>(length()), '\0');
  read(reinterpret_cast<std::byte*>(text.data()));
  return text;
}

Message Message::message() const {
  require(WireType::kBytes);
  if (depth_ > kSpareMessages) check_nesting((depth_ - kSpareMessages) / kMessagesPerLevel);
  return {*window_, start_, position_, depth_ + 1};
}

void Message::for_each_number(WireType type, FunctionRef<void(uint64_t)> visit) const {
  if (type_ == type) return visit(value_);
  Message list = message();
  list.start_ = start_;
  while (list.position_ != list.end_) visit(list.read_number(type));
}

void Message::append_integers(std::vector<int64_t>& list) const {
  for_each_number(WireType::kVarint, [&](uint64_t bits) { list.push_back(static_cast<int64_t>(bits)); });
}

}  // namespace weft::onnx
