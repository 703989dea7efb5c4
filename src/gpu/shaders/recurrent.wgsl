// Steps [begin, end) of an LSTM, which has four gates, or of a GRU. A workgroup takes one sequence in one direction.
// `projected` is [step, sequence, direction, gates], r is [direction, hidden, gates], and a bias is W's and then R's.

const WIDTH = GATE_COUNT * HIDDEN_SIZE;
const WIDTH_QUADS = (WIDTH + 3) / 4;

var<workgroup> hidden: array<f32, HIDDEN_SIZE>;
var<workgroup> cell: array<f32, HIDDEN_SIZE>;
var<workgroup> recurred: array<vec4f, WIDTH_QUADS>;

// What the input and the state each add to a gate.
fn parts_of(gate: u32, unit: u32, direction: u32, start: u32) -> vec2f {
  let column = gate * HIDDEN_SIZE + unit;
  let biases = 2 * direction * WIDTH + column;
  return vec2f(projected(start + column) + bias(biases), recurred[column / 4][column % 4] + bias(biases + WIDTH));
}

fn sum_of(gate: u32, unit: u32, direction: u32, start: u32) -> f32 {
  let parts = parts_of(gate, unit, direction, start);
  return parts.x + parts.y;
}

fn update(unit: u32, direction: u32, start: u32) {
  let first_gate = sigmoid(sum_of(0, unit, direction, start));
  let second_gate = sigmoid(sum_of(1, unit, direction, start));
  if (GATE_COUNT == 4) {
    // In ONNX's order: input, output, forget and candidate.
    let kept = sigmoid(sum_of(2, unit, direction, start)) * cell[unit];
    cell[unit] = kept + first_gate * hyperbolic_tangent(sum_of(3, unit, direction, start));
    hidden[unit] = second_gate * hyperbolic_tangent(cell[unit]);
  } else {
    // Update, reset and candidate.
    let parts = parts_of(2, unit, direction, start);
    hidden[unit] = (1 - first_gate) * hyperbolic_tangent(parts.x + second_gate * parts.y) + first_gate * hidden[unit];
  }
}

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let index = group_index(group);
  let direction = index / params.batch;
  if (direction >= params.directions) { return; }
  for (var unit = thread; unit < HIDDEN_SIZE; unit += GROUP_SIZE) {
    hidden[unit] = first_hidden(index * HIDDEN_SIZE + unit);
    cell[unit] = first_cell(index * HIDDEN_SIZE + unit);
  }
  for (var done = params.begin; done < params.end; done++) {
    workgroupBarrier();
    for (var quad = thread; quad < WIDTH_QUADS; quad += GROUP_SIZE) {
      var sums = vec4f();
      for (var unit = 0u; unit < HIDDEN_SIZE; unit++) {
        sums = fma(vec4f(hidden[unit]), r4((direction * HIDDEN_SIZE + unit) * WIDTH + 4 * quad), sums);
      }
      recurred[quad] = sums;
    }
    workgroupBarrier();
    let time = select(done, params.steps - 1 - done, direction >= params.first_reversed);
    for (var unit = thread; unit < HIDDEN_SIZE; unit += GROUP_SIZE) {
      update(unit, direction, ((time * params.batch + index % params.batch) * params.directions + direction) * WIDTH);
      set_y((time * params.directions * params.batch + index) * HIDDEN_SIZE + unit, hidden[unit]);
    }
  }
  for (var unit = thread; unit < HIDDEN_SIZE; unit += GROUP_SIZE) {
    set_last_hidden(index * HIDDEN_SIZE + unit, hidden[unit]);
    set_last_cell(index * HIDDEN_SIZE + unit, cell[unit]);
  }
}
