#include "session/host_source.h"

#include "core/checked.h"
#include "core/convert.h"
#include "graph/provisional.h"

namespace weft {
namespace {

// Smaller constants are always read, since shapes may depend on them.
constexpr int64_t kLeastDeferredElements = 4096;

class DeferredWeight final : public ProvisionalSource {
 public:
  DeferredWeight(std::shared_ptr<const HostFiles> files, std::string location, uint64_t offset, DType dtype,
                 const Shape& shape)
      : files_(std::move(files)), location_(std::move(location)), offset_(offset), dtype_(dtype), shape_(shape) {}

  Tensor restore() const override {
    Tensor tensor(dtype_, shape_);
    files_->read(location_, offset_, {tensor.data(), to_size(packed_bytes(dtype_, shape_.product()))});
    unpack_elements_in_place(tensor);
    return tensor;
  }

 private:
  std::shared_ptr<const HostFiles> files_;
  std::string location_;
  uint64_t offset_;
  DType dtype_;
  Shape shape_;
};

}  // namespace

std::shared_ptr<Constant> HostSource::defer(const std::string& location, uint64_t offset, DType dtype,
                                            const Shape& shape) {
  if (shape.product() < kLeastDeferredElements) return nullptr;
  if (const int64_t bytes = packed_bytes(dtype, shape.product()); bytes <= bytes_at_once_) {
    bytes_at_once_ -= bytes;
    return nullptr;
  }
  auto constant = std::make_shared<Constant>(Tensor::placeholder(dtype, shape));
  constant->release(std::make_shared<DeferredWeight>(files_, location, offset, dtype, shape));
  return constant;
}

}  // namespace weft
