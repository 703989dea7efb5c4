#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft::partition {

// Keeps every sum finite.
constexpr double kLargestFigure = 1e18;

struct CostNode {
  std::string id;
  std::string description;
  double forward_ms = 0;
  double backward_ms = 0;
  std::vector<double> output_bytes;
  bool lists_outputs = false;  // Otherwise `output_bytes` has one entry, and is written as a number.
  double parameter_bytes = 0;
  std::optional<uint32_t> stage;

  double activation_bytes() const;
  bool operator==(const CostNode&) const = default;
};

// Indices of nodes.
struct Edge {
  uint32_t from;
  uint32_t to;
  bool operator==(const Edge&) const = default;
};

// Figures are from 0 to kLargestFigure and ids are unique. Edges may repeat, and may form a cycle.
struct CostGraph {
  std::vector<CostNode> nodes;
  std::vector<Edge> edges;
  bool operator==(const CostGraph&) const = default;
};

using NodeList = std::vector<uint32_t>;

// Each node's neighbours, ascending and without repeats.
struct Adjacency {
  Adjacency() = default;
  Adjacency(size_t nodes, std::span<const Edge> edges);
  explicit Adjacency(const CostGraph& graph) : Adjacency(graph.nodes.size(), graph.edges) {}

  uint32_t size() const { return static_cast<uint32_t>(producers.size()); }

  std::vector<NodeList> producers;
  std::vector<NodeList> consumers;
};

bool is_data_input(const CostGraph& graph, const Adjacency& links, uint32_t node);
bool is_unused_item(const CostGraph& graph, const Adjacency& links, uint32_t node);

}  // namespace weft::partition
