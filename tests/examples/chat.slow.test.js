import { loadGenerator } from 'weftnn/generate';
import { ensureSmolLmGguf } from '../generate/llama-cpp.js';
import { gguf } from '../generate/tiny.js';
import { installabilityErrors, useVisitor } from './visitor.js';

const visitor = useVisitor();
const { open, choose, sees, press } = visitor;
const said = () => visitor.page.locator('#messages li').allTextContents();
const idle = () => sees(/^Send$/, 'send');

async function say(text) {
  await visitor.page.fill('#draft', text);
  await visitor.page.keyboard.press('Enter');
}

test('it answers from a dropped file, and keeps both for a visit without the server', async () => {
  const { page } = visitor;
  await open('chat');
  await sees('Load a model');
  expect(await installabilityErrors(page)).toEqual([]);
  await say('<b>Hello</b>');
  await sees('Waiting for a model', 'answer-status');
  await choose('tiny.gguf', gguf());
  await sees('tiny.gguf, on the CPU');
  await idle();
  const llm = await loadGenerator(gguf(), { weights: 'int8' });
  const conversation = ['<b>Hello</b>', (await llm.complete([{ role: 'user', content: '<b>Hello</b>' }])).text];
  await llm.dispose();
  expect(await said()).toEqual(conversation);

  await visitor.server.close();
  await page.reload();
  await sees('tiny.gguf, on the CPU');
  expect(await said()).toEqual(conversation);
  await press('Regenerate');
  await sees('token', 'answer-status');
  await idle();
  expect(await said()).toEqual([conversation[0], expect.not.stringContaining(conversation[1])]);
  await press('New chat');
  expect([await said(), await visitor.focused()]).toEqual([[], 'New chat']);
  await press('Undo');
  expect(await said()).toHaveLength(2);
});

test('a message that is too long returns to the box, and stays there over a reload', async () => {
  await open('chat');
  await choose('tiny.gguf', gguf());
  await say('x'.repeat(600));
  await sees('Shorten your message', 'answer-status');
  expect(await said()).toEqual([]);
  await visitor.page.reload();
  expect(await visitor.page.inputValue('#draft')).toBe('x'.repeat(600));
});

test('a real model streams text that stays text, shows its speed, and stops', async () => {
  await open('chat');
  await visitor.page.setInputFiles('#files', await ensureSmolLmGguf('135M', 'Q4_0'));
  await say('Write a long HTML page about cats.');
  await sees('<', 'messages');
  await sees(/[\d.]+ tokens a second/, 'answer-status');
  await press('Stop');
  await idle();
  const stopped = await said();
  await visitor.page.waitForTimeout(500);
  expect([await said(), await visitor.focused()]).toEqual([stopped, 'Send']);
  expect(await visitor.page.locator('#messages li *').count()).toBe(0);
});

test.each([
  ['Some/Model', 'Some/Model/resolve/main/'],
  ['https://huggingface.co/Some/Model-GGUF/blob/main/q4.gguf', 'Some/Model-GGUF/resolve/main/q4.gguf'],
])('%s is asked of the hub, with a retry if it fails', async (name, path) => {
  const asked = [];
  await visitor.page.context().route('https://huggingface.co/**', (route) => {
    asked.push(route.request().url());
    const isThere =
      asked.isUp &&
      route
        .request()
        .url()
        .match(/(model\.onnx|\.gguf)$/);
    return route.fulfill({
      status: isThere ? 200 : 404,
      body: isThere ? gguf() : '',
      headers: { 'Access-Control-Allow-Origin': '*' },
    });
  });
  await open('chat');
  await visitor.page.fill('#name', name);
  await press('Load');
  await sees('404');
  expect(asked[0]).toMatch(`https://huggingface.co/${path}`);
  asked.isUp = true;
  await press('Retry');
  await sees(`${name}, on the CPU`);
});
