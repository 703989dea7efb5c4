// Running sums or products. A line has one lane, so that they round as on the CPU.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let line = line_of(group, thread);
  var total = neutral(HOW_TO_COMBINE);
  for (var done = 0u; done < line.length; done++) {
    let place = select(done, line.length - 1 - done, IS_REVERSED);
    let next = combine(HOW_TO_COMBINE, total, x_at(line, place));
    set_y_at(line, place, select(next, total, IS_EXCLUSIVE));
    total = next;
  }
}
