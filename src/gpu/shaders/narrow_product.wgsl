// For a few rows, as when a decoder reads one token. A workgroup takes one row and eight columns, and the threads of each
// column share its depth.

const COLUMN_LANES = GROUP_SIZE / TILE_COLUMNS;

var<workgroup> partials: array<f32, GROUP_SIZE>;

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let panels = (params.columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
  let index = group_index(group);
  if (index >= params.batches * panels * params.rows) { return; }
  let batch = batch_at(index / (panels * params.rows));
  let row_index = index % params.rows;
  let row = row_at(batch, row_index);
  let first_column = index / params.rows % panels * TILE_COLUMNS;

  // Neighbouring threads read neighbouring words.
  let own_column = select(thread / COLUMN_LANES, thread % TILE_COLUMNS, COLUMNS_ARE_NEIGHBOURS);
  let lane = select(thread % COLUMN_LANES, thread / TILE_COLUMNS, COLUMNS_ARE_NEIGHBOURS);
  let column = min(first_column + own_column, params.columns - 1);
  var sums = vec4f();
  for (var start = lane * 4 * RUN_QUADS; start < params.depth; start += COLUMN_LANES * 4 * RUN_QUADS) {
    let run = run_at(batch, column, start);
    for (var quad = 0u; quad < RUN_QUADS; quad++) {
      sums = fma(row_quad(row, start + 4 * quad), weight_quad(run, start + 4 * quad), sums);
    }
  }
  partials[lane * TILE_COLUMNS + own_column] = (sums.x + sums.y) + (sums.z + sums.w);
  workgroupBarrier();
  if (thread >= TILE_COLUMNS) { return; }
  var sum = 0.0;
  for (var i = 0u; i < COLUMN_LANES; i++) { sum += partials[i * TILE_COLUMNS + thread]; }
  finish(batch, row_index, first_column + thread, sum);
}
