// The packed tarball in a Next.js app, in Chromium. The client component is also rendered on the server.
import { ISOLATION } from '../support/browser.js';
import { START, useApp } from '../support/bundled-app.js';

const app = useApp();

beforeAll(() =>
  app.write({
    'app/layout.js': `export default function Layout({ children }) {
      return <html lang="en"><head><link rel="icon" href="data:," /></head><body>{children}</body></html>;
    }`,
    'app/page.js': `'use client';
      import { useEffect } from 'react';
      import { load, tensor } from 'weftnn';${START}
      export default function Page() {
        useEffect(start, []);
        return <p>weftnn</p>;
      }`,
  }),
);

test(
  'runs on the development server',
  async () => app.check(await app.server('next', ['dev', '--hostname', '127.0.0.1', '--port', '0']), false),
  400_000,
);

test.each([false, true])(
  'builds and runs, with isolation %s',
  async (isolated) => {
    const headers = Object.entries(ISOLATION).map(([key, value]) => ({ key, value }));
    const rules = JSON.stringify([{ source: '/:path*', headers }]);
    if (isolated) app.write({ 'next.config.js': `export default { headers: async () => ${rules} };` });
    expect(await app.tool('next', ['build'])).not.toMatch(/warning/i);
    await app.check(await app.server('next', ['start', '--hostname', '127.0.0.1', '--port', '0']), isolated);
  },
  400_000,
);
