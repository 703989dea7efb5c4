// For a processor that stands in for a GPU. Its threads are the lanes of a vector, so a load is cheap only if they all
// have the same address, and workgroup memory saves nothing. So all threads of a workgroup take the same rows, each
// with four columns of its own, and the sums stay in registers.

const_assert TILE_ROWS == 16;
const THREADS = TILE_COLUMNS / 4;

alias FourRows = array<Row, 4>;

// Past the edge, the last row or column is read again, and its sums are dropped.
fn four_rows(batch: Batch, first: u32) -> FourRows {
  let at = min(first + LANES, vec4u(params.rows - 1));
  return FourRows(row_at(batch, at.x), row_at(batch, at.y), row_at(batch, at.z), row_at(batch, at.w));
}

fn quads_of(rows: FourRows, depth: u32) -> mat4x4f {
  return mat4x4f(row_quad(rows[0], depth), row_quad(rows[1], depth), row_quad(rows[2], depth), row_quad(rows[3], depth));
}

fn column_quad(batch: Batch, column: u32, depth: u32) -> vec4f { return weight_quad(run_at(batch, column, depth), depth); }

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  if (!has_tile(group)) { return; }
  let batch = batch_of(group);
  let corner = corner_of(group);
  let first_column = corner.y + 4 * thread;
  let columns = min(first_column + LANES, vec4u(params.columns - 1));
  let rows = array(four_rows(batch, corner.x), four_rows(batch, corner.x + 4), four_rows(batch, corner.x + 8), four_rows(batch, corner.x + 12));

  var sums = array<mat4x4f, 4>();
  for (var depth = 0u; depth < params.depth; depth += 4) {
    let by_depth = transpose(mat4x4f(
      column_quad(batch, columns.x, depth),
      column_quad(batch, columns.y, depth),
      column_quad(batch, columns.z, depth),
      column_quad(batch, columns.w, depth),
    ));
    sums[0] += by_depth * quads_of(rows[0], depth);
    sums[1] += by_depth * quads_of(rows[1], depth);
    sums[2] += by_depth * quads_of(rows[2], depth);
    sums[3] += by_depth * quads_of(rows[3], depth);
  }

  // The bound varies, so that the compiler does not unroll this loop, which would take it seconds.
  let totals = sums;
  for (var row = 0u; row < min(TILE_ROWS, params.rows - corner.x); row++) {
    let own = totals[row / 4][row % 4];
    for (var column = 0u; column < 4; column++) { finish(batch, corner.x + row, first_column + column, own[column]); }
  }
}
