// Strings into the engine's heap and out of it, for bindings/convert.cpp.

/** An exception must not unwind through the engine, so a result that is too large for the host is undefined. */
export interface TextCodec {
  encode(text: string): Uint8Array | undefined;
  copy(bytes: Uint8Array, address: number): void;
  decode(address: number, length: number): string | undefined;
}

const encoder = new TextEncoder();
// A byte order mark at the start is part of the string.
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

/** `heap` gives a view of the heap that reaches `end`. */
export function textCodec(heap: (end: number) => Uint8Array): TextCodec {
  return {
    encode(text) {
      try {
        return encoder.encode(text);
      } catch {
        return undefined;
      }
    },
    copy: (bytes, address) => heap(address + bytes.length).set(bytes, address),
    decode(address, length) {
      try {
        // A copy, because browsers do not decode shared memory.
        return decoder.decode(heap(address + length).slice(address, address + length));
      } catch {
        return undefined;
      }
    },
  };
}
