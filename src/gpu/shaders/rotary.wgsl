// Rotary position embedding. Strides and coordinates are those of (sequence, head, token, element).

// Where an element's partner in its pair is, and the sign of the sine by which that counts.
struct Rotation { partner: u32, cos: f32, sin: f32 }

fn rotation_of(at: vec4u) -> Rotation {
  if (!has_cosines || at.w >= 2 * params.pairs) { return Rotation(NONE, 1, 0); }
  let token = at.x * params.sequence_step + at.z;
  var row = params.first_position + token;
  if (has_positions) { row = positions(token); }
  let is_first = select(at.w < params.pairs, at.w % 2 == 0, IS_INTERLEAVED);
  let gap = select(params.pairs, 1, IS_INTERLEAVED);
  let angle = row * params.pairs + select(at.w % params.pairs, at.w / 2, IS_INTERLEAVED);
  return Rotation(select(at.w - gap, at.w + gap, is_first), cosines(angle), select(1.0, -1.0, is_first) * sines(angle));
}

fn rotated_q(at: vec4u) -> f32 {
  let own = q(dot(at, params.q_strides));
  let rotation = rotation_of(at);
  if (rotation.partner == NONE) { return own; }
  return own * rotation.cos + q(dot(vec4u(at.xyz, rotation.partner), params.q_strides)) * rotation.sin;
}

// The coordinates of a thread's element. The first is NONE past the end.
fn element_of(group: vec3u, thread: u32) -> vec4u {
  var rest = thread_index(group, thread);
  let at = take_coordinates(&rest, params.sizes.wzyx).wzyx;
  return select(vec4u(NONE), at, rest == 0);
}
