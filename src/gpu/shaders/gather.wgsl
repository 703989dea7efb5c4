// Along some axes, each result takes its position in x from a table. These lie one after another in `positions`, and the
// engine has checked them. NONE gives `fill`.

fn look_up(at: vec4u, table_starts: vec4u, is_inside: ptr<function, bool>) -> vec4u {
  var found = at;
  for (var axis = 0; axis < 4; axis++) {
    if (table_starts[axis] != NONE) { found[axis] = positions(table_starts[axis] + at[axis]); }
  }
  *is_inside = *is_inside && all(found != vec4u(NONE));
  return found;
}

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let index = thread_index(group, thread);
  if (index >= params.count) { return; }
  var at = coordinates(index, params.sizes);
  var is_inside = true;
  at.inner = look_up(at.inner, params.table_starts.inner, &is_inside);
  at.outer = look_up(at.outer, params.table_starts.outer, &is_inside);
  var value = params.fill;
  if (is_inside) { value = x(offset_of(at, params.x_strides)); }
  set_y(index, value);
}
