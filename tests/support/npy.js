/** A .npy file as NumPy lays it out. */
export function npy(descr, shape, hex, order = 'False') {
  const header = `{'descr': ${descr}, 'fortran_order': ${order}, 'shape': ${shape}, }`.padEnd(117);
  return Buffer.concat([Buffer.from(`\x93NUMPY\x01\x00v\x00${header}\n`, 'latin1'), Buffer.from(hex, 'hex')]);
}

/** The arguments of `npy`, and then the dtype and values that the file holds. */
export const NPY_CASES = [
  ["'<i2'", '(2, 2)', '0100020003000400', 'False', 'int16', [1, 2, 3, 4]],
  ["'>f4'", '()', '3fc00000', 'False', 'float32', [1.5]],
  ["'>i8'", '(1L,)', 'fffffffffffffffe', 'False', 'int64', [-2n]],
  ["'|u1'", '(2, 3, 2)', '00060208040a01070309050b', 'True', 'uint8', [...Array(12).keys()]],
  ["'<U2'", '(2,)', 'e90000000000000000f6010061000000', 'False', 'string', ['é', '😀a']],
  ["'|S2'", '(1,)', '6100', 'False', 'string', ['a']],
  ["'<f8'", '(0, 3)', '', 'True', 'float64', []],
];
