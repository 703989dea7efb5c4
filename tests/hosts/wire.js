// JSON that carries the values of models between Node and another host.

// Few enough to be the arguments of one call.
const CHUNK_BYTES = 8192;

function toBase64(bytes) {
  let text = '';
  for (let i = 0; i < bytes.length; i += CHUNK_BYTES)
    text += String.fromCharCode.apply(null, bytes.subarray(i, i + CHUNK_BYTES));
  return btoa(text);
}

function fromBase64(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
}

export const pack = (value) =>
  JSON.stringify(value, function (key, item) {
    // A Buffer has turned itself into JSON by now.
    const raw = this[key];
    if (typeof raw === 'bigint') return { $bigint: String(raw) };
    if (typeof raw === 'number' && !Number.isFinite(raw)) return { $number: String(raw) };
    if (raw?.[Symbol.toStringTag] === 'Map') return { $map: [...raw] };
    if (!ArrayBuffer.isView(raw)) return item;
    const base64 = toBase64(new Uint8Array(raw.buffer, raw.byteOffset, raw.byteLength));
    return { $array: raw[Symbol.toStringTag], base64 };
  });

export const unpack = (text) =>
  JSON.parse(text, (_, item) => {
    if (item?.$bigint) return BigInt(item.$bigint);
    if (item?.$number) return Number(item.$number);
    if (item?.$map) return new Map(item.$map);
    if (!item?.$array) return item;
    return new globalThis[item.$array](fromBase64(item.base64).buffer);
  });
