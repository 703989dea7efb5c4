// The softmax of attention, which is taken a block of keys at a time.

// As kernels::UndefinedRow.
const ZERO_IF_MASKED = 1u;
const ZERO_WEIGHTS = 2u;

fn score_of(product: f32) -> f32 {
  let score = product * params.scale;
  if (HAS_SOFTCAP) { return params.softcap * hyperbolic_tangent(score / params.softcap); }
  return score;
}

// e^(scores - peak). A masked score gives zero, and one that is NaN or plus infinity gives NaN.
fn weights_of(scores: vec4f, peak: vec4f) -> vec4f {
  let weights = exponentials(scores - peak);
  return select(select(vec4f(nan()), weights, are_finite(scores)), vec4f(), bitcast<vec4u>(scores) == vec4u(0xff800000));
}

fn result_of(sum: f32, total: f32) -> f32 {
  if (is_finite(total) && total > 0) { return sum / total; }
  return select(nan(), 0.0, UNDEFINED_ROW == ZERO_WEIGHTS || (UNDEFINED_ROW == ZERO_IF_MASKED && is_finite(total)));
}
