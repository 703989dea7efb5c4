// Each workgroup writes the range of its share of x. It includes zero, and ignores NaN.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  var range = vec2f();
  for (var index = thread_index(group, thread); index < params.count; index += params.parts * GROUP_SIZE) {
    if (!is_nan(x(index))) { range = joined(range, vec2f(x(index))); }
  }
  range = range_of_group(thread, range);
  if (thread < 2) { set_bounds(2 * group.x + thread, range[thread]); }
}
