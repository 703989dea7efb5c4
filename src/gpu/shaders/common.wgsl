// What every shader has. Before it stands what src/gpu/kernel.cpp declares: constants, `Params`, inputs and outputs.
@group(0) @binding(0) var<uniform> params: Params;

const GROUP_SIZE = 256u;
const NONE = 0xffffffffu;
const LOWEST = -3.4028234e38f;
const LANES = vec4u(0, 1, 2, 3);

// The last row of workgroups may have some too many.
fn group_index(id: vec3u) -> u32 { return id.y * 32768 + id.x; }
fn thread_index(id: vec3u, thread: u32) -> u32 { return group_index(id) * GROUP_SIZE + thread; }

// Sizes, strides or coordinates along up to eight axes, the innermost first.
struct Axes { inner: vec4u, outer: vec4u }

fn coordinates(index: u32, sizes: Axes) -> Axes {
  var at = Axes(vec4u(index, 0, 0, 0), vec4u());
  if (index < sizes.inner.x) { return at; }
  var rest = index;
  at.inner = take_coordinates(&rest, sizes.inner);
  if (rest != 0) { at.outer = take_coordinates(&rest, sizes.outer); }
  return at;
}

fn take_coordinates(rest: ptr<function, u32>, sizes: vec4u) -> vec4u {
  let a = *rest;
  let b = a / sizes.x;
  let c = b / sizes.y;
  let d = c / sizes.z;
  *rest = d / sizes.w;
  return vec4u(a, b, c, d) - vec4u(b, c, d, *rest) * sizes;
}

fn offset_of(at: Axes, strides: Axes) -> u32 { return dot(at.inner, strides.inner) + dot(at.outer, strides.outer); }

// Keeps the elements of a quad that starts at `first` only as far as `length`.
fn within(quad: vec4f, first: u32, length: u32) -> vec4f { return select(vec4f(), quad, first + LANES < vec4u(length)); }

// A compiler may assume that no number is infinite or NaN. So those are made from bits, and recognised by their bits.
fn float_of(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn infinity() -> f32 { return float_of(0x7f800000); }
fn minus_infinity() -> f32 { return float_of(0xff800000); }
fn nan() -> f32 { return float_of(0x7fc00000); }
fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffff; }
fn is_nan(x: f32) -> bool { return magnitude_bits(x) > 0x7f800000; }
fn is_infinite(x: f32) -> bool { return magnitude_bits(x) == 0x7f800000; }
fn is_finite(x: f32) -> bool { return magnitude_bits(x) < 0x7f800000; }
fn are_finite(quad: vec4f) -> vec4<bool> { return (bitcast<vec4u>(quad) & vec4u(0x7fffffff)) < vec4u(0x7f800000); }
fn is_minus_infinity(x: f32) -> bool { return bitcast<u32>(x) == 0xff800000; }
fn has_sign(x: f32) -> bool { return bitcast<i32>(x) < 0; }

// `unpack2x16float` may flush small numbers to zero, and many weights and scales are small.
fn from_halves(halves: vec4u) -> vec4f {
  let magnitude = halves & vec4u(0x7fff);
  let normal = (magnitude << vec4u(13)) + select(vec4u(112 << 23), vec4u(224 << 23), magnitude >= vec4u(0x7c00));
  let bits = select(normal, bitcast<vec4u>(vec4f(magnitude) * 0x1p-24f), magnitude < vec4u(0x400));
  return bitcast<vec4f>(bits | ((halves & vec4u(0x8000)) << vec4u(16)));
}

// Element `at` of a buffer, from the word that holds it.
fn read_unsigned(word: u32, at: u32, bits: u32) -> f32 { return f32(extractBits(word, at * bits % 32, bits)); }
fn read_signed(word: u32, at: u32, bits: u32) -> f32 { return f32(extractBits(bitcast<i32>(word), at * bits % 32, bits)); }
fn read_bfloat(word: u32, at: u32, bits: u32) -> f32 { return float_of((word >> (at % 2 * 16)) << 16); }
fn read_float(word: u32, at: u32, bits: u32) -> f32 {
  if (bits == 32) { return float_of(word); }
  return from_halves(vec4u(word >> (at % 2 * 16))).x;
}

// The same for four elements from a multiple of four.
alias Quad32 = vec4u;
alias Quad16 = vec2u;
alias Quad8 = u32;
alias Quad4 = u32;
alias Quad2 = u32;

fn fields_at_top(word: u32, at: u32, bits: u32) -> vec4u { return vec4u(word) << (32 - bits - (at + LANES) * bits % 32); }
fn unsigned_fields(word: u32, at: u32, bits: u32) -> vec4f { return vec4f(fields_at_top(word, at, bits) >> vec4u(32 - bits)); }
fn signed_fields(word: u32, at: u32, bits: u32) -> vec4f {
  return vec4f(bitcast<vec4i>(fields_at_top(word, at, bits)) >> vec4u(32 - bits));
}
fn read4_float32(quad: Quad32, at: u32) -> vec4f { return bitcast<vec4f>(quad); }
fn read4_float16(quad: Quad16, at: u32) -> vec4f { return from_halves(quad.xxyy >> vec4u(0, 16, 0, 16)); }
fn read4_bfloat16(quad: Quad16, at: u32) -> vec4f { return bitcast<vec4f>((quad.xxyy >> vec4u(0, 16, 0, 16)) << vec4u(16)); }
fn read4_unsigned8(quad: Quad8, at: u32) -> vec4f { return unsigned_fields(quad, 0, 8); }
fn read4_unsigned4(quad: Quad4, at: u32) -> vec4f { return unsigned_fields(quad, at, 4); }
fn read4_unsigned2(quad: Quad2, at: u32) -> vec4f { return unsigned_fields(quad, at, 2); }
fn read4_signed8(quad: Quad8, at: u32) -> vec4f { return signed_fields(quad, 0, 8); }
fn read4_signed4(quad: Quad4, at: u32) -> vec4f { return signed_fields(quad, at, 4); }
fn read4_signed2(quad: Quad2, at: u32) -> vec4f { return signed_fields(quad, at, 2); }
