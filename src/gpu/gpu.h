#pragma once

#include <memory>
#include <vector>

#include "exec/device.h"
#include "gpu/transfers.h"
#include "ops/context.h"

namespace weft::gpu {

// One model on a GPU: its weights, its other buffers and its queue. The model's runs take turns.
class Gpu final : public Device, public std::enable_shared_from_this<Gpu> {
 public:
  Gpu(std::shared_ptr<Host> host, DeviceTraits traits);

  void specialize(Graph& graph) override;
  std::vector<const char*> place(const Graph& graph) override;
  PackedWeights prepare(const Graph& graph, const Node& node, const OpDef& op) override;
  bool needs_in_engine(const OpDef& op, bool is_on_device, size_t input) const override;
  Outcome offer(const OpDef& op, const Attributes& attributes, const Packed* prepared, std::span<Value> inputs,
                std::span<Value> outputs) override;
  bool fetch(Value& value) override { return transfers_.fetch(value); }
  void fetch_weights() override;
  void hand_over(Value& value) override { transfers_.hand_over(value); }
  void pause() override { queue_.pause(); }
  bool is_busy() const override { return queue_.is_busy(); }
  double busy_ms() const override { return busy_ms_; }
  void end_run() override;

  // The host calls one of these after each wait. If the device has failed, the run must be dropped first.
  void resume(double busy_ms);
  void recover();

  // A tensor on the device, which the host is to fill.
  Value make_feed(DType dtype, const Shape& shape);

 private:
  struct Weight {
    const Constant* constant;
    Shape order;
    Value on_device;
  };
  struct PreparedNode;

  Value weight_for(const Constant& constant, const Shape& order, const kernels::GgmlType* ggml_type);
  bool dispatch(const OpDef& op, const Attributes& attributes, const PreparedNode& node, std::span<Value> inputs,
                std::span<Value> outputs);
  bool fetch_all(std::span<Value> values);

  Queue queue_;
  Transfers transfers_;
  std::vector<Weight> weights_;
  double busy_ms_ = 0;
  // Kept between steps, so that a warm run finds room in them.
  std::vector<Value> placeholders_;
  std::vector<Operand> operands_;
  std::vector<ValueType> types_;
  RunState state_ = {Random(0)};
};

}  // namespace weft::gpu
