// append.wgsl and attention.wgsl in one, for a single new token. A workgroup takes one head. It keeps the new key and value
// at hand, so it never reads the rows of the caches that the first head of its group is writing.

const QUADS = HEAD_SIZE / 4;
// For the values, each thread takes one quad of them, from every SLICES-th key of the block.
const SLICES = GROUP_SIZE / QUADS;
const PEAK_PARTS = 16u;

var<workgroup> query: array<vec4f, QUADS>;
var<workgroup> new_key: array<vec4f, QUADS>;
var<workgroup> new_value: array<vec4f, QUADS>;
var<workgroup> by_key: array<f32, GROUP_SIZE>;
var<workgroup> peak_parts: array<f32, PEAK_PARTS>;
var<workgroup> by_thread: array<vec4f, GROUP_SIZE>;

fn take_new_token(head: vec2u, shared_head: vec2u, quad: u32) {
  for (var i = 0u; i < 4; i++) { query[quad][i] = rotated_q(vec4u(head, 0, 4 * quad + i)); }
  let fresh = new_quads(vec4u(shared_head, 0, 4 * quad));
  new_key[quad] = as_in_keys(fresh.key);
  new_value[quad] = as_in_values(fresh.value);
  if (head.y % params.head_group != 0) { return; }
  let at = vec4u(shared_head, params.past, 4 * quad);
  set_keys(dot(at, params.key_strides), fresh.key);
  set_values(dot(at, params.value_strides), fresh.value);
}

fn score_at(shared_head: vec2u, key: u32) -> f32 {
  if (key > params.past) { return minus_infinity(); }
  var sums = vec4f();
  if (key == params.past) {
    for (var quad = 0u; quad < QUADS; quad++) { sums = fma(query[quad], new_key[quad], sums); }
  } else {
    let start = dot(vec3u(shared_head, key), params.key_strides.xyz);
    for (var quad = 0u; quad < QUADS; quad++) { sums = fma(query[quad], keys4(start + 4 * quad), sums); }
  }
  return score_of((sums.x + sums.y) + (sums.z + sums.w));
}

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let head = vec2u(group_index(group) / params.sizes.y, group_index(group) % params.sizes.y);
  if (head.x >= params.sizes.x) { return; }
  let shared_head = vec2u(head.x, head.y / params.head_group);
  if (thread < QUADS) { take_new_token(head, shared_head, thread); }

  let quad = thread % QUADS;
  let slice = thread / QUADS;
  let values_start = dot(shared_head, params.value_strides.xy) + 4 * quad;
  var peak = LOWEST;
  var total = 0.0;  // Of this slice's weights.
  var sum = vec4f();
  for (var block = params.first_key; block <= params.past; block += GROUP_SIZE) {
    workgroupBarrier();
    let score = score_at(shared_head, block + thread);
    by_key[thread] = select(LOWEST, score, is_finite(score));
    workgroupBarrier();
    if (thread < PEAK_PARTS) {
      var part = LOWEST;
      for (var i = thread; i < GROUP_SIZE; i += PEAK_PARTS) { part = max(part, by_key[i]); }
      peak_parts[thread] = part;
    }
    workgroupBarrier();
    let last_peak = peak;
    for (var i = 0u; i < PEAK_PARTS; i++) { peak = max(peak, peak_parts[i]); }
    let weights = weights_of(vec4f(score, last_peak, peak, peak), vec4f(peak));
    by_key[thread] = weights.x;
    total *= weights.y;
    sum *= weights.y;
    workgroupBarrier();
    let cached = select(0, min(GROUP_SIZE, params.past - block), slice < SLICES);
    for (var i = slice; i < cached; i += SLICES) {
      total += by_key[i];
      sum += by_key[i] * values4(values_start + (block + i) * params.value_strides.z);
    }
    if (slice == 0 && cached < GROUP_SIZE) {
      total += by_key[cached];
      sum += by_key[cached] * new_value[quad];
    }
  }

  workgroupBarrier();
  by_key[thread] = total;
  by_thread[thread] = sum;
  workgroupBarrier();
  for (var element = thread; element < HEAD_SIZE; element += GROUP_SIZE) {
    var whole = vec2f();
    for (var part = 0u; part < SLICES; part++) {
      whole += vec2f(by_thread[part * QUADS + element / 4][element % 4], by_key[part * QUADS]);
    }
    set_y(dot(vec4u(head, 0, element), params.y_strides), result_of(whole.x, whole.y));
  }
}
