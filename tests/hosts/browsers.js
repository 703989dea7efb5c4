// Opens a URL in each browser. Playwright cannot drive the system's Firefox and WebKit, so they are only started.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { which } from '../../scripts/process.mjs';
import { findChromium } from '../../scripts/setup/chromium.mjs';
import { launchChromium } from '../support/browser.js';

// Without names or a proxy, Firefox reaches the test's server and nothing else.
const FIREFOX_PREFERENCES = {
  'network.dns.disabled': true,
  'network.proxy.type': 0,
  'browser.aboutwelcome.enabled': false,
};

/**
 * `command(home)` gives the program and its arguments, and may write to that temporary folder. Returns `close`, and
 * `pid`, which also names the browser's process group.
 */
async function start(command) {
  const home = mkdtempSync(join(tmpdir(), 'weftnn-'));
  const [program, ...args] = command(home);
  // In a process group of its own, so that its helpers end with it.
  const child = spawn(program, args, {
    detached: true,
    stdio: 'ignore',
    env: { PATH: process.env.PATH, HOME: home, TMPDIR: home },
  });
  await once(child, 'spawn');
  const exited = once(child, 'exit');
  async function close() {
    if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid);
    await exited;
    rmSync(home, { recursive: true, force: true, maxRetries: 10 });
  }
  return { pid: child.pid, close };
}

const firefox = which('firefox-esr') ?? which('firefox');
const miniBrowser = (existsSync('/usr/lib') ? readdirSync('/usr/lib') : [])
  .flatMap((folder) => ['4.1', '4.0'].map((version) => `/usr/lib/${folder}/webkit2gtk-${version}/MiniBrowser`))
  .find(existsSync);
const hasWebKit = which('xvfb-run') && miniBrowser;

export function startFirefox(url) {
  if (!firefox) throw new Error('found no Firefox: on Debian, install firefox-esr');
  return start((home) => {
    const lines = Object.entries(FIREFOX_PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});\n`);
    writeFileSync(join(home, 'user.js'), lines.join(''));
    return [firefox, '--headless', '--no-remote', '--profile', home, url];
  });
}

export function startWebKit(url) {
  if (!hasWebKit) throw new Error('found no WebKit: on Debian, install webkit2gtk-driver, xvfb and xauth');
  return start(() => ['xvfb-run', '--auto-servernum', miniBrowser, url]);
}

/** `visit(url)` returns a function that closes the browser. */
export const BROWSERS = {
  Chromium: {
    found: findChromium(),
    async visit(url) {
      const browser = await launchChromium();
      await (await browser.newPage()).goto(url, { waitUntil: 'commit' });
      return () => browser.close();
    },
  },
  Firefox: { found: firefox, visit: async (url) => (await startFirefox(url)).close },
  WebKit: { found: hasWebKit, visit: async (url) => (await startWebKit(url)).close },
};
