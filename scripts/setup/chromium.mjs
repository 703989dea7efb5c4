import { existsSync } from 'node:fs';
import { which } from '../process.mjs';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const MAC_APPS = ['Chromium', 'Google Chrome'].map((name) => `/Applications/${name}.app/Contents/MacOS/${name}`);

export const NO_CHROMIUM = 'found no Chromium or Chrome: put one on PATH, or its path in CHROME_BIN';

/** @returns {string | undefined} */
export function findChromium() {
  return (
    process.env.CHROME_BIN ||
    [...NAMES.map((name) => which(name)), ...MAC_APPS].find((path) => path && existsSync(path))
  );
}
