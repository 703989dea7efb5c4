#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "session/session.h"

namespace weft {

// The names of a run's feeds and outputs, resolved and planned once, for any number of runs.
class Request {
 public:
  enum class Extent : uint8_t {
    kWhole,
    kPartial,  // Stops where the feeds give out. Its outputs are then what the rest of the run needs.
  };

  // Without `outputs`, the model's own. Throws kInvalidInput for an unknown name, or for a missing input.
  Request(std::shared_ptr<Session> session, std::span<const std::string> feeds,
          std::optional<std::span<const std::string>> outputs, Extent extent = Extent::kWhole);
  // All of the session's inputs and outputs, by position.
  explicit Request(std::shared_ptr<Session> session);

  Session& session() const { return *session_; }
  const Plan& plan() const { return *plan_; }
  const std::vector<Port>& feeds() const { return feeds_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  // Checks one value for each feed, and adds those of the inputs that were left out but have a default.
  void complete(std::vector<Value>& values) const;

 private:
  std::shared_ptr<Session> session_;
  std::vector<Port> feeds_;
  std::vector<const Port*> defaulted_;
  std::vector<Port> outputs_;
  std::shared_ptr<const Plan> plan_;
};

std::vector<ValueId> values_of(const std::vector<Port>& ports);

// Throws kInvalidInput, with the name, what was given and what was expected, unless the value has the port's type.
void check_feed(const Port& port, const Value& value);

}  // namespace weft
