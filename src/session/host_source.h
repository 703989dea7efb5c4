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

// If it `defers`, large weights stay in the files, which must be readable for as long as the model and its stages live.
class HostSource final : public ByteSource {
 public:
  HostSource(std::shared_ptr<const HostFiles> files, std::string location, uint64_t size, bool defers)
      : files_(std::move(files)), location_(std::move(location)), size_(size), defers_(defers) {}

  bool defers() const { return defers_; }
  uint64_t size() const override { return size_; }
  void read(uint64_t offset, std::span<std::byte> target) override { files_->read(location_, offset, target); }
  std::shared_ptr<Constant> defer(const std::string& location, uint64_t offset, DType dtype,
                                  const Shape& shape) override;

 private:
  std::shared_ptr<const HostFiles> files_;
  std::string location_;
  uint64_t size_;
  bool defers_;
};

}  // namespace weft
