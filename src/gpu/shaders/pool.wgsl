// The greatest or the mean of each window. x has the strides of (image, y, x, channel), and y is dense in that order.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  var rest = thread_index(group, thread);
  let index = rest;
  let at = take_coordinates(&rest, params.output.wzyx).wzyx;
  if (rest != 0) { return; }
  var total = select(0.0, minus_infinity(), FINDS_GREATEST);
  var count = 0.0;
  for (var ty = 0u; ty < params.kernel.x; ty++) {
    for (var tx = 0u; tx < params.kernel.y; tx++) {
      let padded = at.yz * params.strides.xy + vec2u(ty, tx) * params.dilations.xy;
      let pixel = padded - params.pads.xy;
      let is_inside = all(pixel < params.input.xy);
      // What ceil_mode adds beyond the padding never counts.
      count += f32(select(is_inside, all(padded < params.padded_input.xy), COUNTS_PADDING));
      if (!is_inside) { continue; }
      let value = x(dot(vec4u(at.x, pixel, at.w), params.x_strides));
      total = select(total + value, greatest(total, value), FINDS_GREATEST);
    }
  }
  set_y(index, select(divide(total, max(count, 1)), total, FINDS_GREATEST));
}
