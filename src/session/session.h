#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "exec/device.h"
#include "exec/execution.h"
#include "exec/program.h"
#include "formats/spec.h"
#include "graph/model.h"

namespace weft {

struct LoadOptions {
  size_t threads = 1;
  uint64_t seed = 0;
  bool optimize = true;
  std::vector<std::string> keep;                      // Inner values that must survive optimisation.
  std::vector<std::pair<std::string, int64_t>> dims;  // Sizes for symbolic dimensions.
  // Leaves the weights where they are, in a file or another session, until the first request.
  bool deferred = false;
  // Null for the CPU alone.
  std::shared_ptr<Device> device;
};

// A loaded model: optimised, packed, and ready for requests.
class Session {
 public:
  Session(Model model, const LoadOptions& options);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Fetches, fuses and packs what a deferred load left. Until then graph() is the portable one, and has no program.
  void prepare();
  bool is_prepared() const { return program_ != nullptr; }

  // What gets saved: folded and cleaned, but not fused. It shares its weights with the graph that runs.
  const Model& portable() const { return portable_; }
  // What is saved and edited: the portable model, or the one that was given if that says how to differentiate it.
  const Model& exported() const { return with_calls_ ? *with_calls_ : portable_; }
  // The graph that runs. Its ports' declared types are as exact as inference could make them.
  const Graph& graph() const { return graph_; }
  Program& program() { return *program_; }
  int64_t parameter_count() const { return parameter_count_; }
  bool has_device() const { return device_ != nullptr; }
  size_t threads() const { return threads_; }
  uint64_t seed() const { return seed_; }
  bool optimizes() const { return optimize_; }
  // Of the values before optimisation.
  const std::vector<std::string>& original_names() const { return original_names_; }
  RunState& state() { return state_; }

  // The value that a caller means by a name, with the type that a feed must have. These throw kInvalidInput, saying
  // what there is to choose from, or to use `keep`.
  Port find_feed(const std::string& name) const;
  Port find_output(const std::string& name) const;
  // A name under which find_feed accepts the value, whatever optimisation did around it.
  std::string feed_name(ValueId id) const;

  // Executions are recycled so that a warm run finds its lists ready.
  std::unique_ptr<Execution> take_execution();
  void recycle(std::unique_ptr<Execution> execution);

 private:
  void keep_value(const std::string& name);
  void compile();
  Port find_inner(const std::string& name, const char* role, const std::vector<Port>& choices) const;

  std::shared_ptr<Device> device_;
  Model portable_;
  std::unique_ptr<Model> with_calls_;
  Graph graph_;
  std::unique_ptr<Program> program_;
  std::vector<std::string> original_names_;
  // Positions among the ports, which no pass reorders.
  NameIndex input_names_;
  NameIndex output_names_;
  std::vector<const Port*> ports_by_value_;  // The first input, or else output, that each value is.
  int64_t parameter_count_;
  size_t threads_;
  uint64_t seed_;
  bool optimize_;
  RunState state_;
  std::unique_ptr<Execution> spare_;
};

// Gives the graph constants of its own, with their elements at hand, so that it no longer depends on a session and no
// session releases another's weights.
void detach_constants(Graph& graph);

}  // namespace weft
