// What the shaders of products share. Each multiplies rows by columns of weights, for each of some batches, and is put
// together from three more files:
//
//   the rows      batch_at, row_at, row_quad, weight_depth and target_of: matrix_rows.wgsl or image_rows.wgsl
//   the weights   run_at and weight_quad: matrix_weights.wgsl or ggml_weights.wgsl
//   the sums      one of the files whose names end in _product.wgsl. All but the depthwise one need tiles.wgsl
//
// A quad is four neighbours along the depth. It starts at a multiple of four, and is zero past the end.

struct Batch {
  // Where it starts in each tensor.
  a: u32,
  b: u32,
  y: u32,
  // Its first column among those of the result.
  column: u32,
  // In a transposed convolution.
  phase: vec2u,
}

fn finish(batch: Batch, row: u32, column: u32, sum: f32) {
  if (row >= params.rows || column >= params.columns) { return; }
  let start = target_of(batch, row);
  if (start == NONE) { return; }
  var value = sum;
  if (has_bias) { value += bias((batch.column + column) * params.bias_stride); }
  if (has_residual) { value += residual(start + column); }
  set_y(start + column, activate(value, 0));
}
