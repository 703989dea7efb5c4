#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "session/run.h"

namespace weft {

// State that stays in the engine between runs: each carried output becomes an input of the next run. A run that
// fails or is aborted leaves the state as it was. A copy is a fork: the two share the rows that they have in common
// until one of them needs to change those.
class Stream final : public Carrier {
 public:
  explicit Stream(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  void carry(const std::string& output, const std::string& input);
  // What a carried input is on the first run. Without it, zeros: see docs/api.md for their shape.
  void set_initial(const std::string& input, Value value);
  void reset();

  // The carried inputs that have a value, and those values.
  struct State {
    std::vector<std::string> inputs;
    std::vector<Value> values;
    bool is_at_hand = true;  // If not, some are on their way from the device. Ask again after the wait.
  };
  State state() const;
  // Cuts each carried value to its first `length` rows. Throws kInvalidInput unless all are caches of one length.
  void truncate(int64_t length);

  // The caller's feeds and outputs come first, then the carried ones. Without `outputs`, those that are not carried.
  // A carried input may be fed, which overrides its state for that run.
  std::shared_ptr<Request> request(std::span<const std::string> feeds,
                                   std::optional<std::span<const std::string>> outputs) const;
  size_t carried_count() const override { return carried_.size(); }

  void supply(const Request& request, std::vector<Value>& feeds) override;
  void collect(std::vector<Value>& outputs) override;

 private:
  struct Carried {
    Port output, input;
    std::optional<Value> initial, current;
    // If it is a cache: the axis that grows. The ports declare it by their symbols, or else the first run shows it.
    // A run that does not lengthen the value along that axis shows that it is no cache.
    std::optional<size_t> axis;
    ValueType fed;  // In the run that is under way.

    const std::optional<Value>& state() const { return current ? current : initial; }
  };

  size_t index_of(const std::string& input) const;

  std::shared_ptr<Session> session_;
  std::vector<Carried> carried_;
};

}  // namespace weft
