// y = x, each with its own strides.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let index = thread_index(group, thread);
  if (index >= params.count) { return; }
  let at = coordinates(index, params.sizes);
  set_y(offset_of(at, params.y_strides), x(offset_of(at, params.x_strides)));
}
