// Experimental operators of ONNX's first opsets, which published models still hold.
#include "ops/expr/expansion.h"

namespace weft {
namespace {

using namespace expr;

Var add_as_main(const Expansion& e, Var a, Var b) {
  const Var inputs[] = {a, b};
  return e.main_op("Add", inputs)[0];
}

void expand_affine(Expansion& e) {
  const Var x = e.input();
  e.set(0, add_as_main(e, x * e.float_attr("alpha"), scalar(x, e.float_attr("beta"))));
}

void expand_image_scaler(Expansion& e) {
  const Var x = e.input();
  const Tensor bias = Tensor::from_floats(e.op_context().attr("bias").as_floats());
  e.set(0, add_as_main(e, x * e.float_attr("scale"), cast_like(constant(bias.view({bias.shape()[0], 1, 1})), x)));
}

constexpr OpDef kOps[] = {
    {.name = "Affine", .attributes = "alpha=1.0 beta=0.0", .expand = expand_affine},
    {.name = "ImageScaler", .attributes = "bias scale=1.0", .expand = expand_image_scaler},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
