#pragma once

#include <vector>

#include "../convert.h"
#include "partition/partition.h"
#include "partition/simulator.h"

// The records of web/pipeline/types.ts. web/pipeline/check.ts has checked what comes in, and named nodes by index.
namespace weft::bindings {

partition::CostGraph read_graph(const Fields& given);
partition::CostModel read_model(const Fields& options);
partition::PartitionOptions read_options(const Fields& options);
std::vector<partition::StageCost> read_stages(const std::vector<Fields>& stages);

// A graph's ids as JavaScript's strings. Each is converted once, since a list of cuts may name it a million times.
class NodeIds {
 public:
  explicit NodeIds(const partition::CostGraph& graph);

  const val& of(uint32_t node) const { return ids_[node]; }
  val of(const partition::NodeList& nodes) const;

 private:
  std::vector<val> ids_;
};

val describe_graph(const partition::CostGraph& graph);
Record describe_cost(const partition::StageCost& cost);
val describe_plan(const partition::CostGraph& graph, const partition::Plan& plan);
val describe_simulation(const std::vector<partition::StageCost>& stages, uint32_t batches,
                        const partition::Simulation& simulation);

}  // namespace weft::bindings
