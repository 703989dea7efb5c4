#pragma once

#include "json.h"
#include "partition/partition.h"
#include "partition/simulator.h"

// The data of web/pipeline/types.ts as JSON. web/pipeline/check.ts has checked what comes in, and named nodes by index.
namespace weft::bindings {

partition::CostGraph read_graph(const Json& json);
partition::CostModel read_model(const Json& options);
partition::PartitionOptions read_options(const Json& options);
std::vector<partition::StageCost> read_stages(const Json& stages);

Json to_json(const partition::CostGraph& graph);
Json to_json(const partition::CostGraph& graph, const partition::NodeList& nodes);
Json to_json(const partition::StageCost& cost);
Json to_json(const partition::CostGraph& graph, const partition::Plan& plan);
Json to_json(const std::vector<partition::StageCost>& stages, uint32_t batches,
             const partition::Simulation& simulation);

}  // namespace weft::bindings
