// y = (x - mean) / deviation * scale + bias, where the mean is taken to be zero unless IS_CENTERED.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let line = line_of(group, thread);
  let count = f32(params.length);
  var mean = 0.0;
  if (IS_CENTERED) {
    // Measured from one of them, values far from zero keep their differences.
    let pivot = x_at(line, 0);
    var sum = 0.0;
    for (var place = line.lane; place < line.length; place += params.lanes) { sum += x_at(line, place) - pivot; }
    mean = pivot + across_lanes(SUM, line, sum) / count;
  }
  var squares = 0.0;
  for (var place = line.lane; place < line.length; place += params.lanes) {
    let gap = x_at(line, place) - mean;
    squares += gap * gap;
  }
  let factor = divide(1, root(across_lanes(SUM, line, squares) / count + params.epsilon));
  for (var place = line.lane; place < line.length; place += params.lanes) {
    let at = place_of(place);
    let gain = scale(offset_of(line.at, params.scale_line_strides) + offset_of(at, params.scale_place_strides));
    let shift = bias(offset_of(line.at, params.bias_line_strides) + offset_of(at, params.bias_place_strides));
    let value = x_at(line, place);
    set_y_at(line, place, (value - mean) * factor * gain + shift);
    set_with_skip(x_index(line, place), value);
  }
}
