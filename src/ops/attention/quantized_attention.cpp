// QAttention, from onnxruntime's quantiser. An integer product makes the queries, keys and values. The rest is
// MultiHeadAttention, but that the past and the present each hold keys and values in one tensor.
#include "ops/expr/idioms.h"

namespace weft {
namespace {

using namespace expr;

enum Input : uint8_t { kInput, kWeight, kBias, kInputScale, kWeightScale, kMask, kInputZero, kWeightZero, kPast };

void expand_quantized_attention(Expansion& e) {
  for (const char* name : {"do_rotary", "past_present_share_buffer"}) {
    if (flag(e, name)) fail(ErrorCode::kUnsupported, "{} is not supported", name);
  }
  const Var projected =
      op("com.microsoft.MatMulIntegerToFloat",
         {e.required_input(kInput), e.required_input(kWeight), e.required_input(kInputScale),
          e.required_input(kWeightScale), e.input(kInputZero), e.input(kWeightZero), e.required_input(kBias)});
  const Vars parts = split(projected, 2, 3);
  const auto past = [&](int64_t half) { return e.input(kPast) ? pick(e.input(kPast), half) : Var(); };
  const Var inputs[] = {parts[0], parts[1], parts[2], Var(), e.input(kMask), Var(), past(0), past(1)};
  const Vars results = e.main_op("com.microsoft.MultiHeadAttention", inputs, e.wants(1) ? 3 : 1);
  e.set(0, results[0]);
  if (e.wants(1)) e.set(1, concat({unsqueeze(results[1], {0}), unsqueeze(results[2], {0})}));
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.QAttention",
     .inputs = {5, 9},
     .outputs = {1, 2},
     .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
     .expand = expand_quantized_attention},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
