#pragma once

#include <vector>

#include "exec/execution.h"
#include "session/request.h"

namespace weft {

// Offers a host the outputs that are ready before their run ends, such as a decoder's KV cache. A host's copies go into
// fresh pages, and can take a third as long as a token, so they are worth making while other threads compute.
class EarlyOutputs final : public Observer {
 public:
  // Gets the elements of the request's output `index`, which the run gives at its end all the same. It must not throw,
  // or call the engine.
  using Receiver = void (*)(size_t index, DType dtype, std::span<const std::byte> elements);

  EarlyOutputs(const Request& request, Receiver receiver);

  void before(const Graph&, NodeId, std::span<const Value>) override {}
  void after(const Graph& graph, NodeId node, std::span<const Value> outputs) override;

  // Returns false if none is ready.
  bool offer_one();

 private:
  // The run keeps an output's buffer alive and unchanged, so this needs no reference.
  struct Ready {
    size_t index;
    DType dtype;
    std::span<const std::byte> elements;
  };

  const Graph& graph_;
  Receiver receiver_;
  // By value: its place among the request's outputs, or kNoId.
  std::vector<int32_t> indices_;
  std::vector<Ready> ready_;
};

}  // namespace weft
