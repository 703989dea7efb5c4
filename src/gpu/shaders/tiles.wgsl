// Each workgroup of a product takes TILE_ROWS by TILE_COLUMNS of one batch's result.

const TILE_SIZE = vec2u(TILE_ROWS, TILE_COLUMNS);

fn tile_counts() -> vec2u { return (vec2u(params.rows, params.columns) + TILE_SIZE - 1) / TILE_SIZE; }
fn tiles_per_batch() -> u32 { return tile_counts().x * tile_counts().y; }

fn has_tile(group: vec3u) -> bool { return group_index(group) < params.batches * tiles_per_batch(); }
fn batch_of(group: vec3u) -> Batch { return batch_at(group_index(group) / tiles_per_batch()); }

// The tile's first row and column. Tiles of one row go down first, so that neighbours read the same weights.
fn corner_of(group: vec3u) -> vec2u {
  let counts = tile_counts();
  let index = group_index(group) % tiles_per_batch();
  if (TILE_ROWS == 1) { return vec2u(index % counts.x, index / counts.x) * TILE_SIZE; }
  return vec2u(index / counts.y, index % counts.y) * TILE_SIZE;
}

// One lane's share of a row times a column, where `lanes` threads take the runs of the depth in turn.
fn sum_of_lane(batch: Batch, row: Row, column: u32, lane: u32, lanes: u32) -> f32 {
  var sums = vec4f();
  for (var start = lane * 4 * RUN_QUADS; start < params.depth; start += lanes * 4 * RUN_QUADS) {
    let run = run_at(batch, column, start);
    for (var quad = 0u; quad < RUN_QUADS; quad++) {
      sums = fma(row_quad(row, start + 4 * quad), weight_quad(run, start + 4 * quad), sums);
    }
  }
  return (sums.x + sums.y) + (sums.z + sums.w);
}
