#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "formats/window.h"

// Reads protobuf's wire format. Offsets have 64 bits, and every one is checked against the enclosing message.
namespace weft::onnx {

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

// A cursor over the fields of one message. The accessors are for the current field, and throw kInvalidModel if it has
// another wire type.
class Message {
 public:
  explicit Message(Window& window) : Message(window, 0, window.size(), 0) {}

  bool next();
  uint32_t field() const { return field_; }

  int64_t integer() const;
  float real() const;
  std::string string() const;
  Message message() const;
  // The bytes that the field's value takes in the file.
  uint64_t length() const { return position_ - start_; }
  uint64_t offset() const { return start_; }
  // Fills `target`, which has length() bytes.
  void read(std::byte* target) const;
  bool is_packed() const { return type_ == WireType::kBytes; }
  // The bits of each number in a repeated field, whether it is packed or not.
  void for_each_number(WireType type, FunctionRef<void(uint64_t)> visit) const;
  void append_integers(std::vector<int64_t>& list) const;

 private:
  Message(Window& window, uint64_t begin, uint64_t end, uint32_t depth)
      : window_(&window), position_(begin), end_(end), depth_(depth) {}
  uint64_t read_number(WireType type);
  void require(WireType type) const;
  void require_room(uint64_t bytes) const;
  [[noreturn]] void damaged() const;

  Window* window_;
  uint64_t position_;
  uint64_t end_;
  uint32_t depth_;
  uint32_t field_ = 0;
  WireType type_ = WireType::kVarint;
  uint64_t start_ = 0;
  uint64_t value_ = 0;
};

}  // namespace weft::onnx
