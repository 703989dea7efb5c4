// Biases and penalises some logits, in a copy of them all. An adjustment is a token, its bias and its penalty.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let index = thread_index(group, thread);
  if (index >= params.count) { return; }
  let token = adjustments(3 * index);
  let bias = float_of(adjustments(3 * index + 1));
  let penalty = float_of(adjustments(3 * index + 2));
  if (!is_finite(logits(token))) { return; }
  let biased = logits(token) + bias;
  set_y(token, select(bias, select(biased / penalty, biased * penalty, biased < 0), is_finite(bias)));
}
