// y = finish(the combination of each term(x)). With SHIFTS_BY_PEAK, the greatest element is taken off each first, and
// added to the result.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let line = line_of(group, thread);
  var peak = 0.0;
  if (SHIFTS_BY_PEAK) { peak = clamped(combine_line(GREATEST, line), -3.4028234e38, 3.4028234e38); }
  var total = neutral(HOW_TO_COMBINE);
  for (var place = line.lane; place < line.length; place += params.lanes) {
    total = combine(HOW_TO_COMBINE, total, term(x_at(line, place) - peak, 0));
  }
  total = across_lanes(HOW_TO_COMBINE, line, total);
  if (line.lane == 0 && line.length > 0) { set_y_at(line, 0, finish(total, f32(line.length)) + peak); }
}
