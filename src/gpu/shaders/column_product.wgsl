// As register_product.wgsl, for a few rows. A workgroup takes one row, and each of its threads one column.
@compute @workgroup_size(TILE_COLUMNS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  if (!has_tile(group)) { return; }
  let batch = batch_of(group);
  let corner = corner_of(group);
  let column = corner.y + thread;
  finish(batch, corner.x, column, sum_of_lane(batch, row_at(batch, corner.x), min(column, params.columns - 1), 0, 1));
}
