// The weights of a product are of a ggml type, in the panels that src/kernels/ggml/panels.h describes.

const RUN_QUADS = 8u;
const COLUMNS_ARE_NEIGHBOURS = true;
const PANEL_COLUMNS = 8u;

// As GgmlFactors.
const SCALE_AND_MINIMUM = 1u;
const TWO_SCALES = 2u;
const TWO_SCALES_AND_MINIMUMS = 3u;

const HAS_FACTORS = FACTOR_KIND != 0;
const BLOCK_GROUPS = select(1u, 8u, HAS_FACTORS);
const HEADER_WORDS = select(4u, 8u, HAS_MINIMUM);
const FACTOR_WORDS = select(0u, 4u, HAS_FACTORS);
const GROUP_WORDS = FACTOR_WORDS + (LOW_BITS + HIGH_BITS) * PANEL_COLUMNS;
const BLOCK_WORDS = HEADER_WORDS + BLOCK_GROUPS * GROUP_WORDS;

// A group of 32 weights, with the scale and the minimum of each of its halves.
struct Run { start: u32, scales: vec2f, minimums: vec2f }

fn cell(start: u32, column: u32) -> u32 { return (b(start + column % 4) >> (column / 4 * 16)) & 0xffff; }

fn run_at(batch: Batch, matrix_column: u32, depth: u32) -> Run {
  let column = matrix_column % PANEL_COLUMNS;
  let blocks = params.depth / (32 * BLOCK_GROUPS);
  let block = (matrix_column / PANEL_COLUMNS * blocks + depth / (32 * BLOCK_GROUPS)) * BLOCK_WORDS;
  let group = block + HEADER_WORDS + depth / 32 % BLOCK_GROUPS * GROUP_WORDS;
  var halves = vec4u(cell(block, column), 0, 0, 0);
  if (HAS_MINIMUM) { halves.y = cell(block + 4, column); }
  let header = from_halves(halves);
  var run = Run(group + FACTOR_WORDS + column, header.xx, header.yy);
  if (!HAS_FACTORS) { return run; }
  let factors = cell(group, column);
  let bytes = vec2u(factors & 0xff, factors >> 8);
  if (FACTOR_KIND == TWO_SCALES) {
    run.scales *= vec2f(bytes) - f32(MIDDLE_FACTOR);
  } else {
    run.scales *= vec2f(select(bytes & vec2u(15), bytes.xx, FACTOR_KIND == SCALE_AND_MINIMUM));
    run.minimums *= -vec2f(select(bytes >> vec2u(4), bytes.yy, FACTOR_KIND == SCALE_AND_MINIMUM));
  }
  return run;
}

// Some bits of four weights, one in each byte.
fn plane(start: u32, step: u32, bits: u32) -> u32 {
  return (b(start + step * bits / 8 * PANEL_COLUMNS) >> (step * bits % 8)) & (((1u << bits) - 1) * 0x01010101);
}

// IQ4_NL's sixteen values, four to a word.
fn from_codebook(indices: vec4u) -> vec4f {
  let low = select(vec4u(0xbfad9881), vec4u(0xf6eaddcf), indices >= vec4u(4));
  let high = select(vec4u(0x26190d01), vec4u(0x71594535), indices >= vec4u(12));
  return vec4f(bitcast<vec4i>(select(low, high, indices >= vec4u(8)) << (24 - indices % 4 * 8)) >> vec4u(24));
}

fn weight_quad(run: Run, depth: u32) -> vec4f {
  let step = depth / 4 % 8;
  var bytes = plane(run.start, step, LOW_BITS);
  if (HIGH_BITS > 0) { bytes |= plane(run.start + LOW_BITS * PANEL_COLUMNS, step, HIGH_BITS) << LOW_BITS; }
  let values = (vec4u(bytes) >> (LANES * 8)) & vec4u(0xff);
  var quants = vec4f(values) - f32(MIDDLE_VALUE);
  if (HAS_CODEBOOK) { quants = from_codebook(values); }
  let is_second_half = step >= 4;
  return quants * select(run.scales.x, run.scales.y, is_second_half) + select(run.minimums.x, run.minimums.y, is_second_half);
}
