// The rows of a product are windows of a channels-last image, read in place: by tap, and then by channel. A batch is a
// group of channels, at one phase of the stride if IS_TRANSPOSED. Pairs are (y, x).
//
// At phase p of a transposed convolution, the window at `place` gives the output `place * stride + p`, before cropping.
// Its tap j reads the input `place - j` with the filter's tap `p + j * stride`, so nothing meets an inserted zero.

struct Row { start: u32, corner: vec2u, phase: vec2u }

fn pair_of(index: u32, sizes: vec4u) -> vec2u { return vec2u(index / sizes.y, index % sizes.y); }

fn batch_at(index: u32) -> Batch {
  let phases = params.phases.x * params.phases.y;
  let group = index / phases;
  let column = group * params.columns;
  return Batch(group * params.group_channels, group * params.group_stride, column, column, pair_of(index % phases, params.phases));
}

fn image_of(row: u32) -> u32 { return row / (params.places.x * params.places.y); }
fn place_of(row: u32) -> vec2u { return pair_of(row % (params.places.x * params.places.y), params.places); }

fn row_at(batch: Batch, index: u32) -> Row {
  let start = image_of(index) * params.input.x * params.input.y * params.channels + batch.a;
  return Row(start, place_of(index) * params.strides.xy - params.pads.xy, batch.phase);
}

// NONE in the padding, where a position has wrapped around or is too large. Also under a tap that this phase lacks,
// since a weight of zero would not hide an infinity.
fn source_of(row: Row, depth: u32) -> u32 {
  let tap = pair_of(depth / params.group_channels, params.taps);
  if (IS_TRANSPOSED && any(row.phase + tap * params.phases.xy >= params.kernel.xy)) { return NONE; }
  let pixel = row.corner + tap * params.dilations.xy;
  let at = row.start + (pixel.x * params.input.y + pixel.y) * params.channels + depth % params.group_channels;
  return select(NONE, at, all(pixel < params.input.xy) && depth < params.depth);
}

fn row_quad(row: Row, depth: u32) -> vec4f {
  if (!HAS_WHOLE_QUADS) {
    // As a loop, since a product has many copies of this. Written out, it takes SwiftShader minutes to compile.
    var quad = vec4f();
    for (var i = 0u; i < 4; i++) {
      let at = source_of(row, depth + i);
      quad = vec4f(quad.yzw, select(a(at), 0, at == NONE));
    }
    return quad;
  }
  let at = source_of(row, depth);
  if (at == NONE) { return vec4f(); }
  return a4(at);
}

fn weight_depth(batch: Batch, depth: u32) -> u32 {
  if (!IS_TRANSPOSED) { return depth; }
  let tap = batch.phase + pair_of(depth / params.group_channels, params.taps) * params.phases.xy;
  let at = (tap.x * params.kernel.y + tap.y) * params.channels + depth % params.group_channels;
  return select(NONE, at, all(tap < params.kernel.xy));
}

fn target_of(batch: Batch, row: u32) -> u32 {
  let pixel = place_of(row) * params.phases.xy + batch.phase - params.crop.xy;
  let at = ((image_of(row) * params.output.x + pixel.x) * params.output.y + pixel.y) * params.filters + batch.y;
  return select(NONE, at, all(pixel < params.output.xy));
}
