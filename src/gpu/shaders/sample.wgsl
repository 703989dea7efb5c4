// Chooses a token as Sampler::choose does, in one workgroup. Each thread lists those of its tokens that are likely enough
// to matter. The edges of top-k and top-p, and the token that is drawn, are then found by searching, with no sort.

const FAULTY_LOGITS = -1.0;
const NO_TOKEN_LEFT = -2.0;
const FLOORS = vec4f(1e-2, 1e-4, 1e-6, 1e-10);
const PARTS = 16u;

var<workgroup> by_thread: array<vec4f, GROUP_SIZE>;
var<workgroup> by_part: array<vec4f, PARTS>;
var<workgroup> of_all: vec4f;
var<private> thread: u32;
var<private> listed: u32;

fn joined(a: vec4f, b: vec4f, is_greatest: bool) -> vec4f { return select(a + b, max(a, b), is_greatest); }

// The sum, or the greatest, of one value from each thread.
fn across_threads(value: vec4f, is_greatest: bool) -> vec4f {
  by_thread[thread] = value;
  workgroupBarrier();
  if (thread < PARTS) {
    var part = by_thread[thread];
    for (var i = thread + PARTS; i < GROUP_SIZE; i += PARTS) { part = joined(part, by_thread[i], is_greatest); }
    by_part[thread] = part;
  }
  workgroupBarrier();
  if (thread == 0) {
    var whole = by_part[0];
    for (var i = 1u; i < PARTS; i++) { whole = joined(whole, by_part[i], is_greatest); }
    of_all = whole;
  }
  return workgroupUniformLoad(&of_all);
}

fn are_possible(quad: vec4f, first: u32) -> vec4<bool> { return are_finite(quad) & (first + LANES < vec4u(params.count)); }

// Probabilities, over that of the likeliest token. At a temperature of zero, only the likeliest have any.
fn weights_at(first: u32, top: f32) -> vec4f {
  let quad = logits4(first);
  let gaps = max(select(vec4f(top), quad, are_finite(quad)) - top, vec4f(LOWEST));
  let is_greedy = params.inverse_temperature == 0;
  let weights = select(exponentials(gaps * params.inverse_temperature), vec4f(gaps == vec4f()), is_greedy);
  return select(vec4f(), weights, are_possible(quad, first));
}

// A rank orders candidates from the likeliest on: it is the inverted bits of the weight, and then the token.
alias Rank = vec2u;

fn slot_of(place: u32) -> u32 { return 2 * (place * GROUP_SIZE + thread); }
fn rank_at(place: u32) -> Rank { return Rank(candidates_words[slot_of(place)], candidates_words[slot_of(place) + 1]); }
fn weight_of(rank: Rank) -> f32 { return float_of(~rank.x); }
fn is_within(rank: Rank, edge: Rank) -> bool { return rank.x < edge.x || (rank.x == edge.x && rank.y <= edge.y); }

// Drops the candidates after the edge, and returns the weight of the others.
fn keep_within(edge: Rank) -> f32 {
  var mass = 0.0;
  var kept = 0u;
  for (var place = 0u; place < listed; place++) {
    let rank = rank_at(place);
    if (!is_within(rank, edge)) { continue; }
    set_candidates(slot_of(kept), rank.x);
    set_candidates(slot_of(kept) + 1, rank.y);
    kept++;
    mass += weight_of(rank);
  }
  listed = kept;
  return across_threads(vec4f(mass), false).x;
}

// The first rank up to which the candidates' weights, or their count, reach `wanted`. Each step finds two of its bits.
fn find_edge(wanted: f32, by_count: bool, by_token_alone: bool) -> Rank {
  var edge = Rank(select(NONE, 0, by_token_alone), NONE >> (countLeadingZeros(params.count) & ~1u));
  for (var word = u32(by_token_alone); word < 2; word++) {
    for (var shift = 30 - i32(countLeadingZeros(edge[word])); shift >= 0; shift -= 2) {
      let steps_down = (3 - LANES) << vec4u(u32(shift));
      var amounts = vec4f();
      for (var place = 0u; place < listed; place++) {
        var rank = rank_at(place);
        let amount = select(weight_of(rank), 1, by_count);
        if (by_token_alone) { rank.x = 0; }
        for (var i = 0u; i < 4; i++) {
          var tried = edge;
          tried[word] -= steps_down[i];
          if (is_within(rank, tried)) { amounts[i] += amount; }
        }
      }
      let fall_short = vec3u(across_threads(amounts, false).xyz < vec3f(wanted));
      edge[word] -= steps_down[fall_short.x + fall_short.y + fall_short.z];
    }
  }
  return edge;
}

// Lists the tokens above the first floor that leaves enough of them. Returns the weight of all tokens.
fn list_candidates(top: f32) -> f32 {
  var total = 0.0;
  var amounts = vec4f();
  for (var first = 4 * thread; first < params.count; first += 4 * GROUP_SIZE) {
    let weights = weights_at(first, top);
    for (var i = 0u; i < 4; i++) {
      total += weights[i];
      amounts += select(vec4f(), vec4f(select(weights[i], 1, params.top_k > 0)), vec4f(weights[i]) >= FLOORS);
    }
  }
  total = across_threads(vec4f(total), false).x;
  let are_enough = across_threads(amounts, false) >= vec4f(select(params.top_p * total, f32(params.top_k), params.top_k > 0));
  let floors = select(vec4f(), FLOORS, are_enough);
  let is_ranked = params.top_k > 0 || params.top_p < 1;
  let lowest = select(params.min_p, max(max(floors.x, floors.y), max(floors.z, floors.w)), is_ranked);
  for (var first = 4 * thread; first < params.count; first += 4 * GROUP_SIZE) {
    let weights = weights_at(first, top);
    for (var i = 0u; i < 4; i++) {
      if (weights[i] < lowest || weights[i] == 0) { continue; }
      set_candidates(slot_of(listed), ~bitcast<u32>(weights[i]));
      set_candidates(slot_of(listed) + 1, first + i);
      listed++;
    }
  }
  return total;
}

fn choose() -> f32 {
  var tops = vec4f(LOWEST);
  var has_fault = false;
  var has_choice = false;
  for (var first = 4 * thread; first < params.count; first += 4 * GROUP_SIZE) {
    let quad = within(logits4(first), first, params.count);
    tops = select(tops, max(tops, quad), are_possible(quad, first));
    has_choice |= any(are_possible(quad, first));
    has_fault |= any(!are_finite(quad) & (bitcast<vec4u>(quad) != vec4u(0xff800000)));
  }
  let found = across_threads(vec4f(max(max(tops.x, tops.y), max(tops.z, tops.w)), f32(has_fault), f32(has_choice), 0), true);
  if (found.y != 0) { return FAULTY_LOGITS; }
  if (found.z == 0) { return NO_TOKEN_LEFT; }

  var total = list_candidates(found.x);
  if (params.inverse_temperature == 0) { return f32(find_edge(1, true, true).y); }
  if (params.top_k > 0) { total = keep_within(find_edge(f32(params.top_k), true, false)); }
  if (params.top_p < 1) { keep_within(find_edge(max(params.top_p * total, 1), false, false)); }
  let mass = keep_within(Rank(~bitcast<u32>(params.min_p), NONE));
  // The draw goes by the tokens' ids.
  return f32(find_edge(clamp(params.draw * mass, 1e-30, mass), false, true).y);
}

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(local_invocation_index) own_thread: u32) {
  thread = own_thread;
  let token = choose();
  if (own_thread == 0) { set_y(0, token); }
}
