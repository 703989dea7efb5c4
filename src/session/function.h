#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "session/run.h"

namespace weft {

// A graph with positional inputs and outputs, which never changes. It is optimised when it first runs.
class Function {
 public:
  // Throws kLimit if the graph, with all that it calls, is too large or nested too deeply.
  explicit Function(const Graph& graph);

  const Graph& graph() const { return body_.as_graph(); }
  // Shares the graph, so a caller keeps it alive.
  const Attribute& body() const { return body_; }

  // Optimises it, if this is the first need. Without `own_seeds`, every draw then comes from the run's stream.
  Session& session(size_t threads, bool own_seeds = true);

  // A run that has yet to be advanced. It needs `options.threads`, and may outlive the function.
  Run call(std::vector<Value> inputs, RunOptions options);

  // For a run of this function: tells of each input just before the operator that last reads it. A caller that lets go
  // of its own reference then, and no earlier, allows work in place and yet keeps that input if an earlier operator
  // fails.
  std::shared_ptr<Observer> watch_last_uses(size_t threads, std::function<void(size_t input)> tell);

  // Folded and cleaned, with weights of its own, and with only those calls that have a gradient rule. `names` are those
  // of the inputs and then of the outputs.
  Model portable(std::span<const std::string> names) const;

 private:
  Attribute body_;
  std::shared_ptr<const Request> request_;
};

// Whether the two were built by the same steps from equal constants, and so compute the same.
bool same_graph(const Graph& a, const Graph& b);

}  // namespace weft
