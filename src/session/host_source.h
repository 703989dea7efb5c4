#pragma once

#include <memory>
#include <span>
#include <string>

#include "formats/reader.h"

namespace weft {

// A model's file and those of its parts or external data, which the host reads.
class HostFiles {
 public:
  virtual ~HostFiles() = default;
  // The model's own file is at "". Throws kIo if it cannot.
  virtual void read(const std::string& location, uint64_t offset, std::span<std::byte> target) const = 0;
};

// After the first `bytes_at_once` of them, large weights stay in the files, which must be readable until they are
// wanted.
class HostSource final : public ByteSource {
 public:
  HostSource(std::shared_ptr<const HostFiles> files, std::string location, uint64_t size, int64_t bytes_at_once)
      : files_(std::move(files)), location_(std::move(location)), size_(size), bytes_at_once_(bytes_at_once) {}

  int64_t bytes_at_once() const { return bytes_at_once_; }
  void defer_all() { bytes_at_once_ = 0; }
  uint64_t size() const override { return size_; }
  void read(uint64_t offset, std::span<std::byte> target) override { files_->read(location_, offset, target); }
  std::shared_ptr<Constant> defer(const std::string& location, uint64_t offset, DType dtype,
                                  const Shape& shape) override;

 private:
  std::shared_ptr<const HostFiles> files_;
  std::string location_;
  uint64_t size_;
  int64_t bytes_at_once_;
};

}  // namespace weft
