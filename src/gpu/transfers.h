#pragma once

#include <vector>

#include "gpu/queue.h"
#include "gpu/view.h"
#include "ops/linear/layers.h"

namespace weft::gpu {

// Moves tensors between the engine's memory and the device, each at most once in a run.
class Transfers {
 public:
  explicit Transfers(Queue& queue) : queue_(queue) {}

  View allocate(const Shape& shape, DType stored = DType::kFloat32, Purpose purpose = Purpose::kResult);
  // Fills `target` from a view of the same shape. A target of float16 must have rows of whole quads.
  void copy(const View& source, const View& target);
  // The view if it is dense, or else a dense copy.
  View dense(const View& view);

  View upload(const Tensor& tensor);
  // The device holds the weight's axes in this order, and its floats in 16 bits if those are exact.
  View upload_weight(const Tensor& weight, const Shape& order);
  View upload_weight(const GgmlWeights& weights, const Shape& shape);

  // As in Device.
  bool fetch(Value& value);
  void hand_over(Value& value);
  // As `fetch`, but it never starts a read.
  bool find_fetched(Value& value) const;

  // The host has filled the targets of all reads.
  void receive();
  // Lets go of the copies on both sides.
  void clear();

 private:
  // One tensor in both places.
  struct Copies {
    Value on_device;
    Tensor in_engine;  // Empty until it has been received.
    // While it is on its way: the view that is being read, and the memory for its buffer's elements from `first` on.
    View source;
    Tensor elements;
    Dim first = 0;
  };

  View write(const Tensor& tensor, Purpose purpose);
  void fill(const Allocation& memory, std::span<const std::byte> bytes);
  void start_reading(const Value& value);
  const Copies* find(const Value& value) const;

  Queue& queue_;
  std::vector<Copies> copies_;
};

}  // namespace weft::gpu
