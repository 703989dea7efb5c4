fn rotated_k(at: vec4u) -> f32 {
  let own = k(dot(at, params.k_strides));
  let rotation = rotation_of(at);
  if (rotation.partner == NONE) { return own; }
  return own * rotation.cos + k(dot(vec4u(at.xyz, rotation.partner), params.k_strides)) * rotation.sin;
}
