// Makes new tokens ready for attention: rotates the queries into y and the keys into their cache, and copies the values
// into theirs.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = element_of(group, thread);
  if (at.x == NONE) { return; }
  set_y(dot(at, params.y_strides), rotated_q(at));
  if (at.y >= params.kv_heads || at.w % 4 != 0) { return; }
  let fresh = new_quads(at);
  set_keys(dot(at, params.key_strides), fresh.key);
  set_values(dot(at, params.value_strides), fresh.value);
}
