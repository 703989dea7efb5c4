// The files that `npm run finetune` reads.
import { join } from 'node:path';
import { readSamples } from '../../examples/samples.mjs';
import { folders } from '../generate/tiny.js';

const folder = folders();
const read = (content, layout) => readSamples(join(folder({ data: content }), 'data'), layout);
const SAMPLES = [
  { label: 'Not urgent', text: 'Café, at "noon"' },
  { label: 'urgent', text: 'Down; help' },
  { label: 'Not urgent', text: 'Thanks' },
  { label: 'urgent', text: 'Fire' },
];
const TABS = 'Not urgent\tCafé, at "noon"\nurgent\tDown; help\n not  URGENT \tThanks\nUrgent\tFire\n';
const COMMAS = 'Not urgent,"Café, at ""noon"""\r\nurgent,Down; help\r\nnot urgent,Thanks\r\n,\r\nurgent,Fire\r\n';
const SEMICOLONS = 'Not urgent;"Café, at ""noon"""\nurgent;"Down; help"\nNot urgent;Thanks\nurgent;Fire';

test.each([
  ['tabs', TABS],
  ['tabs with a header', `Label\tText\n${TABS}`],
  ['UTF-16', Buffer.from(`\ufeff${TABS}`, 'utf16le')],
  ['commas, CRLF and a byte order mark', `\ufefflabel,text\r\n${COMMAS}`],
  ['semicolons in Windows-1252', Buffer.from(SEMICOLONS, 'latin1')],
  ['a named delimiter', `sep=;\n${SEMICOLONS}`],
  ['the text first', TABS.replace(/^(.*)\t(.*)$/gm, '$2\t$1')],
  ['more columns', `id\tcategory\tmessage\n${TABS.replace(/^(?=.)/gm, '7\t')}`],
  ['columns of other names', `id\thow\twhat\n${TABS.replace(/^(?=.)/gm, '7\t')}`, { label: 'how', text: '3' }],
  ['a header that is declared', `how\twhat\n${TABS}`, { header: true }],
])('%s', (_, content, ...[layout]) => expect(read(content, layout)).toEqual(SAMPLES));

test.each([
  ['a\t"Two\nlines"\na\tx\n', 'Two\nlines'],
  ['a\t"Now" he said\na\tx\n', '"Now" he said'],
  ['a\t"Never closed\na\tx\n', '"Never closed'],
  ['a\t"Say ""hi"""\na\tx\n', 'Say "hi"'],
])('quotation marks between tabs: %j', (content, text) =>
  expect(read(content).map((sample) => sample.text)).toEqual([text, 'x']),
);

test.each([
  [`how\twhat\n${TABS}`, /ambiguous: no other line has the label "how".*--header/],
  ['a,b;c\na,d;e\n', /ambiguous: commas and semicolons/],
  ['1,a,b\n2,a,c\n', /ambiguous: it has 3 columns/],
  ['a,one\na,two, three\n', /line 2 has 3 columns/],
  ['a,one\na,two\n,three\n', /line 3 .* no label/],
  ['just words\n', /no columns/],
  ['', /no columns/],
])('refusal %# says why', (content, message) => expect(() => read(content)).toThrow(message));
