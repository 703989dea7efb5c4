#pragma once

#include <memory>
#include <string>
#include <vector>

#include "session/session.h"

namespace weft {

struct StageRequest {
  // The stage itself, or one of the two graphs of its pullback.
  enum class Part : uint8_t { kWhole, kForward, kBackward };

  std::vector<std::vector<std::string>> plan;  // The nodes of each stage.
  size_t index = 0;
  size_t replicas = 1;
  Part part = Part::kWhole;
};

// A deferred session that shares the weights of `whole`. Throws as cut_stage does.
std::shared_ptr<Session> stage_session(const Session& whole, const StageRequest& request);

}  // namespace weft
