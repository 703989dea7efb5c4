#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/function_ref.h"
#include "gpu/memory.h"

namespace weft::gpu {

// Gathers dispatches into submissions, and remembers the pipelines and the parameters that the device already has.
class Queue {
 public:
  explicit Queue(std::shared_ptr<Memory> memory);

  Memory& memory() const { return *memory_; }

  // The same text always gives the same pointer.
  const char* intern(const std::string& text) { return texts_.insert(text).first->c_str(); }
  // The pipeline for `key`, which `describe` is asked about only once.
  PipelineId pipeline(const std::string& key, FunctionRef<Shader()> describe);
  // Has it compiled once the run is over, in case a later one needs it.
  void compile_later(const std::string& key, FunctionRef<Shader()> describe);

  // While this is set, kernels are only compiled in that way.
  bool is_rehearsing = false;

  // `work` counts multiplications, or elements that are read.
  void dispatch(PipelineId pipeline, int64_t groups, const std::string& parameters, std::span<const BufferId> buffers,
                double work);
  // The bytes are padded to a multiple of four.
  void write(BufferId buffer, std::span<const std::byte> bytes);
  void submit();

  // Submits, as the host is about to wait.
  void pause();
  bool is_busy() const;
  void end_run();
  // After a failure on the device, when a write may have been lost.
  void forget_parameters();

 private:
  uint32_t place_parameters(const std::string& parameters);

  std::shared_ptr<Memory> memory_;
  std::unordered_set<std::string> texts_;
  std::unordered_map<std::string, uint32_t> pipelines_;
  std::vector<std::pair<PipelineId, Shader>> postponed_;

  std::vector<uint32_t> dispatches_;
  std::vector<BufferId> bound_;  // By those dispatches.
  size_t dispatch_count_ = 0;
  double work_to_submit_ = 0, work_since_pause_ = 0;

  // Equal parameters share their place, so a warm run writes only those that changed.
  std::unordered_map<std::string, uint32_t> parameter_offsets_;
  std::string new_parameters_;
  size_t written_parameters_ = 0;
};

}  // namespace weft::gpu
