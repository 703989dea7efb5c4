#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "formats/reader.h"

namespace weft {

// Keeps a stretch of the file at hand, so that small fields cost no call to the source.
class Window {
 public:
  explicit Window(ByteSource& source) : source_(source), size_(source.size()) {}
  uint64_t size() const { return size_; }
  // The range lies within the file. A large one goes straight to `target`.
  void read(uint64_t offset, std::span<std::byte> target);
  uint8_t byte_at(uint64_t offset);

 private:
  bool holds(uint64_t offset, size_t length) const;
  void move_to(uint64_t offset);

  ByteSource& source_;
  uint64_t size_;
  uint64_t start_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace weft
