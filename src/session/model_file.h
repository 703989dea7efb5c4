#pragma once

#include <memory>
#include <string>

#include "decoders/readers.h"
#include "session/host_source.h"

namespace weft {

// Which large weights stay in the files.
enum class Deferral : uint8_t {
  kNone,
  kAll,
  // All of a decoder's. A graph's only once the heap holds many, since passes cannot fold those that are not at hand.
  kForDevice,
};

// A model that the host is reading, in any format: a graph with its external data, or a decoder with its parts.
class ModelFile {
 public:
  ModelFile(std::shared_ptr<const HostFiles> files, uint64_t size, Deferral deferral,
            const decoders::ReadOptions& options);

  // Whether it is an ONNX model or a checkpoint, which keep their tokenizers in other files.
  bool has_companions() const { return has_companions_; }
  const ModelReader& reader() const { return *reader_; }
  // Reads the reader's next part, which the host has opened. Without a size, it does not exist.
  void read_part(std::optional<uint64_t> size);
  Model finish();

 private:
  std::shared_ptr<const HostFiles> files_;
  HostSource source_;
  std::unique_ptr<ModelReader> reader_;
  Narrowing narrow_later_;
  bool has_companions_ = false;
};

}  // namespace weft
