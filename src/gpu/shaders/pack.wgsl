// Writes x densely, as elements of ELEMENT_BITS. Each thread makes one word.

fn bits_of_element(index: u32) -> u32 {
  let value = x(offset_of(coordinates(index, params.sizes), params.x_strides));
  if (!IS_FLOAT) { return select(bitcast<u32>(i32(value)), 0x7fffffffu, value >= 0x1p31f); }
  if (ELEMENT_BITS == 32) { return bitcast<u32>(value); }
  if (IS_BFLOAT) { return bitcast<u32>(select(round_mantissa(value, 16), nan(), is_nan(value))) >> 16; }
  return half_bits(value);
}

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let index = thread_index(group, thread);
  if (index >= params.words) { return; }
  if (ELEMENT_BITS == 64) {
    let low = bitcast<i32>(bits_of_element(index / 2));
    set_y(index, bitcast<u32>(select(low, low >> 31, index % 2 == 1)));
    return;
  }
  const BITS = min(ELEMENT_BITS, 32);
  const PER_WORD = 32 / BITS;
  var word = 0u;
  for (var i = 0u; i < min(PER_WORD, params.count - index * PER_WORD); i++) {
    word = insertBits(word, bits_of_element(index * PER_WORD + i), i * BITS, BITS);
  }
  set_y(index, word);
}
