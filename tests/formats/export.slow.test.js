// onnx.checker and native onnxruntime accept the export of every case of ONNX's suites.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { EXPORTERS, runPython } from '../../scripts/setup/python.mjs';
import { caseNames, exclusionOf } from '../onnx/cases.js';
import { onnxData } from '../support/proto.js';
import { convert } from './support.js';

const SCRIPT = fileURLToPath(new URL('check_exports.py', import.meta.url));
const ONE_HOUR = 3_600_000;

test.each(['node', 'pytorch-converted', 'pytorch-operator'])(
  '%s',
  async (suite) => {
    const folder = mkdtempSync(join(tmpdir(), 'weftnn-exports-'));
    try {
      for (const name of caseNames(suite).filter((item) => !exclusionOf(item))) {
        for (const optimize of [false, true]) {
          const bytes = await convert(join(onnxData, suite, name, 'model.onnx'), 'onnx', { optimize });
          writeFileSync(join(folder, `${suite}.${name}.${optimize ? 'optimised' : 'plain'}.onnx`), bytes);
        }
      }
      await runPython(EXPORTERS, [SCRIPT, onnxData, folder], folder);
      expect(JSON.parse(readFileSync(join(folder, 'faults.json'), 'utf8'))).toEqual([]);
    } finally {
      rmSync(folder, { recursive: true });
    }
  },
  ONE_HOUR,
);
