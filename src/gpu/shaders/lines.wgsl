// For shaders that work on each line of a tensor: the elements along some axes, at one position along the others. A line
// has `lanes` threads, which take its places in turn, and a workgroup has as many lines as fit.

const SUM = 0u;
const PRODUCT = 1u;
const GREATEST = 2u;
const LEAST = 3u;

struct Line {
  at: Axes,
  lane: u32,
  // Zero past the last line, where threads must still meet every barrier.
  length: u32,
  thread: u32,
}

fn line_of(group: vec3u, thread: u32) -> Line {
  let lines_in_group = GROUP_SIZE / params.lanes;
  let line_step = select(params.lanes, 1, params.lane_step > 1 || params.lanes == 1);
  let index = group_index(group) * lines_in_group + thread / line_step % lines_in_group;
  let length = select(0, params.length, index < params.lines);
  return Line(coordinates(index, params.line_sizes), thread / params.lane_step % params.lanes, length, thread);
}

fn place_of(place: u32) -> Axes { return coordinates(place, params.place_sizes); }

fn x_index(line: Line, place: u32) -> u32 {
  return offset_of(line.at, params.x_line_strides) + offset_of(place_of(place), params.x_place_strides);
}

// A `skip` lies as x does, and is added to it.
fn x_at(line: Line, place: u32) -> f32 {
  let index = x_index(line, place);
  return select(x(index), x(index) + skip(index), has_skip);
}

fn set_y_at(line: Line, place: u32, value: f32) {
  set_y(offset_of(line.at, params.y_line_strides) + offset_of(place_of(place), params.y_place_strides), value);
}

fn neutral(how: u32) -> f32 { return array(0.0, 1.0, minus_infinity(), infinity())[how]; }

fn combine(how: u32, a: f32, b: f32) -> f32 {
  switch (how) {
    case SUM: { return a + b; }
    case PRODUCT: { return a * b; }
    case GREATEST: { return greatest(a, b); }
    default: { return least(a, b); }
  }
}

var<workgroup> partials: array<f32, GROUP_SIZE>;

// Combines one value of each lane, and gives all of them the result.
fn across_lanes(how: u32, line: Line, value: f32) -> f32 {
  workgroupBarrier();
  partials[line.thread] = value;
  for (var gap = params.lanes / 2; gap > 0; gap /= 2) {
    workgroupBarrier();
    if (line.lane < gap) {
      partials[line.thread] = combine(how, partials[line.thread], partials[line.thread + gap * params.lane_step]);
    }
  }
  workgroupBarrier();
  return partials[line.thread - line.lane * params.lane_step];
}

fn combine_line(how: u32, line: Line) -> f32 {
  var total = neutral(how);
  for (var place = line.lane; place < line.length; place += params.lanes) { total = combine(how, total, x_at(line, place)); }
  return across_lanes(how, line, total);
}
