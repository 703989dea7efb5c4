// Joins the ranges that find_range.wgsl wrote, and quantises x to bytes that span them.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  var range = vec2f();
  if (thread < params.parts) { range = vec2f(bounds(2 * thread), bounds(2 * thread + 1)); }
  range = range_of_group(thread, range);
  let scale = select(divide(range.y - range.x, 255), 1.0, range.x == range.y);
  let zero = quantize(-range.x, scale, 0, 0, 255);
  let first = thread_index(group, thread);
  if (first == 0) {
    set_y_scale(0, scale);
    set_y_zero(0, zero);
  }
  for (var index = first; index < params.count; index += params.parts * GROUP_SIZE) {
    set_y(index, quantize(x(index), scale, zero, 0, 255));
  }
}
