#pragma once

#include "json.h"
#include "pipeline/partition.h"
#include "pipeline/simulator.h"

// The data of web/pipeline/types.ts as JSON. web/pipeline/check.ts has checked what comes in, and named nodes by index.
namespace weft::bindings {

pipeline::CostGraph read_graph(const Json& json);
pipeline::CostModel read_model(const Json& options);
pipeline::PartitionOptions read_options(const Json& options);
std::vector<pipeline::StageCost> read_stages(const Json& stages);

Json to_json(const pipeline::CostGraph& graph);
Json to_json(const pipeline::CostGraph& graph, const pipeline::NodeList& nodes);
Json to_json(const pipeline::StageCost& cost);
Json to_json(const pipeline::CostGraph& graph, const pipeline::Plan& plan);
Json to_json(const std::vector<pipeline::StageCost>& stages, uint32_t batches, const pipeline::Simulation& simulation);

}  // namespace weft::bindings
