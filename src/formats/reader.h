#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/model.h"

namespace weft {

// The bytes of a file, which stay with the host: a reader pulls weights straight into their tensors, so the heap never
// holds the file as well.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual uint64_t size() const = 0;
  // The range lies within size(). Throws kIo. Each call may cross into JavaScript, so read in large pieces.
  virtual void read(uint64_t offset, std::span<std::byte> target) = 0;
  // A constant that reads its elements only when they are asked for, from this file or from the external one at
  // `location`. Null if the reader is to read them now.
  virtual std::shared_ptr<Constant> defer(const std::string& /*location*/, uint64_t /*offset*/, DType /*dtype*/,
                                          const Shape& /*shape*/) {
    return nullptr;
  }
};

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::span<const std::byte> bytes) : bytes_(bytes) {}
  uint64_t size() const override { return bytes_.size(); }
  void read(uint64_t offset, std::span<std::byte> target) override;

 private:
  std::span<const std::byte> bytes_;
};

// Bytes of another file that the host must copy to `target` before the model is finished.
struct ExternalData {
  std::string location;  // Relative, with forward slashes, and already known not to leave the model's folder.
  uint64_t offset;
  std::span<std::byte> target;  // Has a size but no address if the source deferred it.
};

// Another file that a reader reads for itself, once the host has opened it.
struct Part {
  std::string location;  // In the model's own folder.
  bool is_optional = false;
};

// A model in the course of being read. It takes several steps because a browser can only fetch other files
// asynchronously. The source must outlive it.
class ModelReader {
 public:
  virtual ~ModelReader() = default;
  virtual std::span<const ExternalData> external_data() const { return {}; }
  virtual std::optional<Part> next_part() const { return std::nullopt; }
  // Null for an optional part that does not exist.
  virtual void read_part(ByteSource* /*file*/) {}
  virtual bool is_onnx() const { return false; }
  // The model, with every operator in its newest form. Call once.
  virtual Model finish() = 0;
};

// The range lies within the file.
std::string read_text(ByteSource& source, uint64_t offset, uint64_t length);
// What the file is, if it is of a kind that people load by mistake. Otherwise empty.
std::string_view foreign_description(ByteSource& source);

// Tells the format by content. Throws kInvalidModel, saying what the file seems to be, if it is truncated or foreign.
std::unique_ptr<ModelReader> open_model(ByteSource& source);

}  // namespace weft
