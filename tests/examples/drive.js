// Runs in a browser that tests can only start. It uses each page in a frame, twice: the second time the server is off.
// biome-ignore-all lint/performance/useDomNodeTextContent: only what shows counts.
const frame = document.body.appendChild(Object.assign(document.createElement('iframe'), { width: 800, height: 800 }));
const tell = (path, body) => fetch(`/drive/${path}`, { method: 'POST', body });
const byId = (id) => frame.contentDocument.getElementById(id);

async function sees(id, pattern) {
  for (
    const start = Date.now();
    !pattern.test(byId(id)?.innerText ?? '');
    await new Promise((resolve) => setTimeout(resolve, 100))
  ) {
    const failure = frame.contentDocument.querySelector('[role=status].failed')?.innerText;
    if (failure || Date.now() - start > 120_000)
      throw new Error(failure ?? `#${id} shows "${byId(id)?.innerText}", not ${pattern}`);
  }
}

function choose(file) {
  const transfer = new DataTransfer();
  transfer.items.add(file);
  byId('files').files = transfer.files;
  byId('files').dispatchEvent(new Event('change', { bubbles: true }));
}

function type(id, value) {
  Object.assign(byId(id), { value }).dispatchEvent(new Event('input'));
}

const tiny = new File([await (await tell('tiny.gguf')).arrayBuffer()], 'tiny.gguf');
const canvas = Object.assign(document.createElement('canvas'), { width: 64, height: 64 });
canvas.getContext('2d').fillRect(8, 8, 30, 40);
const photo = new File([await new Promise((resolve) => canvas.toBlob(resolve))], 'photo.png');

const PAGES = {
  async notes(isOnline) {
    if (isOnline) byId('samples').click();
    await sees('list-status', /^16 notes/);
    type('query', 'a sleepy kitten');
    await sees('notes', /^\s*The cat slept/);
  },
  async classify() {
    choose(photo);
    await sees('guesses', /%/);
  },
  digits: () => sees('status', /Training|Trained/),
  async playground() {
    choose(tiny);
    await sees('status', /tiny.gguf: .* parameters/);
    byId('form').querySelector('button').click();
    await sees('summary', /ms a run/);
    type('find', 'attn_q');
    await sees('layout', /1 of 2/);
  },
  async chat(isOnline) {
    if (isOnline) choose(tiny);
    await sees('status', /^tiny.gguf, on the CPU\s*$/);
    type('draft', 'Hello');
    byId('restart').click();
    byId('send').click();
    await sees('answer-status', /token|context is full/);
    await sees('send', /Send/);
  },
};

const results = {};
for (const isOnline of [true, false]) {
  if (!isOnline) await tell('offline');
  for (const [name, use] of Object.entries(PAGES)) {
    await new Promise((onload) => Object.assign(frame, { onload, src: `/${name}/` }));
    results[`${name} ${isOnline ? 'online' : 'offline'}`] = await use(isOnline).then(() => 'works', String);
  }
}
await tell('results', JSON.stringify(results));
