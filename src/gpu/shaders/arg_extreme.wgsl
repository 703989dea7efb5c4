// The place of a line's greatest or least element. A NaN beats any number.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let line = line_of(group, thread);
  let extreme = combine_line(select(GREATEST, LEAST, FINDS_LEAST), line);
  let tie = select(LEAST, GREATEST, FINDS_LAST);
  var best = neutral(tie);
  for (var place = line.lane; place < line.length; place += params.lanes) {
    let value = x_at(line, place);
    if (is_nan(value) || is_equal(value, extreme)) { best = combine(tie, best, f32(place)); }
  }
  best = across_lanes(tie, line, best);
  if (line.lane == 0 && line.length > 0) { set_y_at(line, 0, best); }
}
