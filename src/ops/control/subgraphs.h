#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"
#include "ops/context.h"

// What If, Loop, Scan and SequenceMap share.
namespace weft {

// The subgraph in attribute `name`. Rejects one that does not take `inputs` values, or gives fewer than `outputs`.
const Graph& checked_subgraph(const OpContext& ctx, const char* name, size_t inputs, size_t outputs);

// What inference has proven of a subgraph's output.
const ValueType& proven_output(const Graph& subgraph, size_t index);

// The dtype of a subgraph's output without running it: as proven, or else as declared.
DType expected_dtype(const Graph& subgraph, size_t index);

// The type of a row that was never made: that of the output's fallback, if it has one. Otherwise the dtype and each
// size are as declared, or else as proven. A size that is neither is 0.
ValueType absent_row_type(const Graph& body, size_t index);

// The type of a value that starts as `initial` and is replaced by a body's output after each iteration.
ValueType carried_type(const ValueType& initial, const Graph& body, size_t index);

// The only element of a condition or a count, which must have a type among `allowed`.
int64_t scalar_of(const Value& value, TypeSet allowed, const char* what);

// One output of a body, stacked over the iterations. Rows are copied as they come, so that the body's memory is reused.
class ScanOutput {
 public:
  // The type of the result of `count` iterations, stacked along `axis`. `has_row` promises that take_type_of is called
  // if there are none.
  static ValueType infer(const Graph& body, size_t index, Dim count, int64_t axis, bool has_row);

  // `expected` is a guess at the number of rows, which saves growing.
  void append(const Tensor& row, Dim expected);
  void take_type_of(const Tensor& row);
  // With no rows and no type taken, the type comes from the body's output `index`.
  Tensor finish(const Graph& body, size_t index, int64_t axis, bool reversed) const;

 private:
  Tensor rows_;  // With room to spare.
  Dim count_ = 0;
  std::vector<Value> texts_;  // String rows, which own the text that `rows_` points at.
};

}  // namespace weft
