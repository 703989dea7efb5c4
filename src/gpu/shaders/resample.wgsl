// For dense [outer, length, inner]: each of `outputs` positions along the middle axis is a weighted sum of some others.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let index = thread_index(group, thread);
  if (index >= params.count) { return; }
  let row = index / params.inner;
  let line = row / params.outputs * params.length * params.inner + index % params.inner;
  let first = row % params.outputs * params.taps;
  var sum = 0.0;
  for (var tap = first; tap < first + params.taps; tap++) {
    // What has no weight must not spread an infinity.
    if (weights(tap) != 0) { sum += weights(tap) * x(line + positions(tap) * params.inner); }
  }
  set_y(index, sum);
}
