#include "gpu/rules/heads.h"

#include "ops/attention/head_view.h"
#include "ops/attention/rotary.h"
#include "ops/invoke.h"

namespace weft::gpu {
namespace {

void dispatch_rotary(Step& step) {
  const bool is_contrib = step.has_attr("scale");
  const size_t ids = is_contrib ? 1 : 3;
  Rotation rotation = rotation_at(step, is_contrib ? 2 : 1, "interleaved");
  Dim heads = step.attr_int("num_heads");
  if (heads == 0) heads = step.shape(0).dim(-1) / (2 * rotation.cosines.shape.dim(-1));
  const View x = split_heads(step, step.view(0), heads);
  if (step.has_input(ids)) set_positions(step, rotation, step.input(ids), x);
  rotate(step, rotation, x, split_heads(step, step.result(), heads));
}

constexpr Rule kRules[] = {
    {.op = "RotaryEmbedding", .dispatch = dispatch_rotary, .engine_inputs = {3}},
    {.op = "com.microsoft.RotaryEmbedding", .dispatch = dispatch_rotary, .engine_inputs = {1}},
};
const RuleRegistration kRegistered(kRules);

}  // namespace

View split_heads(Step& step, const View& x, Dim heads) {
  if (x.rank() == 4) return x;
  return step.reshape(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}).permuted({0, 2, 1, 3});
}

Rotation rotation_at(Step& step, size_t tables, const char* interleaved) {
  Rotation rotation = {step.dense(step.view(tables)), step.dense(step.view(tables + 1)), step.attr_flag(interleaved)};
  const Shape& shape = rotation.cosines.shape;
  if (shape.rank() == 3 && shape[0] > 1) rotation.sequence_step = shape[1];
  return rotation;
}

void set_positions(Step& step, Rotation& rotation, const Tensor& ids, const View& heads) {
  HeadView tokens;
  tokens.batch = heads.shape.size(0);
  tokens.length = heads.shape.size(2);
  const std::vector<int64_t> positions = token_positions(ids, tokens);
  const Dim rows = rotation.cosines.shape[0];
  bool count_up = true;
  for (size_t i = 0; i < positions.size(); ++i) {
    const int64_t position = positions[i];
    if (position < 0 || position >= rows)
      reject("position {} is outside the {} rows of cos_cache and sin_cache", position, rows);
    count_up = count_up && position == positions[0] + static_cast<int64_t>(i % tokens.length);
  }
  if (count_up) {
    rotation.first = positions[0];
  } else {
    rotation.sequence_step = heads.shape[2];
    rotation.positions = step.upload(convert_fast(Tensor::from_ints(positions), DType::kUint32));
  }
}

Kernel rotary_kernel(Step& step, const char* files, const Rotation& rotation, const View& q, const View& y) {
  return step.kernel(files)
      .flag("IS_INTERLEAVED", rotation.is_interleaved)
      .list("sizes", q.shape)
      .list("q_strides", q.strides)
      .list("y_strides", y.strides)
      .count("pairs", rotation.cosines ? rotation.cosines.shape.dim(-1) : 0)
      .count("first_position", rotation.first)
      .count("sequence_step", rotation.sequence_step)
      .input("q", q)
      .input("cosines", rotation.cosines)
      .input("sines", rotation.sines)
      .input("positions", rotation.positions, Access::kWords);
}

View rotate(Step& step, const Rotation& rotation, const View& x, const View& y) {
  rotary_kernel(step, "rotary rotate", rotation, x, y).output("y", y).dispatch_threads(x.shape.product());
  return y;
}

}  // namespace weft::gpu
