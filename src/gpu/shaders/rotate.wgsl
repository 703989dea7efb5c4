@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = element_of(group, thread);
  if (at.x != NONE) { set_y(dot(at, params.y_strides), rotated_q(at)); }
}
