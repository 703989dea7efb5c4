// DFT and STFT. The last axis of a signal holds a real part and, if it has size 2, an imaginary one.
#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "kernels/signal/fft.h"
#include "ops/context.h"
#include "ops/expr/idioms.h"

namespace weft {
namespace {

using namespace expr;

void require_signal_parts(Dim parts) {
  if (is_known(parts) && parts != 1 && parts != 2) reject("expected a last axis of size 1 or 2, got {}", parts);
}

// kUnknownDim if the input is not constant.
Dim positive_scalar(const InferContext& ctx, size_t index, const char* name) {
  ctx.require_type(index, kIndexTypes);
  ctx.require_scalar(index);
  const std::optional<int64_t> value = ctx.constant_int(index);
  if (value && *value < 1) reject("expected a positive {}, got {}", name, *value);
  return value.value_or(kUnknownDim);
}

Dim bin_count(Dim length, bool onesided) {
  if (!onesided) return length;
  return is_known(length) ? length / 2 + 1 : kUnknownDim;
}

// A batch of transforms. Each reads a line of x and writes a line of y, with `inner` lines interleaved in both.
struct Transforms {
  const Tensor& x;
  Tensor& y;
  size_t length;       // Of a transform.
  size_t given, bins;  // Elements of a line in x, and in y.
  size_t inner = 1;
  size_t frames = 1, hop = 0;  // How many transforms start in one line of x, and how far apart.
  size_t parts;
  const double* window = nullptr;
  bool inverse = false, hermitian = false;

  // The inverse is the forward transform between two conjugations.
  void load(size_t line, double* z) const {
    const size_t outer = line / inner, stride = inner * parts;
    const double* source =
        x.data<double>() + (outer / frames * given + outer % frames * hop) * stride + line % inner * parts;
    const size_t used = std::min(given, hermitian ? length / 2 + 1 : length);
    for (size_t i = 0; i < used; ++i, source += stride) {
      const double weight = window == nullptr ? 1 : window[i];
      z[2 * i] = source[0] * weight;
      z[2 * i + 1] = parts == 1 ? 0 : source[1] * (inverse ? -weight : weight);
    }
    std::fill(z + 2 * used, z + 2 * length, 0);
    for (size_t i = 1; hermitian && 2 * i < length; ++i) {
      z[2 * (length - i)] = z[2 * i];
      z[2 * (length - i) + 1] = -z[2 * i + 1];
    }
  }

  // A real signal's first bin is real, and so is the middle one of an even length. A negative one lies on the cut of
  // atan2, where the phase is +pi. But exporters write atan2 with `im > 0`, which makes it -pi for an exact zero. So it
  // gets a positive imaginary part, far below the transform's rounding error.
  void lift_off_cut(double* z) const {
    for (const size_t bin : {size_t{0}, length % 2 == 0 ? length / 2 : 0}) {
      if (std::isfinite(z[2 * bin])) z[2 * bin + 1] = z[2 * bin] < 0 ? -z[2 * bin] * 0x1p-60 : 0;
    }
  }

  void store(size_t line, const double* z) const {
    const size_t out_parts = hermitian ? 1 : 2;
    const double scale = inverse ? 1 / static_cast<double>(length) : 1;
    double* target = y.data<double>() + (line / inner * bins * inner + line % inner) * out_parts;
    for (size_t i = 0; i < bins; ++i, target += inner * out_parts) {
      target[0] = z[2 * i] * scale;
      if (!hermitian) target[1] = z[2 * i + 1] * (inverse ? -scale : scale);
    }
  }

  void run() const {
    const kernels::Fft fft(length);
    const Scratch scratch = Scratch::of<double>(fft.memory_size());
    parallel_for(y.count() / y.size(-1) / bins, 16 * length, [&](size_t begin, size_t end, size_t thread) {
      auto* memory = scratch.get<double>(thread);
      for (size_t line = begin; line < end; ++line) {
        load(line, memory);
        double* spectrum = fft.transform(memory);
        if (parts == 1 && !inverse) lift_off_cut(spectrum);
        store(line, spectrum);
      }
    });
  }
};

size_t signal_axis(int64_t axis, size_t rank) {
  const size_t resolved = resolve_axis(axis, rank);
  if (resolved + 1 == rank) reject("axis {} holds the parts of complex numbers, and cannot be transformed", axis);
  return resolved;
}

Dim default_length(const OpContext& ctx, Dim given) {
  if (!ctx.attr_flag("inverse") || !ctx.attr_flag("onesided")) return given;
  return is_known(given) ? 2 * (given - 1) : kUnknownDim;
}

void infer_dft(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  ctx.require_rank(0, 2, kMaxRank);
  ctx.require_type(2, kIndexTypes);
  ctx.require_scalar(2);
  Dim length = positive_scalar(ctx, 1, "dft_length");
  Shape shape = ctx.shape(0);
  require_signal_parts(shape.dim(-1));
  if (shape.has_rank()) {
    const bool onesided = ctx.attr_flag("onesided"), inverse = ctx.attr_flag("inverse");
    if (onesided && !inverse && shape.dim(-1) == 2) reject("a one-sided transform needs a real signal");
    if (const auto given = ctx.has_input(2) ? ctx.constant_int(2) : -2) {
      Dim& dim = shape[signal_axis(*given, shape.rank())];
      if (!ctx.has_input(1)) length = default_length(ctx, dim);
      if (is_known(length) && length < 1) reject("a signal of length {} is too short to transform", dim);
      dim = bin_count(length, onesided && !inverse);
    } else if (onesided || ctx.has_input(1)) {
      shape = Shape::filled(shape.rank(), kUnknownDim);
    }
    shape[shape.rank() - 1] = onesided && inverse ? 1 : 2;
  }
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_dft(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output(0);
  const size_t axis = signal_axis(ctx.has_input(2) ? ctx.input(2).int_at(0) : -2, x.rank());
  Transforms{.x = x,
             .y = y,
             .length = to_size(ctx.has_input(1) ? ctx.input(1).int_at(0) : default_length(ctx, x.shape()[axis])),
             .given = to_size(x.shape()[axis]),
             .bins = to_size(y.shape()[axis]),
             .inner = x.shape().count(axis + 1, x.rank() - 1),
             .parts = x.size(-1),
             .inverse = ctx.attr_flag("inverse"),
             .hermitian = y.size(-1) == 1}
      .run();
}

// PyTorch's exporter leaves out the last axis of a real signal.
void infer_stft(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  ctx.require_type(2, kFloatTypes);
  ctx.require_rank(0, 2, 3);
  const Shape& x = ctx.shape(0);
  require_signal_parts(x.dim(2));
  const Dim samples = x.dim(1), hop = positive_scalar(ctx, 1, "frame_step");
  Dim length = positive_scalar(ctx, 3, "frame_length");
  ctx.require_shape(2, {length});
  length = ctx.has_input(2) || ctx.has_input(3) ? merge_dims(length, ctx.shape(2).dim(0)) : samples;
  const bool is_sized = is_known(length) && is_known(samples);
  if (length == 0 || (is_sized && length > samples)) reject("cannot cut frames of {} from {} samples", length, samples);
  const Dim frames = is_sized && is_known(hop) ? (samples - length) / hop + 1 : kUnknownDim;
  ctx.set_output(0, ctx.dtype(0), {x.dim(0), frames, bin_count(length, ctx.attr_flag("onesided")), 2});
}

void run_stft(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output(0);
  const size_t implied = ctx.has_input(2) ? ctx.input(2).count() : x.size(1);
  Transforms{.x = x,
             .y = y,
             .length = ctx.has_input(3) ? to_size(ctx.input(3).int_at(0)) : implied,
             .given = x.size(1),
             .bins = y.size(2),
             .frames = y.size(1),
             .hop = to_size(std::min(ctx.input(1).int_at(0), x.shape()[1])),
             .parts = x.shape().count(2),
             .window = ctx.optional_data<double>(2)}
      .run();
}

void expand_stft(Expansion& e) {
  enum Input : uint8_t { kSignal, kStep, kWindow, kLength };
  const Var x = widen(e.input().rank() == 2 ? unsqueeze(e.input(), {2}) : e.input()), window = e.input(kWindow);
  const Var length =
      e.input(kLength) ? flatten(cast(e.input(kLength), DType::kInt64)) : size_of(window ? window : x, window ? 0 : 1);
  Var step = flatten(cast(e.input(kStep), DType::kInt64));
  step = provided(step, both(step > 0, between(length, integer(1), size_of(x, 1))),
                  "a positive step, and frames that fit");
  Var frames = gather(x, unsqueeze(iota((size_of(x, 1) - length) / step + 1) * step, {1}) + iota(length), 1);
  if (window) frames = frames * unsqueeze(cast_like(window, x), {1});
  const Var spectra = op("DFT", frames);
  e.set(0, flag(e, "onesided") ? slice(spectra, 2, ints({0}), length / 2 + 1) : spectra);
}

constexpr OpDef kOps[] = {
    {.name = "DFT",
     .infer = infer_dft,
     .run = run_dft,
     .inputs = {1, 3},
     .attributes = "inverse=0 onesided=0",
     .widen = kWidenFloats,
     .input_types = {.int64 = {1, 2}},
     .infer_reads = {1, 2},
     .work = Work::kDense},
    {.name = "STFT",
     .infer = infer_stft,
     .run = run_stft,
     .inputs = {2, 4},
     .attributes = "onesided=1",
     .widen = kWidenFloats,
     .input_types = {.int64 = {1, 3}},
     .infer_reads = {1, 3},
     .work = Work::kDense,
     .expand = expand_stft},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
