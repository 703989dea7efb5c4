// A person at the pages of `npm run examples`, in Chromium at a phone's width.
import { jest } from '@jest/globals';
import { serveExamples } from '../../scripts/examples/serve-examples.mjs';
import { launchChromium } from '../support/browser.js';

const WIDTH = 360;
const LEAST_TARGET = 44;

/** Runs in the page. Links within a sentence and hidden inputs are exempt, and a checkbox has its label. */
function smallTargets(least) {
  const targets = document.querySelectorAll(
    'button, select, textarea, label, h1 a, .target, input:not([type=file], [type=checkbox])',
  );
  const isSmall = ({ width, height }) => width > 0 && Math.min(width, height) < least;
  return [...targets].filter((target) => isSmall(target.getBoundingClientRect())).map(({ outerHTML }) => outerHTML);
}

export const fileOf = (name, content) => ({ name, mimeType: 'application/octet-stream', buffer: Buffer.from(content) });

/** Each test gets a new `page` and `server`. It may set `intercept` to take requests over. */
export function useVisitor() {
  jest.setTimeout(600_000);
  let browser;
  let errors;
  const visitor = {
    open: (name, options) => visitor.page.goto(`${visitor.server.url}${name}/`, options),
    choose: (name, content) => visitor.page.setInputFiles('#files', fileOf(name, content)),
    titles: (list, page = visitor.page) => page.locator(`#${list} li:not(.deleted) .title`).allInnerTexts(),
    sees: (text, id = 'status', page = visitor.page) => page.locator(`#${id}`, { hasText: text }).waitFor(),
    press: (name, within = 'body') =>
      visitor.page.locator(within).getByRole('button', { name, exact: true }).first().click(),
    focused: () => visitor.page.evaluate('document.activeElement.innerText'),
    /** Holds back requests for such a path, until the function that it returns is called. */
    delay(pattern) {
      const held = [];
      visitor.intercept = (request, response) => pattern.test(request.url) && held.push([request, response]);
      return () => {
        visitor.intercept = undefined;
        for (const [request, response] of held) visitor.server.answer(request, response);
      };
    },
    refuse(pattern) {
      visitor.intercept = (request, response) => pattern.test(request.url) && response.writeHead(404).end();
    },
  };

  beforeAll(async () => {
    browser = await launchChromium(undefined, ['--enable-unsafe-webgpu']);
  });
  afterAll(() => browser?.close());

  beforeEach(async () => {
    visitor.intercept = undefined;
    visitor.server = await serveExamples(0, (request, response) => visitor.intercept?.(request, response));
    const context = await browser.newContext({ viewport: { width: WIDTH, height: 740 } });
    context.setDefaultTimeout(60_000);
    errors = [];
    context.on('weberror', (event) => errors.push(event.error().message));
    visitor.page = await context.newPage();
  });

  afterEach(async () => {
    const { page, server } = visitor;
    const [width, small] = [
      await page.evaluate('document.documentElement.scrollWidth'),
      await page.evaluate(smallTargets, LEAST_TARGET),
    ];
    await page.context().close();
    await server.close();
    expect({ errors, width, small }).toEqual({ errors: [], width: WIDTH, small: [] });
  });
  return visitor;
}

export async function installabilityErrors(page) {
  const devtools = await page.context().newCDPSession(page);
  const { installabilityErrors: all } = await devtools.send('Page.getInstallabilityErrors');
  return all.filter(({ errorId }) => errorId !== 'in-incognito');
}
