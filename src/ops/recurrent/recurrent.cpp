// RNN, GRU and LSTM. One product applies W to every step at once, which leaves each step only the product with R.
#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "kernels/elementwise/gates.h"
#include "ops/recurrent/expansion.h"
#include "ops/recurrent/gate_function.h"
#include "ops/recurrent/gate_weights.h"

namespace weft {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
// Numbered by their gates.
enum Cell : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };
enum Direction : uint8_t { kForward, kReverse, kBidirectional };

Cell cell_of(const OpContext& ctx) {
  const std::string_view name = ctx.op().name;
  if (name == "LSTM") return kLstm;
  return name == "GRU" ? kGru : kRnn;
}

struct Options {
  explicit Options(const OpContext& ctx)
      : cell(cell_of(ctx)),
        direction(ctx.attr_choice("direction", "forward reverse bidirectional")),
        directions(direction == kBidirectional ? 2 : 1),
        batch_first(ctx.attr_flag("layout")),
        linear_before_reset(ctx.attributes().get_int("linear_before_reset", 0) != 0),
        input_forget(ctx.attributes().get_int("input_forget", 0) != 0),
        clip(ctx.attributes().get_float("clip", INFINITY)) {
    functions = read_gate_functions(ctx, directions);
    if (!(clip > 0)) reject("expected a positive clip, got {}", clip);
  }

  Cell cell;
  int direction;
  size_t directions;
  bool batch_first, linear_before_reset, input_forget;
  float clip;
  std::vector<GateFunction> functions;
};

void infer_recurrent(InferContext& ctx) {
  const Options options(ctx);
  const DType dtype = ctx.require_same_type(kX, kLengths, kFloatTypes);
  for (size_t i = kInitialHidden; i <= kPeepholes; ++i) {
    ctx.require_type(i, dtype == DType::kUnknown ? kFloatTypes : types(dtype));
  }
  ctx.require_type(kLengths, kIndexTypes);
  ctx.require_rank(kX, 3);
  const Shape& x = ctx.shape(kX);
  const Dim steps = x.dim(options.batch_first ? 1 : 0), batch = x.dim(options.batch_first ? 0 : 1);
  const Dim hidden = ctx.attributes().get_int("hidden_size", ctx.shape(kR).dim(2));
  if (hidden < 1 && (is_known(hidden) || ctx.has_attr("hidden_size"))) {
    reject("expected a positive hidden_size, got {}", hidden);
  }
  const auto directions = static_cast<Dim>(options.directions);
  const Dim width = mul_dims(options.cell, hidden);
  const Shape state = options.batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  ctx.require_shape(kW, {directions, width, x.dim(2)});
  ctx.require_shape(kR, {directions, width, hidden});
  ctx.require_shape(kBias, {directions, mul_dims(2, width)});
  ctx.require_shape(kLengths, {batch});
  ctx.require_shape(kInitialHidden, state);
  ctx.require_shape(kInitialCell, state);
  ctx.require_shape(kPeepholes, {directions, mul_dims(3, hidden)});
  Shape y = state;
  y.insert(options.batch_first ? 1 : 0, steps);
  ctx.set_output(0, dtype, y);
  ctx.set_output(1, dtype, state);
  ctx.set_output(2, dtype, state);
}

GateWeights prepare(const OpContext& ctx, size_t input, const Tensor& weights) {
  return {weights, input == kR && cell_of(ctx) == kGru ? weights.size(1) / 3 * 2 : weights.size(1)};
}

struct PackedWeights final : Packed {
  GateWeights w, r;
  Tensor unpack(size_t input) const override { return (input == kW ? w : r).unpack(); }
};

void pack_recurrent(PackContext& ctx) {
  const Tensor *w = ctx.constant(kW), *r = ctx.constant(kR);
  if (w == nullptr || r == nullptr) return;
  auto packed = std::make_unique<PackedWeights>();
  packed->w = prepare(ctx, kW, *w);
  packed->r = prepare(ctx, kR, *r);
  ctx.set_packed(std::move(packed), {kW, kR});
}

using kernels::mix;
using kernels::multiply_add;

void multiply_add(const double* a, const double* b, const double* c, double* y, size_t count) {
  for (size_t i = 0; i < count; ++i) y[i] = a[i] * b[i] + (c == nullptr ? 0 : c[i]);
}

void mix(const double* gate, const double* closed, const double* open, double* y, size_t count) {
  for (size_t i = 0; i < count; ++i) y[i] = (1 - gate[i]) * closed[i] + gate[i] * open[i];
}

// The tensors of one run, with time before batch.
struct Sequence {
  size_t steps, batch, hidden;
  std::vector<int64_t> lengths;
  Tensor gates;  // [directions, steps, batch, gates * hidden]
  Tensor h, c;   // [directions, batch, hidden]. A GRU uses `c` as working memory.
  Tensor y;      // [steps, directions, batch, hidden]
  Tensor bias;   // [directions, 2 * gates * hidden], with R's half added to W's where the two only meet in a sum.
  Tensor peepholes;
};

// One direction of one run.
template <class T>
class Recurrence {
 public:
  Recurrence(const Options& options, Sequence& sequence, size_t direction)
      : options_(options),
        s_(sequence),
        direction_(direction),
        n_(sequence.hidden),
        width_(options.cell * n_),
        functions_(&options.functions[direction * options.functions.size() / options.directions]),
        gates_(s_.gates.data<T>() + direction * s_.steps * s_.batch * width_),
        bias_(s_.bias.data<T>() + direction * 2 * width_),
        h_(s_.h.data<T>() + direction * s_.batch * n_),
        c_(s_.c.data<T>() + direction * s_.batch * n_) {}

  void project(const GateWeights& w, const Tensor& x) const {
    const size_t summed = options_.linear_before_reset ? 2 * n_ : width_;
    for (size_t i = 0; i < summed; ++i) bias_[i] += bias_[width_ + i];
    w.multiply({direction_, 0, x.data<T>(), s_.steps * s_.batch, gates_, width_, bias_, nullptr});
  }

  void recur(const GateWeights& r) const {
    const bool reverse = options_.direction == kReverse || direction_ == 1;
    for (size_t i = 0; i < s_.steps; ++i) {
      check_abort();
      step(r, reverse ? s_.steps - 1 - i : i);
    }
  }

 private:
  [[gnu::noinline]] void step(const GateWeights& r, size_t time) const {
    T* gates = gates_ + time * s_.batch * width_;
    r.multiply({direction_, 0, h_, s_.batch, gates, width_, nullptr, gates});
    if (options_.cell == kGru) reset_candidates(r, gates);
    T* y = s_.y.data<T>() + (time * options_.directions + direction_) * s_.batch * n_;
    parallel_for(s_.batch, 8 * width_, [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) {
        // Past its length a sequence keeps its state, which in reverse is still the initial one.
        if (static_cast<int64_t>(time) >= s_.lengths[row]) {
          std::fill_n(y + row * n_, n_, 0);
          continue;
        }
        update(gates + row * width_, h_ + row * n_, c_ + row * n_);
        std::copy_n(h_ + row * n_, n_, y + row * n_);
      }
    });
  }

  void activate(size_t function, T* gate, size_t count) const {
    functions_[function].apply(gate, gate, count, options_.clip);
  }

  // A GRU's gates are update, reset and candidate.
  void reset_candidates(const GateWeights& r, T* gates) const {
    const bool linear = options_.linear_before_reset;
    if (linear) r.multiply({direction_, 1, h_, s_.batch, c_, n_, bias_ + width_ + 2 * n_, nullptr});
    for (size_t row = 0; row < s_.batch; ++row) {
      T *update = gates + row * width_, *reset = update + n_, *candidate = reset + n_, *work = c_ + row * n_;
      activate(0, update, 2 * n_);
      if (linear) {
        multiply_add(reset, work, candidate, candidate, n_);
      } else {
        multiply_add(reset, h_ + row * n_, nullptr, work, n_);
      }
    }
    if (!linear) r.multiply({direction_, 1, c_, s_.batch, gates + 2 * n_, width_, nullptr, gates + 2 * n_});
  }

  void update(T* gates, T* h, T* c) const {
    if (options_.cell == kRnn) {
      functions_[0].apply(gates, h, n_, options_.clip);
    } else if (options_.cell == kGru) {
      activate(1, gates + 2 * n_, n_);
      mix(gates, gates + 2 * n_, h, h, n_);
    } else {
      update_lstm(gates, h, c);
    }
  }

  void update_lstm(T* input, T* h, T* c) const {
    T *output = input + n_, *forget = output + n_, *candidate = forget + n_;
    const T* peepholes = s_.peepholes ? s_.peepholes.data<T>() + direction_ * 3 * n_ : nullptr;
    const auto peep = [&](T* gate) {
      multiply_add(peepholes + (gate - input), c, gate, gate, n_);
      activate(0, gate, n_);
    };
    if (peepholes == nullptr) {
      activate(0, input, 3 * n_);
    } else {
      peep(input);
      peep(forget);
    }
    activate(1, candidate, n_);
    if (options_.input_forget) {
      mix(input, c, candidate, c, n_);
    } else {
      multiply_add(forget, c, nullptr, c, n_);
      multiply_add(input, candidate, c, c, n_);
    }
    if (peepholes != nullptr) peep(output);
    functions_[2].apply(c, h, n_, INFINITY);
    multiply_add(output, h, nullptr, h, n_);
  }

  const Options& options_;
  Sequence& s_;
  size_t direction_, n_, width_;
  const GateFunction* functions_;
  T *gates_, *bias_, *h_, *c_;
};

template <class T>
void run_directions(const Options& options, Sequence& s, const Tensor& x, const GateWeights& w, const GateWeights& r) {
  for (size_t i = 0; i < options.directions; ++i) Recurrence<T>(options, s, i).project(w, x);
  const auto recur = [&](size_t direction, size_t /*thread*/) { Recurrence<T>(options, s, direction).recur(r); };
  // Small steps split badly, where two directions never wait for each other.
  const bool small_steps = s.batch * s.hidden < (size_t{1} << 18) / s.hidden;
  if (options.directions == 2 && (small_steps || thread_count() == 2)) return parallel_tasks(2, recur);
  for (size_t i = 0; i < options.directions; ++i) recur(i, 0);
}

std::vector<int64_t> read_lengths(const RunContext& ctx, size_t batch, int64_t steps) {
  if (!ctx.has_input(kLengths)) return std::vector<int64_t>(batch, steps);
  std::vector<int64_t> lengths = ctx.input(kLengths).to_ints();
  for (const int64_t length : lengths) {
    if (length < 0 || length > steps) reject("expected sequence_lens in [0, {}], got {}", steps, length);
  }
  return lengths;
}

void run_recurrent(RunContext& ctx) {
  const Options options(ctx);
  const auto relayout = [&](const Tensor& tensor, std::initializer_list<int64_t> perm = {1, 0, 2}) {
    return options.batch_first ? ctx.apply("Transpose", {tensor}, Attributes().set_ints("perm", perm)) : tensor;
  };
  const Tensor x = relayout(ctx.input(kX));
  const Shape& r_shape = ctx.input(kR).shape();
  const Dim steps = x.shape()[0], batch = x.shape()[1], directions = r_shape[0], width = r_shape[1],
            hidden = r_shape[2];
  const auto initial = [&](size_t index) {
    return ctx.has_input(index) ? relayout(ctx.input(index)).clone()
                                : Tensor::zeros(x.dtype(), {directions, batch, hidden});
  };
  Sequence s{
      .steps = x.size(0),
      .batch = x.size(1),
      .hidden = r_shape.size(2),
      .gates = Tensor(x.dtype(), {directions, steps, batch, width}),
      .h = initial(kInitialHidden),
      .c = initial(kInitialCell),
      .y = Tensor(x.dtype(), {steps, directions, batch, hidden}),
      .bias = ctx.has_input(kBias) ? ctx.input(kBias).clone() : Tensor::zeros(x.dtype(), {directions, 2 * width}),
      .peepholes = ctx.has_input(kPeepholes) ? ctx.input(kPeepholes) : Tensor()};
  s.lengths = read_lengths(ctx, s.batch, steps);

  const auto* packed = ctx.packed<PackedWeights>();
  (x.dtype() == DType::kFloat32
       ? run_directions<float>
       : run_directions<double>)(options, s, x, packed != nullptr ? packed->w : prepare(ctx, kW, ctx.input(kW)),
                                 packed != nullptr ? packed->r : prepare(ctx, kR, ctx.input(kR)));

  // ONNX leaves the final state of an empty sequence open; onnxruntime gives zeros.
  const size_t row_bytes = s.hidden * width_of(x.dtype());
  for (size_t row = 0; row < options.directions * s.batch; ++row) {
    if (s.lengths[row % s.batch] != 0) continue;
    for (Tensor* state : {&s.h, &s.c}) std::fill_n(state->data() + row * row_bytes, row_bytes, std::byte{});
  }
  ctx.set_output(0, relayout(s.y, {2, 0, 1, 3}));
  ctx.set_output(1, relayout(s.h));
  ctx.set_output(2, relayout(s.c));
}

constexpr OpDef recurrent(const char* name, uint16_t inputs, uint16_t outputs, const char* attributes) {
  return {.name = name,
          .infer = infer_recurrent,
          .run = run_recurrent,
          .inputs = {3, inputs},
          .outputs = {1, outputs},
          .attributes = attributes,
          .widen = kWidenHalves,
          .traits = kGivesAllOutputs,
          .input_types = {.int32 = {kLengths}},
          .work = Work::kProjection,
          .pack = pack_recurrent,
          .expand = expr::expand_recurrent};
}

#define WEFT_RECURRENT_ATTRIBUTES \
  "activation_alpha activation_beta activations clip direction=forward hidden_size layout=0"

constexpr OpDef kOps[] = {
    recurrent("RNN", 6, 2, WEFT_RECURRENT_ATTRIBUTES),
    recurrent("GRU", 6, 2, WEFT_RECURRENT_ATTRIBUTES " linear_before_reset=0"),
    recurrent("LSTM", 8, 3, WEFT_RECURRENT_ATTRIBUTES " input_forget=0"),
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
