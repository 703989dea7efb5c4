fn rotated_k(at: vec4u) -> f32 {
  let own = k(dot(at, params.k_strides));
  let rotation = rotation_of(at);
  if (rotation.partner == NONE) { return own; }
  return own * rotation.cos + k(dot(vec4u(at.xyz, rotation.partner), params.k_strides)) * rotation.sin;
}

// Four elements of a new token, as they go into the caches.
struct NewQuads { key: vec4f, value: vec4f }

fn new_quads(first: vec4u) -> NewQuads {
  var quads = NewQuads();
  for (var i = 0u; i < 4; i++) {
    let at = first + vec4u(0, 0, 0, i);
    quads.key[i] = rotated_k(at);
    quads.value[i] = v(dot(at, params.v_strides));
  }
  return quads;
}
