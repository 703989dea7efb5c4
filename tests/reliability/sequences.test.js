// Seeded sequences of calls, none of which waits for the one before.
import { tensor, WeftError } from 'weftnn';
import { liveBytes, withModel } from '../api/support.js';
import { MODELS } from '../hosts/models.js';
import { rng } from '../support/random.js';
import { loadWeft } from '../support/weft.js';

const FOR_EVER = 2 ** 50;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Returns how each call ended. */
async function play(seed, worker) {
  const random = rng(seed);
  const [models, streams, controllers, calls] = [[], [], [], []];
  const signal = () => controllers[controllers.push(new AbortController()) - 1].signal;
  const maybeSignal = () => (random.bool() ? signal() : undefined);

  /** A call may fail with `expected`, for its signal, or because its target was disposed first. */
  function start(promise, { target, signal: given, expected }, check = () => {}) {
    const wasDisposed = Boolean(target?.disposed || target?.model?.disposed);
    const passed = (result) => {
      expect({ wasDisposed, expected }).toEqual({ wasDisposed: false, expected: undefined });
      check(result);
      return 'done';
    };
    const failed = (error) => {
      if (given?.aborted && error === given.reason) return 'aborted';
      expect(error).toBeInstanceOf(WeftError);
      expect(error.code).toBe(wasDisposed ? 'disposed' : expected);
      return error.code;
    };
    calls.push(promise.then(passed, failed).catch((error) => error));
  }

  function load(bytes, expected) {
    const options = { worker, threads: random.int(1, 2), optimize: random.bool(), signal: maybeSignal() };
    start(loadWeft(bytes, options), { signal: options.signal, expected }, (handle) => models.push({ handle }));
  }

  function run(target, steps, given) {
    const total = random.int(0, 9);
    const running = target.handle.run({ steps: tensor(BigInt(steps)), total: tensor(total) }, { signal: given });
    start(running, { target, signal: given }, ({ y }) => expect(y).toEqual(tensor(total + steps)));
  }

  function dispose(target) {
    target.disposed = true;
    start(target.handle.dispose(), {});
  }

  const anytime = [
    () => load(MODELS.count),
    () => load(MODELS.count.subarray(0, random.int(1, 200)), 'invalid-model'),
    () => controllers.splice(random.int(0, controllers.length), 1)[0]?.abort(),
    () => pause(random.int(0, 2)),
    () => Promise.resolve(),
  ];
  const withTarget = [
    (target) => run(target, random.int(0, 20), maybeSignal()),
    (target) => run(target, random.int(0, 3000), maybeSignal()),
    (target) => random.bool() && run(target, FOR_EVER, signal()),
    (target) => start(target.handle.run({ steps: tensor(1), total: tensor(1) }), { target, expected: 'invalid-input' }),
    (target) => start(target.model ? target.handle.reset() : target.handle.save(), { target }),
    (target) => random.bool() && dispose(target),
    (target) => {
      const model = target.model ?? target;
      const opening = model.handle.stream({ carry: { next: 'total' } });
      start(opening, { target: model }, (handle) => streams.push({ handle, model }));
    },
  ];

  for (let step = 0; step < 100; step++) {
    const targets = [...models.slice(-3), ...streams.slice(-2)];
    if (targets.length > 0 && random.bool()) random.pick(withTarget)(random.pick(targets));
    else await random.pick(anytime)();
  }
  for (const controller of controllers) controller.abort();
  await Promise.all(calls);
  models.forEach(dispose);
  return Promise.all(calls);
}

// The model that stays keeps the worker, and with it anything that leaked there.
test.each([false, true])('any overlap of load, run, abort and dispose leaves no live bytes (worker: %s)', (worker) =>
  withModel(MODELS.scale, { worker }, async () => {
    const before = await liveBytes();
    const endings = new Set();
    for (let seed = 1; seed <= 15; seed++) {
      for (const ending of await play(seed, worker)) endings.add(ending);
      // A load that heard its abort too late is disposed of when the worker answers.
      for (let i = 0; i < 500 && (await liveBytes()) !== before; i++) await pause(10);
      expect({ seed, live: await liveBytes() }).toEqual({ seed, live: before });
    }
    expect(endings).toEqual(new Set(['done', 'aborted', 'disposed', 'invalid-input', 'invalid-model']));
  }),
);
