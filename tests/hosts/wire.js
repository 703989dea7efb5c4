// JSON that carries the values of models between Node and a browser.

export const pack = (value) =>
  JSON.stringify(value, function (key, item) {
    // A Buffer has turned itself into JSON by now.
    const raw = this[key];
    if (typeof raw === 'bigint') return { $bigint: String(raw) };
    if (raw?.[Symbol.toStringTag] === 'Map') return { $map: [...raw] };
    if (!ArrayBuffer.isView(raw)) return item;
    let text = '';
    for (const byte of new Uint8Array(raw.buffer, raw.byteOffset, raw.byteLength)) text += String.fromCharCode(byte);
    return { $array: raw[Symbol.toStringTag], base64: btoa(text) };
  });

export const unpack = (text) =>
  JSON.parse(text, (_, item) => {
    if (item?.$bigint) return BigInt(item.$bigint);
    if (item?.$map) return new Map(item.$map);
    if (!item?.$array) return item;
    return new globalThis[item.$array](Uint8Array.from(atob(item.base64), (char) => char.charCodeAt(0)).buffer);
  });
