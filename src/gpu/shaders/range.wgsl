// The two steps of DynamicQuantizeLinear share this: the least and greatest of a workgroup's values.
var<workgroup> ranges: array<vec2f, GROUP_SIZE>;

fn joined(a: vec2f, b: vec2f) -> vec2f { return vec2f(min(a.x, b.x), max(a.y, b.y)); }

fn range_of_group(thread: u32, own: vec2f) -> vec2f {
  ranges[thread] = own;
  for (var gap = GROUP_SIZE / 2; gap > 0; gap /= 2) {
    workgroupBarrier();
    if (thread < gap) { ranges[thread] = joined(ranges[thread], ranges[thread + gap]); }
  }
  workgroupBarrier();
  return ranges[0];
}
