// Functions of floats that hold for every input. WGSL's own have loose bounds, or none outside a small range. The
// polynomials are those of src/kernels/simd/math.h.

// Numbers are compared as integers, since `<` may take the very smallest for zero.
fn order_of(x: f32) -> i32 { return select(i32(magnitude_bits(x)), -i32(magnitude_bits(x)), has_sign(x)); }
fn is_less(a: f32, b: f32) -> bool { return order_of(a) < order_of(b) && !is_nan(a) && !is_nan(b); }
fn is_equal(a: f32, b: f32) -> bool { return order_of(a) == order_of(b) && !is_nan(a); }

// These three keep a NaN.
fn least(a: f32, b: f32) -> f32 { return select(b, a, is_nan(a) || is_less(a, b)); }
fn greatest(a: f32, b: f32) -> f32 { return select(b, a, is_nan(a) || is_less(b, a)); }
fn clamped(x: f32, low: f32, high: f32) -> f32 { return least(greatest(x, low), high); }

fn with_sign_of(magnitude: f32, other: f32) -> f32 {
  return float_of(magnitude_bits(magnitude) | (bitcast<u32>(other) & 0x80000000));
}

// `/` may be off by 2.5 units in the last place, so that Floor(49 / 49) could be 0. One correction makes whole quotients
// exact. It is only bounded at all for divisors below 2^126.
fn divide(a: f32, b: f32) -> f32 {
  if (magnitude_bits(b) == 0) {
    return select(with_sign_of(infinity(), float_of(bitcast<u32>(a) ^ bitcast<u32>(b))), nan(), is_nan(a) || a == 0);
  }
  let shrink = select(1.0, 0.25, abs(b) > 0x1p126f);
  let quotient = (a * shrink) / (b * shrink);
  let corrected = quotient + fma(-quotient, b, a) / b;
  return select(quotient, corrected, is_finite(corrected) && quotient != 0);
}

fn root(x: f32) -> f32 {
  if (is_less(x, 0)) { return nan(); }
  if (!is_finite(x) || x < 0x1p-126f) { return select(0.0, x, !is_finite(x) || x == 0); }
  let y = sqrt(x);
  return y + fma(-y, y, x) / (2 * y);
}

// `exp` loses two units in the last place for each unit of x. This takes whole powers of two off first, with ln 2 in two
// parts so that the first product is exact. It is for x up to 88.7, and gives zero below -87.3.
fn exponentials(x: vec4f) -> vec4f {
  let bounded = max(x, vec4f(-88));
  let twos = round(bounded * 1.44269502);
  let rest = fma(twos, vec4f(-1.42860677e-6), fma(twos, vec4f(-0x1.62e4p-1), bounded));
  return select(bitcast<vec4f>(bitcast<vec4i>(exp(rest)) + (vec4i(twos) << vec4u(23))), vec4f(), x < vec4f(-87.3));
}

fn exponential(x: f32) -> f32 {
  if (is_nan(x)) { return x; }
  if (x > 88.7228) { return infinity(); }
  return exponentials(vec4f(x)).x;
}

// e^x - 1
fn exponential_less_one(x: f32) -> f32 {
  let near_zero = x * (1 + x * (0.49999997 + x * (0.16666539 + x * (0.04166722 + x * (0.008367177 + x * 0.0013882407)))));
  return select(exponential(x) - 1, near_zero, is_less(abs(x), 0.35));
}

// log(1 + f), for 1 + f between the roots of a half and of two.
fn log_near_one(f: f32) -> f32 {
  let high = -0.16570586 + f * (0.1491846 + f * (-0.14307064 + f * 0.08732671));
  return f + f * f * (-0.4999999 + f * (0.3333395 + f * (-0.25001752 + f * (0.1996204 + f * high))));
}

fn logarithm(x: f32) -> f32 {
  var bits = bitcast<u32>(x);
  if (magnitude_bits(x) == 0) { return minus_infinity(); }
  if (bits >= 0x7f800000) { return select(nan(), x, bits == 0x7f800000); }
  // A subnormal number is its bits times 2^-149.
  let is_subnormal = bits < 0x00800000;
  if (is_subnormal) { bits = bitcast<u32>(f32(bits)); }
  let exponent = bitcast<i32>(bits - 0x3f3504f3) >> 23;
  let near_one = float_of(bits - (bitcast<u32>(exponent) << 23));
  return f32(exponent - select(0, 149, is_subnormal)) * 0.693147181 + log_near_one(near_one - 1);
}

fn power(base: f32, exponent: f32) -> f32 {
  if (is_equal(exponent, 0) || is_equal(base, 1)) { return 1; }
  if (is_nan(base) || is_nan(exponent)) { return nan(); }
  if (is_infinite(exponent)) { return select(select(0.0, infinity(), (abs(base) > 1) == (exponent > 0)), 1.0, base == -1); }
  let is_whole = trunc(exponent) == exponent;
  if (!is_whole && base < 0 && is_finite(base)) { return nan(); }
  var magnitude = 1.0;
  if (base == 0 || is_infinite(base)) {
    magnitude = select(0.0, infinity(), (base == 0) == (exponent < 0));
  } else if (is_whole && exponent > 0 && exponent <= 64) {
    // Exact for as long as the result can be.
    var square = abs(base);
    for (var rest = u32(exponent); rest != 0; rest >>= 1) {
      if (rest % 2 == 1) { magnitude *= square; }
      square *= square;
    }
  } else {
    magnitude = exponential(exponent * logarithm(abs(base)));
  }
  let is_odd = is_whole && trunc(exponent * 0.5) != exponent * 0.5;
  return select(magnitude, with_sign_of(magnitude, base), is_odd);
}

fn sigmoid(x: f32) -> f32 {
  let small = exponential(-abs(x));
  return select(1.0, small, has_sign(x)) / (1 + small);
}

fn hyperbolic_tangent(given: f32) -> f32 {
  let x = clamped(given, -11, 11);
  let s = x * x;
  let p = 1 + s * (0.13382679 + s * (0.0034974474 + s * (2.063565e-05 + s * 1.338405e-08)));
  let q = 1 + s * (0.46716 + s * (0.025884321 + s * (0.00032885003 + s * 7.790151e-07)));
  return select(clamped(x * p / q, -1, 1), sign(x), is_less(9.5, abs(x)));
}

fn erf(given: f32) -> f32 {
  let x = clamped(given, -4.5, 4.5);
  let s = x * x;
  let p = 1.1283791 + s * (0.19078515 + s * (0.05279043 + s * (0.003779658 + s * (0.00028480828 + s * 2.0419413e-06))));
  let q = 1 + s * (0.50241166 + s * (0.11425804 + s * (0.014997536 + s * (0.001165222 + s * 3.8003756e-05))));
  return select(clamped(x * p / q, -1, 1), sign(x), is_less(4, abs(x)));
}

fn gelu(x: f32) -> f32 {
  if (!is_finite(x)) { return select(x, nan(), has_sign(x)); }
  let m = min(abs(x), 12);
  let high = 0.0010525453 + m * (0.00013263349 + m * (0.000102295766 + m * (-1.7478564e-05 + m * 3.1377092e-06)));
  let p = 1.0905077 + m * (0.10875976 + m * (0.04883702 + m * (0.009383071 + m * high)));
  let p4 = (p * p) * (p * p);
  return max(x, 0) - select(m / (p4 * p4), 0.0, m == 12);
}

fn gelu_by_tanh(x: f32) -> f32 {
  let m = clamped(x, -20, 20);
  return x * sigmoid(m * (1.59576912 + 0.0713548163 * m * m));
}

fn softplus(x: f32) -> f32 {
  let small = exponential(-abs(x));
  return greatest(x, 0) + select(logarithm(1 + small), log_near_one(small), is_less(small, 0.41));
}

// Word `index` of the fraction 1 / (2 pi), counted from two words of zeros before its point.
fn turn_word(index: u32) -> u32 {
  return array(0u, 0, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410)[index];
}

// |x| / (2 pi) less its whole part, in units of 2^-32. It is computed in integers, so it holds at any magnitude.
fn fraction_of_turn(x: f32) -> u32 {
  let mantissa = (magnitude_bits(x) & 0x7fffff) | 0x800000;
  // |x| is mantissa * 2^(e - 150), and the bits of the constant before these give only whole turns.
  let first_bit = (magnitude_bits(x) >> 23) - 150 + 64;
  let shift = first_bit % 32;
  let words = vec3u(turn_word(first_bit / 32), turn_word(first_bit / 32 + 1), turn_word(first_bit / 32 + 2));
  let window = (words.xy << vec2u(shift)) | ((words.yz >> vec2u(1)) >> vec2u(31 - shift));
  let high = vec2u(mantissa, window.y) >> vec2u(16);
  let low = vec2u(mantissa, window.y) & vec2u(0xffff);
  return mantissa * window.x + high.x * high.y + ((high.x * low.y) >> 16) + ((low.x * high.y) >> 16) + 1;
}

// The sine of |x| plus so many quarter turns.
fn wave(x: f32, quarters: u32) -> f32 {
  if (!is_finite(x)) { return nan(); }
  var angle = abs(x);
  var quadrant = quarters;
  if (angle > 0.78) {
    let fraction = fraction_of_turn(x);
    let nearest = (fraction + (1 << 29)) >> 30;
    angle = f32(bitcast<i32>(fraction - (nearest << 30))) * 1.4629180792671596e-9;
    quadrant += nearest;
  }
  let s = angle * angle;
  let odd = angle + angle * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s * (1.0 / 362880))));
  let even = 1 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s * (1.0 / 40320))));
  let value = select(odd, even, quadrant % 2 == 1);
  return select(value, -value, quadrant % 4 >= 2);
}

fn sine(x: f32) -> f32 { return float_of(bitcast<u32>(wave(x, 0)) ^ (bitcast<u32>(x) & 0x80000000)); }
fn cosine(x: f32) -> f32 { return wave(x, 1); }

// The series, after two identities have brought the argument within tan(pi / 8).
fn arc_tangent(x: f32) -> f32 {
  if (is_nan(x)) { return x; }
  let m = min(abs(x), 1e30);
  var base = 0.0;
  var t = m;
  if (m > 2.4142136) {
    base = 1.57079633;
    t = -1 / m;
  } else if (m > 0.41421356) {
    base = 0.785398163;
    t = (m - 1) / (m + 1);
  }
  var sum = 0.0;
  for (var n = 17; n > 0; n -= 2) { sum = 1 / f32(n) - t * t * sum; }
  return with_sign_of(base + t * sum, x);
}

// To the nearest number with `dropped` fewer bits of mantissa, ties to even.
fn round_mantissa(x: f32, dropped: u32) -> f32 {
  let bits = bitcast<u32>(x);
  let mask = (1u << dropped) - 1;
  return select(float_of((bits + mask / 2 + ((bits >> dropped) & 1)) & ~mask), x, !is_finite(x));
}

fn round_to_half(x: f32) -> f32 {
  if (!is_finite(x)) { return x; }
  if (abs(x) >= 65520) { return with_sign_of(infinity(), x); }
  return select(round_mantissa(x, 13), with_sign_of(round(abs(x) * 0x1p24f) * 0x1p-24f, x), abs(x) < 0x1p-14f);
}

fn half_bits(x: f32) -> u32 {
  let magnitude = magnitude_bits(round_to_half(x));
  var bits = (magnitude - (112 << 23)) >> 13;
  if (magnitude >= 0x7f800000) { bits = select(0x7c00u, 0x7e00u, is_nan(x)); }
  if (magnitude < (113 << 23)) { bits = u32(float_of(magnitude) * 0x1p24f); }
  return bits | select(0u, 0x8000u, has_sign(x));
}

fn to_halves(quad: vec4f) -> Quad16 {
  return vec2u(half_bits(quad.x), half_bits(quad.z)) | (vec2u(half_bits(quad.y), half_bits(quad.w)) << vec2u(16));
}

// As QuantizeLinear: NaN gives the lowest value.
fn quantize(x: f32, scale: f32, zero: f32, low: f32, high: f32) -> f32 {
  let steps = divide(x, scale);
  return select(clamp(round(clamp(steps, -1e6, 1e6)) + zero, low, high), low, is_nan(steps));
}
