// weft.ShuffleChannels, which a fusion makes: deals the channels out of `groups` equal runs, one from each in turn.
#include "ops/context.h"

namespace weft {
namespace {

size_t channel_axis(const OpContext& ctx, const Shape& x) { return ctx.attr_flag("channels_last") ? x.rank() - 1 : 1; }

void infer_shuffle(InferContext& ctx) {
  ctx.require_rank(0, 2, kMaxRank);
  const Shape& x = ctx.shape(0);
  const Dim groups = ctx.attr_int("groups"), channels = x.has_rank() ? x[channel_axis(ctx, x)] : kUnknownDim;
  if (groups < 1 || (is_known(channels) && channels % groups != 0)) {
    reject("{} channels do not split into {} groups", channels, groups);
  }
  ctx.set_output(0, ctx.dtype(0), x);
}

void run_shuffle(RunContext& ctx) {
  const Shape& x = ctx.input(0).shape();
  const size_t axis = channel_axis(ctx, x);
  const Dim groups = ctx.attr_int("groups");
  const Tensor split = ctx.input(0).view({x.slice(0, axis).product(), groups, x[axis] / groups, x.product(axis + 1)});
  ctx.set_output(0, ctx.apply("Transpose", {split}, Attributes().set_ints("perm", {0, 2, 1, 3})).view(x));
}

constexpr OpDef kOps[] = {
    {.name = "weft.ShuffleChannels",
     .infer = infer_shuffle,
     .run = run_shuffle,
     .attributes = "channels_last=0 groups",
     .traits = kSelects,
     .channels_last = ChannelsLast::kByAttribute},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
