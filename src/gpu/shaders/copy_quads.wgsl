// As copy.wgsl, for a y that can only be written a quad at a time.
fn element(index: u32) -> f32 { return x(offset_of(coordinates(index, params.sizes), params.x_strides)); }

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let first = 4 * thread_index(group, thread);
  if (first >= params.count) { return; }
  let quad = vec4f(element(first), element(first + 1), element(first + 2), element(first + 3));
  set_y(offset_of(coordinates(first, params.sizes), params.y_strides), quad);
}
