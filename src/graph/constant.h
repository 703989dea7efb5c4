#pragma once

#include <memory>

#include "core/tensor.h"

namespace weft {

// A weight. Every graph that uses it, copies and subgraphs included, shares this one object, so that once operators
// hold it in packed form the plain form can be dropped for all of them.
class Constant {
 public:
  // Rebuilds the plain tensor, bit for bit, from a packed form.
  class Source {
   public:
    virtual ~Source() = default;
    virtual Tensor restore() const = 0;
  };

  explicit Constant(Tensor tensor) : tensor_(std::move(tensor)) {}

  DType dtype() const { return tensor_.dtype(); }
  const Shape& shape() const { return tensor_.shape(); }
  size_t count() const { return tensor_.count(); }

  // The elements. Once released, each call rebuilds them.
  Tensor tensor() const { return source_ ? source_->restore() : tensor_; }
  // The elements if they are at hand, or null.
  const Tensor* resident() const { return source_ ? nullptr : &tensor_; }
  const Source* source() const { return source_.get(); }

  void release(std::shared_ptr<const Source> source) {
    source_ = std::move(source);
    tensor_ = Tensor::placeholder(dtype(), shape());
  }

 private:
  Tensor tensor_;
  std::shared_ptr<const Source> source_;
};

}  // namespace weft
