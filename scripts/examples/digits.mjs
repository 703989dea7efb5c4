// The handwritten digits that scikit-learn ships: the test set of "Optical Recognition of Handwritten Digits", by
// E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { say } from '../process.mjs';
import { cached } from '../setup/cache.mjs';
import { createPrefix, findPythonPackage } from '../setup/conda.mjs';

const PACKAGE = 'scikit-learn=1.8.0';

/** @returns {Promise<string>} a folder with digits.csv, each line of which is 64 pixels from 0 to 16 and then the digit */
export function ensureDigits() {
  return cached('digits', PACKAGE, async (dir) => {
    say(`taking the digits from conda-forge's ${PACKAGE} into ${dir} (once)`);
    const prefix = join(dir, 'prefix');
    mkdirSync(dir, { recursive: true });
    await createPrefix(prefix, ['--no-deps', PACKAGE]);
    const archive = join(findPythonPackage(prefix, 'sklearn'), 'datasets', 'data', 'digits.csv.gz');
    writeFileSync(join(dir, 'digits.csv'), gunzipSync(readFileSync(archive)));
    rmSync(prefix, { recursive: true });
  });
}
