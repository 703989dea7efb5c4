// An app that knows only transformers.js and vad-web. The same file runs in Node and, bundled, in a page.
import { env, pipeline } from '@huggingface/transformers';
import * as vad from '@ricky0123/vad-web';

const inPage = typeof document !== 'undefined';
Object.assign(env, {
  allowRemoteModels: false,
  allowLocalModels: true,
  useBrowserCache: false,
  localModelPath: inPage ? '/models/' : './public/models/',
});

async function read(name) {
  if (inPage) return (await fetch(`/${name}`)).arrayBuffer();
  return new Uint8Array(process.getBuiltinModule('node:fs').readFileSync(`public/${name}`)).buffer;
}

export async function embed(dtype, device) {
  const extractor = await pipeline('feature-extraction', 'minilm', { dtype, device });
  const sentences = ['A cat sleeps in the sun.', 'The committee postponed its vote until the spring session.'];
  const { dims, data } = await extractor(sentences, { pooling: 'mean', normalize: true });
  await extractor.dispose();
  return { dtype: 'float32', shape: dims, data: Array.from(data) };
}

/** A `top_k` of 1 is greedy too, but by way of a TopK model that is embedded in the library. */
export async function generate(device, tokens = 12) {
  const generator = await pipeline('text-generation', 'gpt2', { dtype: 'fp32', device });
  const texts = [];
  for (const options of [{ do_sample: false }, { do_sample: true, top_k: 1 }]) {
    const [result] = await generator('The old lighthouse keeper', { max_new_tokens: tokens, ...options });
    texts.push(result.generated_text);
  }
  await generator.dispose();
  return texts;
}

/** A software adapter would be passed over, so this insists on it. Chromium's takes long over each token. */
export async function onGpu(tokens) {
  env.backends.onnx.weftnn.device = 'webgpu';
  const results = { float: await embed('fp32', 'webgpu'), texts: await generate('webgpu', tokens) };
  return { ...results, usedGpu: env.backends.onnx.webgpu.device instanceof GPUDevice };
}

export async function findSpeech() {
  const detector = await vad.NonRealTimeVAD.new({
    modelURL: 'silero_vad_legacy.onnx',
    modelFetcher: read,
    redemptionMs: 200,
  });
  const segments = [];
  for await (const { start, end } of detector.run(new Float32Array(await read('speech.f32')), 16000)) {
    segments.push([start, end]);
  }
  return segments;
}

/** Plays the speech into MicVAD on a busy page. Where its frames start depends on timing, so they are returned with their scores. */
export async function listen(count) {
  const context = new AudioContext({ sampleRate: 16000 });
  const samples = new Float32Array(await read('speech.f32'));
  const buffer = context.createBuffer(1, samples.length, 16000);
  buffer.copyToChannel(samples, 0);
  const source = new AudioBufferSourceNode(context, { buffer, loop: true });
  const { stream } = source.connect(context.createMediaStreamDestination());
  const heard = [];
  const { promise, resolve, reject } = Promise.withResolvers();
  addEventListener('unhandledrejection', ({ reason }) => reject(reason));
  const microphone = await vad.MicVAD.new({
    model: 'v5',
    baseAssetPath: '/',
    getStream: async () => stream,
    onFrameProcessed({ isSpeech }, frame) {
      heard.push({ isSpeech, frame: Array.from(frame) });
      if (heard.length === count) resolve();
    },
  });
  // Frames pile up meanwhile, and MicVAD starts each without waiting for the state that the last one gives.
  const busy = setInterval(() => {
    const end = performance.now() + 60;
    while (performance.now() < end);
  }, 260);
  source.start();
  await promise;
  clearInterval(busy);
  await microphone.destroy();
  return heard.slice(0, count);
}

/** In Node: scores the frames of `listen` with the model class that MicVAD uses. */
export async function score(frames) {
  const require = process.getBuiltinModule('node:module').createRequire(`${process.cwd()}/`);
  const { Silero } = require('@ricky0123/vad-web/dist/models/silero.js');
  const model = await Silero.new(require('onnxruntime-node'), () => read('silero_vad_v5.onnx'));
  const scores = [];
  for (const { frame } of frames) scores.push((await model.process(Float32Array.from(frame))).isSpeech);
  return scores;
}
