// The operators of traced functions. They have types but never run: see passes/rewrite/calls.h.
#include "ops/context.h"
#include "ops/control/subgraphs.h"

namespace weft {
namespace {

void infer_call(InferContext& ctx) {
  const Graph& body = checked_subgraph(ctx, "body", ctx.input_count(), ctx.output_count());
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    const Port& port = body.inputs()[i];
    const ValueType& expected = port.declared;
    if (expected.kind != ValueKind::kTensor) continue;
    const bool has_types = ctx.dtype(i) != DType::kUnknown && expected.dtype != DType::kUnknown;
    if ((has_types && ctx.dtype(i) != expected.dtype) || shapes_conflict(ctx.shape(i), expected.shape)) {
      fail(ErrorCode::kInvalidInput, "input {} \"{}\" is {}: expected {}", i, port.name, ctx.input(i), expected);
    }
  }
  for (size_t i = 0; i < ctx.output_count(); ++i) ctx.set_output(i, proven_output(body, i));
}

constexpr OpDef kOps[] = {
    {.name = "weftnn.Call",
     .infer = infer_call,
     .inputs = {0, kVariadic},
     .outputs = {1, kVariadic},
     .attributes = "body recompute=0 vjp",
     .traits = kAnyValues},
    {.name = "weftnn.StopGradient",
     .infer = [](InferContext& ctx) { ctx.set_output(0, ctx.input(0)); },
     .traits = kView | kAnyValues},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
