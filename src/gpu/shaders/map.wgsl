// y = compute(a, b, c, d, e, f), element by element. The result is dense.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let index = thread_index(group, thread);
  if (index >= params.count) { return; }
  let at = coordinates(index, params.sizes);
  set_y(index, compute(
    a_in(offset_of(at, params.a_strides)),
    b_in(offset_of(at, params.b_strides)),
    c_in(offset_of(at, params.c_strides)),
    d_in(offset_of(at, params.d_strides)),
    e_in(offset_of(at, params.e_strides)),
    f_in(offset_of(at, params.f_strides)),
  ));
}
