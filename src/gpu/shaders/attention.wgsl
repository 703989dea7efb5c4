// y = softmax(scale * q k^T, after some steps) v, without ever holding the scores. A workgroup takes a few queries of
// one head through the keys, a block at a time, and rescales its sums whenever the greatest score rises.
//
// Sizes and strides are those of (sequence, head, query or key, key or element). A vec4f of scores is four queries'.

const THREADS = 128u;
const HEAD_QUADS = (HEAD_SIZE + 3) / 4;
const VALUE_QUADS = (VALUE_SIZE + 3) / 4;
// For the values, each thread takes one quad of them, from every SLICES-th key of the block.
const SLICES = THREADS / VALUE_QUADS;
const PEAK_PARTS = 16u;

// As kernels::ScoreStep::Kind.
const ADD = 0u;
const MULTIPLY = 1u;
const DIVIDE = 2u;
const MAXIMUM = 3u;
const FILL_UNLESS = 4u;

// For each four queries and each quad of the head: their elements, a column for each.
var<workgroup> queries: array<mat4x4f, QUERY_QUADS * HEAD_QUADS>;
var<workgroup> by_key: array<array<vec4f, THREADS>, QUERY_QUADS>;
var<workgroup> peak_parts: array<array<vec4f, PEAK_PARTS>, QUERY_QUADS>;

fn apply_step(kind: u32, score: f32, operand: f32, fill: f32) -> f32 {
  switch (kind) {
    case ADD: { return select(score + operand, operand, is_minus_infinity(operand) && is_finite(score)); }
    case MULTIPLY: { return score * operand; }
    case DIVIDE: { return divide(score, operand); }
    case MAXIMUM: { return greatest(score, operand); }
    default: { return select(score, fill, (operand == 0) == (kind == FILL_UNLESS)); }
  }
}

fn is_seen(query: u32, key: u32) -> bool {
  let position = params.first_query + query;
  return !IS_CAUSAL || (key <= position && (params.window == 0 || key + params.window > position));
}

// A weight of zero would not keep an infinity or a NaN from the queries that may not see it.
fn weighted_where_seen(value: vec4f, weights: vec4f, first_query: u32, key: u32) -> mat4x4f {
  var products = mat4x4f();
  for (var i = 0u; i < 4; i++) {
    if (is_seen(first_query + i, key)) { products[i] = value * weights[i]; }
  }
  return products;
}

fn adjusted(product: f32, given: vec4u) -> f32 {
  if (!is_seen(given.z, given.w) || given.w >= params.sizes.w) { return minus_infinity(); }
  let at = vec4u(given.xy, min(given.z, params.sizes.z - 1), given.w);
  var score = score_of(product);
  if (has_step0) { score = apply_step(STEP0_KIND, score, step0(dot(at, params.step0_strides)), params.step0_fill); }
  if (has_step1) { score = apply_step(STEP1_KIND, score, step1(dot(at, params.step1_strides)), params.step1_fill); }
  if (has_step2) { score = apply_step(STEP2_KIND, score, step2(dot(at, params.step2_strides)), params.step2_fill); }
  if (has_step3) { score = apply_step(STEP3_KIND, score, step3(dot(at, params.step3_strides)), params.step3_fill); }
  return score;
}

fn query_quad(head: vec2u, query: u32, quad: u32) -> vec4f {
  let at = vec4u(head, min(query, params.sizes.z - 1), 4 * quad);
  return within(q4(dot(at, params.q_strides)), 4 * quad, HEAD_SIZE);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let runs = (params.sizes.z + 4 * QUERY_QUADS - 1) / (4 * QUERY_QUADS);
  let index = group_index(group);
  let head = vec2u(index / runs / params.sizes.y, index / runs % params.sizes.y);
  if (head.x >= params.sizes.x) { return; }
  let first_query = index % runs * 4 * QUERY_QUADS;
  let shared_head = vec2u(head.x, head.y / params.head_group);
  let k_start = dot(shared_head, params.k_strides.xy);
  let v_start = dot(shared_head, params.v_strides.xy);

  for (var i = thread; i < QUERY_QUADS * HEAD_QUADS; i += THREADS) {
    let query = first_query + i / HEAD_QUADS * 4;
    let quad = i % HEAD_QUADS;
    queries[i] = transpose(mat4x4f(
      query_quad(head, query, quad),
      query_quad(head, query + 1, quad),
      query_quad(head, query + 2, quad),
      query_quad(head, query + 3, quad),
    ));
  }

  var begin = 0u;
  var end = params.sizes.w;
  if (IS_CAUSAL) {
    let position = params.first_query + first_query;
    end = min(end, position + 4 * QUERY_QUADS);
    if (params.window != 0 && position >= params.window) { begin = position + 1 - params.window; }
  }

  let value_quad = thread % VALUE_QUADS;
  let slice = thread / VALUE_QUADS;
  var peaks: array<vec4f, QUERY_QUADS>;
  var totals: array<vec4f, QUERY_QUADS>;  // Of this slice's weights.
  var sums: array<mat4x4f, QUERY_QUADS>;  // A column for each query.
  for (var n = 0u; n < QUERY_QUADS; n++) { peaks[n] = vec4f(LOWEST); }

  for (var block = begin; block < end; block += THREADS) {
    workgroupBarrier();
    let key = block + thread;
    var scores: array<vec4f, QUERY_QUADS>;
    for (var n = 0u; n < QUERY_QUADS; n++) { scores[n] = vec4f(); }
    if (key < end) {
      for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        let elements = within(k4(k_start + key * params.k_strides.z + 4 * quad), 4 * quad, HEAD_SIZE);
        for (var n = 0u; n < QUERY_QUADS; n++) { scores[n] += queries[n * HEAD_QUADS + quad] * elements; }
      }
    }
    for (var n = 0u; n < QUERY_QUADS; n++) {
      let at = vec4u(head, first_query + 4 * n, key);
      let next = vec4u(0, 0, 1, 0);
      let own = scores[n];
      scores[n] = vec4f(adjusted(own.x, at), adjusted(own.y, at + next), adjusted(own.z, at + 2 * next), adjusted(own.w, at + 3 * next));
      by_key[n][thread] = select(vec4f(LOWEST), scores[n], are_finite(scores[n]));
    }
    workgroupBarrier();
    if (thread < QUERY_QUADS * PEAK_PARTS) {
      var peak = vec4f(LOWEST);
      for (var i = 0u; i < THREADS / PEAK_PARTS; i++) { peak = max(peak, by_key[thread / PEAK_PARTS][i * PEAK_PARTS + thread % PEAK_PARTS]); }
      peak_parts[thread / PEAK_PARTS][thread % PEAK_PARTS] = peak;
    }
    workgroupBarrier();
    for (var n = 0u; n < QUERY_QUADS; n++) {
      var peak = peaks[n];
      for (var i = 0u; i < PEAK_PARTS; i++) { peak = max(peak, peak_parts[n][i]); }
      let shrink = weights_of(peaks[n], peak);
      peaks[n] = peak;
      totals[n] *= shrink;
      sums[n] = mat4x4f(sums[n][0] * shrink.x, sums[n][1] * shrink.y, sums[n][2] * shrink.z, sums[n][3] * shrink.w);
      by_key[n][thread] = weights_of(scores[n], peak);
    }
    workgroupBarrier();
    let count = select(0, min(THREADS, end - block), slice < SLICES);
    for (var i = slice; i < count; i += SLICES) {
      let value = v4(v_start + (block + i) * params.v_strides.z + 4 * value_quad);
      for (var n = 0u; n < QUERY_QUADS; n++) {
        let weights = by_key[n][i];
        totals[n] += weights;
        var products = mat4x4f(value * weights.x, value * weights.y, value * weights.z, value * weights.w);
        if (IS_CAUSAL && !all(are_finite(value))) { products = weighted_where_seen(value, weights, first_query + 4 * n, block + i); }
        sums[n] += products;
      }
    }
  }

  // The slices are added up: first their totals, and then their sums for one query of each four at a time.
  workgroupBarrier();
  for (var n = 0u; n < QUERY_QUADS; n++) { by_key[n][thread] = totals[n]; }
  workgroupBarrier();
  if (thread < QUERY_QUADS) {
    var total = vec4f();
    for (var part = 0u; part < SLICES; part++) { total += by_key[thread][part * VALUE_QUADS]; }
    peak_parts[thread][0] = total;
  }
  for (var turn = 0u; turn < min(4, params.sizes.z - first_query); turn++) {
    workgroupBarrier();
    for (var n = 0u; n < QUERY_QUADS; n++) {
      by_key[n][thread] = select(select(sums[n][0], sums[n][1], turn == 1), select(sums[n][2], sums[n][3], turn == 3), turn >= 2);
    }
    workgroupBarrier();
    for (var i = thread; i < QUERY_QUADS * VALUE_SIZE; i += THREADS) {
      let n = i / VALUE_SIZE;
      let at = vec4u(head, first_query + 4 * n + turn, i % VALUE_SIZE);
      if (at.z >= params.sizes.z) { continue; }
      var sum = 0.0;
      for (var part = 0u; part < SLICES; part++) { sum += by_key[n][part * VALUE_QUADS + at.w / 4][at.w % 4]; }
      set_y(dot(at, params.y_strides), result_of(sum, peak_parts[n][0][turn]));
    }
  }
}
