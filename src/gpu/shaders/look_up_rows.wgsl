// Dequantises some columns of a product's weights, which are the rows of a table. A thread makes one quad.
struct Batch { b: u32, column: u32 }

fn weight_depth(batch: Batch, depth: u32) -> u32 { return depth; }

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let quads = (params.depth + 3) / 4;
  let index = thread_index(group, thread);
  let row = index / quads;
  if (row >= params.rows) { return; }
  let column = positions(row) - params.first_column;
  if (column >= params.columns) { return; }
  let depth = index % quads * 4;
  let quad = weight_quad(run_at(Batch(0, params.first_column), column, depth), depth);
  for (var i = 0u; i < min(4, params.depth - depth); i++) { set_y(row * params.depth + depth + i, quad[i]); }
}
