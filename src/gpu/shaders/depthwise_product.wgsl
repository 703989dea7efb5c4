// For a convolution whose filters each read one channel. A thread makes one result.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let index = thread_index(group, thread);
  let row_index = index / params.filters;
  if (row_index >= params.rows) { return; }
  let batch = batch_at(index % params.filters / params.columns);
  let column = index % params.columns;
  let row = row_at(batch, row_index);
  let run = run_at(batch, column, 0);
  var sum = 0.0;
  for (var ty = 0u; ty < params.taps.x; ty++) {
    for (var tx = 0u; tx < params.taps.y; tx++) {
      let pixel = row.corner + vec2u(ty, tx) * params.dilations.xy;
      if (any(pixel >= params.input.xy)) { continue; }
      let value = a(row.start + (pixel.x * params.input.y + pixel.y) * params.channels);
      sum = fma(value, weight(run, ty * params.taps.y + tx), sum);
    }
  }
  finish(batch, row_index, column, sum);
}
