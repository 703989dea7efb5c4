// The weights of a product are a matrix of any type. With scales, each stands for (b - zero) * scale, and those two may
// vary by column and by block of the depth.

// A run is this many quads of one column, which one thread does well to take together.
const RUN_QUADS = 1u;
const COLUMNS_ARE_NEIGHBOURS = false;

struct Run { batch: Batch, start: u32, scale: f32, zero: f32 }

fn run_at(batch: Batch, column: u32, depth: u32) -> Run {
  let at = vec2u(batch.column + column, depth / params.block);
  var zero = params.zero;
  if (has_zeros) { zero = zeros(dot(at, params.zero_strides.xy)); }
  return Run(batch, batch.b + column * params.weight_strides.x, scales(dot(at, params.scale_strides.xy)), zero);
}

fn weight(run: Run, depth: u32) -> f32 {
  let at = weight_depth(run.batch, depth);
  if (at == NONE || depth >= params.depth) { return 0; }
  let stored = b(run.start + at * params.weight_strides.y);
  return select(stored, (stored - run.zero) * run.scale, has_scales);
}

fn weight_quad(run: Run, depth: u32) -> vec4f {
  if (!HAS_WEIGHT_QUADS) {
    return vec4f(weight(run, depth), weight(run, depth + 1), weight(run, depth + 2), weight(run, depth + 3));
  }
  let at = weight_depth(run.batch, depth);
  if (at == NONE) { return vec4f(); }
  let stored = b4(run.start + at);
  return within(select(stored, (stored - run.zero) * run.scale, has_scales), depth, params.depth);
}
