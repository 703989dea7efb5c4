import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { splitPassages } from '../../examples/passages.mjs';
import { readPassages } from '../../examples/read-passages.mjs';
import { attempt } from '../../scripts/process.mjs';
import { ensureMiniLm } from '../../scripts/setup/hub.mjs';
import { onlineTest } from '../support/online.js';

const dir = mkdtempSync(join(tmpdir(), 'weftnn-'));
afterAll(() => rmSync(dir, { recursive: true }));

function saved(content) {
  writeFileSync(join(dir, 'my notes.txt'), content);
  return join(dir, 'my notes.txt');
}

describe('passages', () => {
  const text = 'Café au lait\r\n\r\nSecond line\r\n';
  test.each([
    ['UTF-8', Buffer.from(text)],
    ['UTF-8 with a byte order mark', Buffer.from(`\uFEFF${text}`)],
    ['UTF-16LE', Buffer.from(`\uFEFF${text}`, 'utf16le')],
    ['UTF-16BE', Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
    ['Windows-1252', Buffer.from(text, 'latin1')],
  ])('are read from %s', (_, content) => {
    expect(readPassages(saved(content))).toEqual([
      { text: 'Café au lait', line: 1 },
      { text: 'Second line', line: 3 },
    ]);
  });

  test('join the lines of a wrapped sentence, but not those of a list', () => {
    const wrapped = 'This sentence is long enough for an editor to have wrapped it\nonto a second line.';
    const texts = splitPassages(`${wrapped}\n---\nmilk\neggs`).map((passage) => passage.text);
    expect(texts).toEqual([wrapped.replace('\n', ' '), 'milk', 'eggs']);
  });

  test('cut a long line between sentences, and lose nothing', () => {
    const line = Array.from({ length: 100 }, (_, i) => `Sentence number ${i} is here.`).join(' ');
    const texts = splitPassages(line).map((passage) => passage.text);
    expect(texts.every((part) => part.length <= 502 && part.endsWith('here.'))).toBe(true);
    expect(texts.join(' ')).toBe(line);
  });

  test.each([
    [() => saved(' \n'), /has no text/],
    [() => saved('PK\x03\x04\0\0'), /is not plain text/],
    [() => join(dir, 'absent.txt'), /no such file/],
    [() => dir, /is a folder/],
  ])('are refused with a reason (%#)', (file, message) => {
    expect(() => readPassages(file())).toThrow(message);
  });
});

onlineTest('the search finds a passage that shares no word with the query', async () => {
  const file = saved(
    'Invoices are due on Friday.\nThe kitten chased a ball of wool.\nSnow closed the mountain road.\n',
  );
  const args = ['examples/search.mjs', '--model', await ensureMiniLm(), '--file', file, '--top', '1', 'playful cat'];
  const { status, output } = await attempt(process.execPath, args, { stdio: 'pipe' });
  expect(output).toMatch(/line 2 +The kitten/);
  expect(status).toBe(0);
});
