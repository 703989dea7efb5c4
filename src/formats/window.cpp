#include "formats/window.h"

#include <algorithm>
#include <cstring>

namespace weft {
namespace {

constexpr size_t kWindowBytes = 32 << 10;

}  // namespace

bool Window::holds(uint64_t offset, size_t length) const {
  return offset >= start_ && offset + length <= start_ + bytes_.size();
}

void Window::move_to(uint64_t offset) {
  start_ = offset;
  bytes_.resize(static_cast<size_t>(std::min<uint64_t>(kWindowBytes, size_ - offset)));
  source_.read(offset, bytes_);
}

void Window::read(uint64_t offset, std::span<std::byte> target) {
  if (target.empty()) return;
  if (target.size() > kWindowBytes) return source_.read(offset, target);
  if (!holds(offset, target.size())) move_to(offset);
  std::memcpy(target.data(), bytes_.data() + (offset - start_), target.size());
}

uint8_t Window::byte_at(uint64_t offset) {
  if (!holds(offset, 1)) move_to(offset);
  return static_cast<uint8_t>(bytes_[static_cast<size_t>(offset - start_)]);
}

}  // namespace weft
