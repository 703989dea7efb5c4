// As register_product.wgsl, for a few rows. A workgroup takes one row, and each of its threads one column.
@compute @workgroup_size(TILE_COLUMNS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let panels = (params.columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
  let index = group_index(group);
  if (index >= params.batches * panels * params.rows) { return; }
  let batch = batch_at(index / (panels * params.rows));
  let row_index = index % params.rows;
  let row = row_at(batch, row_index);
  let column = index / params.rows % panels * TILE_COLUMNS + thread;
  var sums = vec4f();
  for (var start = 0u; start < params.depth; start += 4 * RUN_QUADS) {
    let run = run_at(batch, min(column, params.columns - 1), start);
    for (var quad = 0u; quad < RUN_QUADS; quad++) {
      sums = fma(row_quad(row, start + 4 * quad), weight_quad(run, start + 4 * quad), sums);
    }
  }
  finish(batch, row_index, column, (sums.x + sums.y) + (sums.z + sums.w));
}
