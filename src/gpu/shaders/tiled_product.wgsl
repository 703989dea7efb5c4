// A workgroup computes a square tile of the result, and each thread four rows by four columns of it. A small tile has
// threads to spare, which share the depth in slices, so that even a small product occupies a large GPU.

const TILE_EDGE = TILE_ROWS;
const SIDE = TILE_EDGE / 4;
const SLICES = GROUP_SIZE / (SIDE * SIDE);
// The quads of each row and column that are in workgroup memory at once. Each thread brings two of each kind.
const STEP_QUADS = 2 * GROUP_SIZE / TILE_EDGE;
const COLUMNS_START = 2 * GROUP_SIZE;

var<workgroup> tile: array<vec4f, 4 * GROUP_SIZE>;

// Threads write along the depth and read across it. With this shuffle, neighbours meet different banks both ways.
fn slot(line: u32, quad: u32) -> u32 { return quad * TILE_EDGE + (line ^ (quad % 8)); }

fn four_lines(start: u32, first: u32, quad: u32) -> mat4x4f {
  return mat4x4f(
    tile[start + slot(first, quad)],
    tile[start + slot(first + SIDE, quad)],
    tile[start + slot(first + 2 * SIDE, quad)],
    tile[start + slot(first + 3 * SIDE, quad)],
  );
}

fn add_products(sums: vec4f, row: vec4f, by_depth: mat4x4f) -> vec4f {
  return fma(row.wwww, by_depth[3], fma(row.zzzz, by_depth[2], fma(row.yyyy, by_depth[1], fma(row.xxxx, by_depth[0], sums))));
}

// One thread's share of a step.
struct Share { rows: mat2x4f, columns: mat2x4f }

fn fetch(batch: Batch, first_row: Row, second_row: Row, columns: vec2u, depth: u32) -> Share {
  if (depth >= params.depth) { return Share(); }
  return Share(
    mat2x4f(row_quad(first_row, depth), row_quad(second_row, depth)),
    mat2x4f(weight_quad(run_at(batch, columns.x, depth), depth), weight_quad(run_at(batch, columns.y, depth), depth)),
  );
}

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  if (!has_tile(group)) { return; }
  let batch = batch_of(group);
  let corner = corner_of(group);

  // Past the edge, the last row or column is read again, and `finish` drops the sums.
  let own_quad = thread % STEP_QUADS;
  let own_lines = thread / STEP_QUADS + vec2u(0, TILE_EDGE / 2);
  let first_row = row_at(batch, min(corner.x + own_lines.x, params.rows - 1));
  let second_row = row_at(batch, min(corner.x + own_lines.y, params.rows - 1));
  let columns = min(corner.y + own_lines, vec2u(params.columns - 1));

  let slice = thread / (SIDE * SIDE);
  var sums = mat4x4f();
  var share = fetch(batch, first_row, second_row, columns, 4 * own_quad);
  for (var depth = 0u; depth < params.depth; depth += 4 * STEP_QUADS) {
    tile[slot(own_lines.x, own_quad)] = share.rows[0];
    tile[slot(own_lines.y, own_quad)] = share.rows[1];
    tile[COLUMNS_START + slot(own_lines.x, own_quad)] = share.columns[0];
    tile[COLUMNS_START + slot(own_lines.y, own_quad)] = share.columns[1];
    workgroupBarrier();
    // The next step's loads are under way during this one's arithmetic.
    share = fetch(batch, first_row, second_row, columns, depth + 4 * (STEP_QUADS + own_quad));
    for (var i = 0u; i < STEP_QUADS / SLICES; i++) {
      let quad = i * SLICES + slice;
      let rows = four_lines(0, thread / SIDE % SIDE, quad);
      let by_depth = transpose(four_lines(COLUMNS_START, thread % SIDE, quad));
      sums = mat4x4f(
        add_products(sums[0], rows[0], by_depth),
        add_products(sums[1], rows[1], by_depth),
        add_products(sums[2], rows[2], by_depth),
        add_products(sums[3], rows[3], by_depth),
      );
    }
    workgroupBarrier();
  }

  // By slice, by row of the tile, and by first column.
  let own = slice * TILE_EDGE * SIDE + thread % (SIDE * SIDE);
  tile[own] = sums[0];
  tile[own + SIDE * SIDE] = sums[1];
  tile[own + 2 * SIDE * SIDE] = sums[2];
  tile[own + 3 * SIDE * SIDE] = sums[3];
  workgroupBarrier();
  for (var i = thread; i < TILE_EDGE * TILE_EDGE; i += GROUP_SIZE) {
    let row = i / TILE_EDGE;
    let column = i % TILE_EDGE;
    var sum = 0.0;
    for (var part = 0u; part < SLICES; part++) { sum += tile[(part * TILE_EDGE + row) * SIDE + column % SIDE][column / SIDE]; }
    finish(batch, corner.x + row, corner.y + column, sum);
  }
}
