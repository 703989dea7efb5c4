#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "node_cases.h"
#include "support.h"

// Holds an optimised graph to the plain one, and both to the types that were inferred for them.
namespace weft::testing {

// The largest buffer that a plain run can have.
inline constexpr size_t kMostBytes = 1 << 20;
// A graph that was rewritten pads and widens its operands, and adds steps. It gets this many times the memory and the
// steps in which the original ran, and must then not run out.
inline constexpr size_t kRewrittenAllowance = 32;

struct Outcome {
  std::vector<Value> outputs;
  std::optional<Error> error;

  bool is(ErrorCode code) const { return error && error->code == code; }
  bool gave_up() const { return is(ErrorCode::kLimit) || is(ErrorCode::kOutOfMemory); }
};

// Loads and runs the case. A value that lacks its inferred type is the error kEngineFailed.
Outcome outcome_of(const NodeCase& subject, bool optimize, size_t allowance = 1);

// Holds each element to a bound of its own. `expected` came from running `source`, which is run again on inputs that
// differ by rounding, to see which elements are too sensitive to agree closely.
std::string difference_beyond_rounding(std::span<const Value> actual, std::span<const Value> expected,
                                       const NodeCase& source, bool optimize);

// Each feed stays one, about which all, some or nothing is declared; or, given the dice, it may become a constant.
NodeCase presented(NodeCase subject, Dice* dice, std::string& log);

// Whether two runs of it may rightly differ.
bool has_draws(const Graph& graph);

struct Comparison {
  Outcome plain;
  std::string feeds;  // What the optimiser was told of them.
  std::string fault;  // Empty if all is well.
};

// The plain graph knows nothing of its feeds' shapes. The dice decide how much the optimised one does.
Comparison compare_optimized(const NodeCase& subject, Dice& dice);

}  // namespace weft::testing
