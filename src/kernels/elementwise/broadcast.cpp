#include "kernels/elementwise/broadcast.h"

#include <algorithm>
#include <cstring>

#include "core/checked.h"
#include "core/limits.h"
#include "core/parallel.h"

namespace weft::kernels {
namespace {

// Long rows are cut into runs of this many elements, which threads share out.
constexpr size_t kLongRun = 4096;
// Short rows are joined into runs of up to this many, for which the inputs that repeat are first spelled out.
constexpr size_t kStagedRun = 256;
constexpr size_t kShortRow = 24;

struct Axis {
  size_t size;
  size_t strides[kMaxBroadcastInputs];  // In elements.
};

// The axes are merged where every input allows it, and listed innermost first. A run covers the axes before `cut`
// whole, and up to `rows` steps of axis `cut`.
struct Plan {
  Axis axes[kMaxRank + 1];
  size_t rank = 0;
  size_t cut = 0;
  size_t row = 1;  // Elements in one step of axis `cut`.
  size_t rows = kLongRun;
  uint32_t repeated = 0;
  uint32_t staged = 0;
  // For a staged input, where each element of a run lies.
  uint8_t offsets[kMaxBroadcastInputs][kStagedRun];
};

[[clang::minsize]] void merge_axes(const Broadcast& problem, Plan& plan) {
  const size_t inputs = problem.inputs.size();
  size_t dense[kMaxBroadcastInputs] = {};
  std::fill_n(dense, inputs, 1);
  for (size_t back = 1; back <= problem.dims.size(); ++back) {
    const auto size = static_cast<size_t>(problem.dims[problem.dims.size() - back]);
    if (size == 1) continue;
    Axis& axis = plan.axes[plan.rank];
    axis.size = size;
    bool continues = plan.rank > 0;
    for (size_t i = 0; i < inputs; ++i) {
      const std::span<const int64_t> dims = problem.inputs[i].dims;
      const bool varies = back <= dims.size() && dims[dims.size() - back] != 1;
      axis.strides[i] = varies ? dense[i] : 0;
      if (varies) dense[i] *= size;
      continues = continues && varies == (plan.axes[plan.rank - 1].strides[i] != 0);
    }
    if (continues) {
      plan.axes[plan.rank - 1].size *= size;
    } else {
      ++plan.rank;
    }
  }
  if (plan.rank == 0) plan.axes[plan.rank++] = {.size = 1, .strides = {}};
}

// Staging costs about a cycle per element, but next to nothing for a bias, which is the same in every run.
[[clang::minsize]] bool worth_joining_rows(const Plan& plan, size_t inputs) {
  if (plan.rank == 1) return false;
  const Axis &inner = plan.axes[0], &outer = plan.axes[1];
  if (inner.size < kShortRow) return true;
  if (inner.size > kStagedRun / 2 || outer.size < 64) return false;
  for (size_t i = 0; i < inputs; ++i) {
    if (inner.strides[i] == 0 && outer.strides[i] != 0) return false;
  }
  return true;
}

[[clang::minsize]] void list_offsets(Plan& plan, size_t input) {
  uint8_t* offsets = plan.offsets[input];
  offsets[0] = 0;
  size_t filled = 1;
  for (size_t a = 0; a <= plan.cut; ++a) {
    const size_t end = filled * (a == plan.cut ? plan.rows : plan.axes[a].size);
    const size_t stride = plan.axes[a].strides[input];
    for (size_t j = filled; j < end; ++j) offsets[j] = static_cast<uint8_t>(offsets[j - filled] + stride);
    filled = end;
  }
}

[[clang::minsize]] void choose_runs(Plan& plan, size_t inputs) {
  if (worth_joining_rows(plan, inputs)) {
    while (plan.cut + 1 < plan.rank && plan.axes[plan.cut].size <= kStagedRun / 2 / plan.row) {
      plan.row *= plan.axes[plan.cut++].size;
    }
    plan.rows = kStagedRun / plan.row;
  }
  plan.rows = std::min(plan.rows, plan.axes[plan.cut].size);
  for (size_t i = 0; i < inputs; ++i) {
    size_t varying = 0;
    for (size_t a = 0; a <= plan.cut; ++a) varying += plan.axes[a].strides[i] != 0 ? 1 : 0;
    if (varying == 0) {
      plan.repeated |= 1U << i;
    } else if (varying <= plan.cut) {
      plan.staged |= 1U << i;
      list_offsets(plan, i);
    }
  }
}

template <size_t Width>
void gather(const std::byte* source, const uint8_t* offsets, std::byte* target, size_t count) {
#pragma unroll 4
  for (size_t j = 0; j < count; ++j) std::memcpy(target + j * Width, source + offsets[j] * Width, Width);
}

// One input's elements for a run, spelled out. They are kept while the runs that follow read the same.
struct Stage {
  const std::byte* source = nullptr;
  size_t count = 0;
  alignas(16) std::byte data[kStagedRun * 8];

  [[gnu::noinline]] void fill(const std::byte* from, const uint8_t* offsets, size_t elements, size_t width) {
    if (from == source && elements <= count) return;
    source = from;
    count = elements;
    (width == 4 ? gather<4> : width == 8 ? gather<8> : width == 2 ? gather<2> : gather<1>)(from, offsets, data, count);
  }
};

// Visits `runs` runs, starting with number `first`.
[[clang::minsize]] void visit_runs(const Broadcast& problem, const Plan& plan, size_t first, size_t runs) {
  const size_t inputs = problem.inputs.size();
  const Axis& cut = plan.axes[plan.cut];
  const size_t runs_per_line = ceil_div(cut.size, plan.rows);
  size_t line = first / runs_per_line;
  size_t start = first % runs_per_line * plan.rows;

  Run run;
  run.repeated = plan.repeated;
  run.parameters = problem.parameters;
  auto* output = static_cast<std::byte*>(problem.output) + (line * cut.size + start) * plan.row * problem.output_width;

  size_t index[kMaxRank + 1];
  size_t offsets[kMaxBroadcastInputs] = {};
  for (size_t a = plan.cut + 1; a < plan.rank; ++a) {
    index[a] = line % plan.axes[a].size;
    line /= plan.axes[a].size;
    for (size_t i = 0; i < inputs; ++i) offsets[i] += index[a] * plan.axes[a].strides[i];
  }

  const BroadcastInput* const operands = problem.inputs.data();
  Stage stages[kMaxBroadcastInputs];
  for (; runs != 0; --runs) {
    const size_t left = cut.size - start;
    run.count = (left < plan.rows ? left : plan.rows) * plan.row;
    run.output = output;
    for (size_t i = 0; i < inputs; ++i) {
      const BroadcastInput& input = operands[i];
      const auto* data =
          static_cast<const std::byte*>(input.data) + (offsets[i] + start * cut.strides[i]) * input.width;
      if ((plan.staged >> i & 1) != 0) {
        stages[i].fill(data, plan.offsets[i], run.count, input.width);
        data = stages[i].data;
      }
      run.inputs[i] = data;
    }
    problem.loop(run);
    output += run.count * problem.output_width;

    start += plan.rows;
    if (start < cut.size) continue;
    start = 0;
    for (size_t a = plan.cut + 1; a < plan.rank; ++a) {
      const Axis& axis = plan.axes[a];
      const bool wraps = ++index[a] == axis.size;
      const size_t steps = wraps ? 1 - axis.size : 1;  // Unsigned, so it wraps to a step back.
      for (size_t i = 0; i < inputs; ++i) offsets[i] += steps * axis.strides[i];
      if (!wraps) break;
      index[a] = 0;
    }
  }
}

}  // namespace

[[clang::minsize]] void broadcast(const Broadcast& problem) {
  for (const int64_t size : problem.dims) {
    if (size == 0) return;
  }
  Plan plan;
  merge_axes(problem, plan);
  choose_runs(plan, problem.inputs.size());
  size_t runs = ceil_div(plan.axes[plan.cut].size, plan.rows);
  for (size_t a = plan.cut + 1; a < plan.rank; ++a) runs *= plan.axes[a].size;
  if (runs == 1) return visit_runs(problem, plan, 0, 1);
  parallel_for(runs, plan.rows * plan.row * problem.cost,
               [&](size_t begin, size_t end) { visit_runs(problem, plan, begin, end - begin); });
}

}  // namespace weft::kernels
