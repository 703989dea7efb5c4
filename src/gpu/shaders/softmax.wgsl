fn below_peak(value: f32, peak: f32) -> f32 {
  if (!is_finite(peak)) { return select(nan(), minus_infinity(), is_finite(value) && !is_nan(peak)); }
  return select(value - peak, value, is_minus_infinity(value));
}

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let line = line_of(group, thread);
  let peak = combine_line(GREATEST, line);
  var total = 0.0;
  for (var place = line.lane; place < line.length; place += params.lanes) {
    total += exponential(below_peak(x_at(line, place), peak));
  }
  total = across_lanes(SUM, line, total);
  for (var place = line.lane; place < line.length; place += params.lanes) {
    let gap = below_peak(x_at(line, place), peak);
    let value = select(divide(exponential(gap), total), gap - logarithm(total), GIVES_LOGARITHM);
    set_y_at(line, place, select(nan(), value, is_finite(peak)));
  }
}
