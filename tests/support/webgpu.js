// Sets navigator.gpu to Dawn, which scripts/jest.mjs has installed. A child process takes this file with --import.
import { createRequire } from 'node:module';
import { join } from 'node:path';

const platform = `${process.platform}-${process.platform === 'darwin' ? 'universal' : process.arch}`;
const dawn = createRequire(import.meta.url)(join(process.env.WEFTNN_DAWN, 'dist', platform, 'dawn.node'));

export const gpu = dawn.create(['disable-dawn-features=timestamp_quantization']);

globalThis.navigator ??= {};
navigator.gpu = gpu;
