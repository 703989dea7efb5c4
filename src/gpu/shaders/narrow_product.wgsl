// For a few rows, as when a decoder reads one token. A workgroup takes one row and eight columns, and the threads of each
// column share its depth.

const COLUMN_LANES = GROUP_SIZE / TILE_COLUMNS;

var<workgroup> partials: array<f32, GROUP_SIZE>;

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  if (!has_tile(group)) { return; }
  let batch = batch_of(group);
  let corner = corner_of(group);

  // Neighbouring threads read neighbouring words.
  let own_column = select(thread / COLUMN_LANES, thread % TILE_COLUMNS, COLUMNS_ARE_NEIGHBOURS);
  let lane = select(thread % COLUMN_LANES, thread / TILE_COLUMNS, COLUMNS_ARE_NEIGHBOURS);
  let column = min(corner.y + own_column, params.columns - 1);
  partials[lane * TILE_COLUMNS + own_column] = sum_of_lane(batch, row_at(batch, corner.x), column, lane, COLUMN_LANES);
  workgroupBarrier();
  if (thread >= TILE_COLUMNS) { return; }
  var sum = 0.0;
  for (var i = 0u; i < COLUMN_LANES; i++) { sum += partials[i * TILE_COLUMNS + thread]; }
  finish(batch, corner.x, corner.y + thread, sum);
}
