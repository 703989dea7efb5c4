// Gives each contestant a Node process of its own: onnxruntime-web fixes its thread count per process, and peak
// memory is a process's too.
import { fork } from 'node:child_process';

export const nodeHost = {
  title: `Node ${process.versions.node}`,
  runtimes: ['weftnn', 'web', 'native'],
  locate: (path) => path,
  close: async () => {},

  async start() {
    const child = fork(new URL('./child.js', import.meta.url), { serialization: 'advanced' });
    const exited = new Promise((resolve) =>
      child.once('exit', (status, signal) => resolve({ error: `exited (${signal ?? status})` })),
    );
    return {
      async call(name, argument) {
        const answered = new Promise((resolve) => child.once('message', resolve));
        child.send({ name, argument }, () => {});
        const { value, error } = await Promise.race([answered, exited]);
        if (error !== undefined) throw new Error(error);
        return value;
      },
      async close() {
        child.kill('SIGKILL');
        await exited;
      },
    };
  },
};
