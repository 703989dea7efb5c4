import { fileOf, installabilityErrors, useVisitor } from './visitor.js';

const visitor = useVisitor();
const { open, choose, titles, sees, press } = visitor;

const DIARY = ['Invoices are due on Friday.', 'The kitten chased a ball of wool.', 'Snow closed the pass.'];
const many = (count) =>
  Array.from({ length: count }, (_, i) => `Entry ${i}. ${'The ferry left the harbour at dawn. '.repeat(4)}`.trim());
const listed = (text, page) => sees(text, 'list-status', page);

async function type(text) {
  await visitor.page.fill('#draft', text);
  await press('Add');
}

async function openWithDiary() {
  await open('notes');
  await choose('diary.txt', DIARY.join('\n'));
  await listed(/^3 notes/);
  await sees('Ready');
}

test.each([
  ['is stopped', () => visitor.server.close()],
  ['accepts and never answers', () => visitor.delay(/./)],
])('it is installable, and starts from its copy if the server %s', async (_, cut) => {
  const { page } = visitor;
  await openWithDiary();
  expect(await installabilityErrors(page)).toEqual([]);
  await cut();
  await (await page.context().newCDPSession(page)).send('Network.clearBrowserCache');
  await page.reload();
  expect(await page.evaluate('crossOriginIsolated')).toBe(true);
  await page.fill('#query', 'playful cat');
  await listed('Searched 3 notes');
  expect((await titles('notes'))[0]).toBe(DIARY[1]);
  await press('Add samples');
  await listed('Searched 19 notes');
});

test('during an import all else works at once, and it goes on after a reload until it is cancelled', async () => {
  const { page } = visitor;
  await openWithDiary();
  await choose('log.txt', many(3000).join('\n'));
  await sees('Reading');
  await page.fill('#query', 'playful cat');
  await listed('Searched 3,003 notes');
  expect((await titles('notes'))[0]).toBe(DIARY[1]);
  await press('Delete this note');
  await listed('3,002 notes');
  await type('Buy milk');
  await sees('Added 1 note', 'add-status');
  await sees('Reading');

  await page.reload();
  await listed(/^3,003 notes/);
  expect((await titles('notes'))[0]).toBe('Buy milk');
  await sees('Reading');
  await press('Cancel');
  await sees(/Cancelled: left out [\d,]+ notes/);
  expect((await titles('notes'))[0]).toBe('Buy milk');
  await press('Undo', '#status');
  await listed(/^3,003 notes/);
});

test('each typed line is a note, and stays in the box if it cannot be stored', async () => {
  const { page } = visitor;
  await open('notes');
  const lines = ['ask the landlord about the heating in the back room and the hall', 'call mum', '🎉🐈', 'x', 'Done'];
  await type(lines.join('\n'));
  await listed(/^5 notes/);
  expect([await titles('notes'), await page.inputValue('#draft')]).toEqual([lines, '']);

  await sees('Ready');
  await page.evaluate(() => {
    const { put } = IDBObjectStore.prototype;
    // As a full disk does, this fails the transaction and not the call.
    IDBObjectStore.prototype.put = function fail() {
      IDBObjectStore.prototype.put = put;
      Object.defineProperty(this.transaction, 'error', { value: new DOMException('', 'QuotaExceededError') });
      this.transaction.abort();
    };
  });
  await type('One more');
  await page.locator('.failed', { hasText: 'storage is full' }).waitFor();
  await press('Retry');
  await listed(/^6 notes/);
});

test('a double click deletes one note, which keeps the focus and can come back', async () => {
  await openWithDiary();
  await visitor.page.getByLabel('Delete this note').first().dblclick({ delay: 60 });
  await listed(/^2 notes/);
  await sees('Undo', 'notes');
  expect([await titles('notes'), await visitor.focused()]).toEqual([DIARY.slice(1), 'Undo']);
  await visitor.page.keyboard.press('Enter');
  await listed(/^3 notes/);
  expect(await titles('notes')).toEqual(DIARY);
});

test('a search in one tab follows what is added and deleted in another', async () => {
  await openWithDiary();
  const other = await visitor.page.context().newPage();
  await other.goto(visitor.page.url());
  await other.fill('#query', 'playful cat');
  await listed('Searched 3 notes', other);
  await visitor.page.getByLabel('Delete this note').nth(1).click();
  await type('My tabby loves to play.');
  await other.locator('#notes li:first-child', { hasText: 'My tabby' }).waitFor();
  expect(await titles('notes', other)).not.toContain(DIARY[1]);
});

test('a bad file among good ones is named, and Markdown keeps its headings', async () => {
  await open('notes');
  const markdown = '# Monday\n\nBuy milk\n\n## Evening\nBuy milk\n';
  await visitor.page.setInputFiles('#files', [
    fileOf('a.txt', 'First'),
    fileOf('empty.txt', ''),
    fileOf('week.md', markdown),
  ]);
  await sees(/a\.txt: 1 note\s+empty\.txt has no text.*\s+week\.md: 2 notes/, 'file-status');
  expect(await titles('notes')).toEqual(['Buy milk', 'Buy milk', 'First']);
  expect(await visitor.page.locator('#notes small').allInnerTexts()).toEqual([
    'Monday · week.md, line 3',
    'Monday › Evening · week.md, line 6',
    'a.txt, line 1',
  ]);
});

test("all notes can be browsed, and a file's are deleted together", async () => {
  await openWithDiary();
  await choose('log.txt', many(379).join('\n'));
  await listed(/^382 notes/);
  while (await visitor.page.isVisible('#more')) await press('Show more');
  expect(await titles('notes')).toEqual([...many(379), ...DIARY]);
  await press('Delete the notes of log.txt');
  await listed(/^3 notes/);
});

test('a file and a click from before the page has started are not lost', async () => {
  const release = visitor.delay(/main\.js/);
  await open('notes');
  await choose('diary.txt', DIARY.join('\n'));
  await type('Early');
  release();
  await listed(/^4 notes/);
});

test('a failed download can be retried, and notes are taken meanwhile', async () => {
  visitor.refuse(/model\.onnx/);
  await open('notes');
  await sees('404');
  await type(DIARY[1]);
  await listed(/^1 note/);
  await visitor.page.fill('#query', 'cat');
  await sees('404');
  visitor.intercept = undefined;
  await press('Retry');
  await listed('Searched 1 note');
});

test('notes from the first version of its database are kept', async () => {
  await visitor.page.goto(visitor.server.url);
  await visitor.page.evaluate(async () => {
    const request = indexedDB.open('notes');
    request.onupgradeneeded = () => {
      const store = request.result.createObjectStore('notes', { keyPath: 'text' });
      store.put({ text: 'Typed', source: '', added: 2, embedding: new Float32Array(384) });
      store.put({ text: 'Read', source: 'a, b.txt, line 7', added: 1, embedding: new Float32Array(384) });
    };
    await new Promise((resolve) => request.addEventListener('success', resolve));
    request.result.close();
  });
  await open('notes');
  await listed(/^2 notes/);
  expect([await titles('notes'), await titles('sources')]).toEqual([['Typed', 'Read'], ['a, b.txt']]);
});
