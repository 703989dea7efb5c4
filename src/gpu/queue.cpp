#include "gpu/queue.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/checked.h"

namespace weft::gpu {
namespace {

constexpr BufferId kParameterBuffer = 0;
constexpr size_t kParameterBufferBytes = 512 << 10;

// The device starts on these while the engine plans the next.
constexpr size_t kDispatchesPerSubmission = 48;
// About a tenth of a second on a phone, which is far below any system's watchdog.
constexpr double kWorkPerSubmission = 1e10;
constexpr double kWorkPerPause = 4 * kWorkPerSubmission;

}  // namespace

Queue::Queue(std::shared_ptr<Memory> memory) : memory_(std::move(memory)) {
  memory_->host().create_buffer(kParameterBuffer, kParameterBufferBytes, true);
}

PipelineId Queue::pipeline(const std::string& key, FunctionRef<Shader()> describe) {
  if (const auto found = pipelines_.find(key); found != pipelines_.end()) {
    const auto waiting = std::ranges::find(postponed_, found->second, &std::pair<PipelineId, Shader>::first);
    if (waiting != postponed_.end()) {
      memory_->host().compile(waiting->first, waiting->second);
      postponed_.erase(waiting);
    }
    return found->second;
  }
  const auto id = static_cast<PipelineId>(pipelines_.size());
  memory_->host().compile(id, describe());
  return pipelines_[key] = id;
}

void Queue::compile_later(const std::string& key, FunctionRef<Shader()> describe) {
  if (pipelines_.contains(key)) return;
  const auto id = static_cast<PipelineId>(pipelines_.size());
  postponed_.emplace_back(id, describe());
  pipelines_[key] = id;
}

uint32_t Queue::place_parameters(const std::string& parameters) {
  if (const auto found = parameter_offsets_.find(parameters); found != parameter_offsets_.end()) return found->second;
  if (written_parameters_ + new_parameters_.size() + kParameterBytes > kParameterBufferBytes) {
    submit();
    forget_parameters();
  }
  const auto offset = static_cast<uint32_t>(written_parameters_ + new_parameters_.size());
  new_parameters_ += parameters;
  new_parameters_.resize(round_up(new_parameters_.size(), kParameterAlignment));
  return parameter_offsets_[parameters] = offset;
}

void Queue::forget_parameters() {
  parameter_offsets_.clear();
  written_parameters_ = 0;
}

void Queue::dispatch(PipelineId pipeline, int64_t groups, const std::string& parameters,
                     std::span<const BufferId> buffers, double work) {
  const auto count = static_cast<uint32_t>(groups);
  const uint32_t header[] = {pipeline, std::min(count, kGroupsPerRow), ceil_div(count, kGroupsPerRow),
                             place_parameters(parameters)};
  // With room for all of it first, a full heap cannot leave half a dispatch in the list.
  dispatches_.reserve(std::bit_ceil(dispatches_.size() + std::size(header) + buffers.size()));
  bound_.insert(bound_.end(), buffers.begin(), buffers.end());
  dispatches_.insert(dispatches_.end(), std::begin(header), std::end(header));
  dispatches_.insert(dispatches_.end(), buffers.begin(), buffers.end());
  work_to_submit_ += work;
  work_since_pause_ += work;
  if (++dispatch_count_ == kDispatchesPerSubmission || work_to_submit_ >= kWorkPerSubmission) submit();
}

void Queue::write(BufferId buffer, std::span<const std::byte> bytes) {
  if (std::ranges::contains(bound_, buffer)) submit();
  const size_t whole = bytes.size() / 4 * 4;
  if (whole > 0) memory_->host().write(buffer, 0, bytes.first(whole));
  if (whole == bytes.size()) return;
  std::byte last[4] = {};
  std::memcpy(last, bytes.data() + whole, bytes.size() - whole);
  memory_->host().write(buffer, whole, last);
}

void Queue::submit() {
  if (!new_parameters_.empty()) {
    memory_->host().write(kParameterBuffer, written_parameters_, std::as_bytes(std::span(new_parameters_)));
  }
  if (!dispatches_.empty()) memory_->host().submit(dispatches_);
  written_parameters_ += new_parameters_.size();
  new_parameters_.clear();
  dispatches_.clear();
  bound_.clear();
  dispatch_count_ = 0;
  work_to_submit_ = 0;
}

void Queue::pause() {
  submit();
  work_since_pause_ = 0;
}

bool Queue::is_busy() const { return work_since_pause_ >= kWorkPerPause; }

void Queue::end_run() {
  for (const auto& [id, shader] : postponed_) memory_->host().compile(id, shader);
  postponed_.clear();
}

}  // namespace weft::gpu
