// Where in the user's code each traced node came from. A node's name ends with "#" and the index of its site, and an
// inlined node has the names of its calls before its own.
import { WeftError } from '../base/error.js';

/** @internal A public function of this package, whose caller is the user's code. */
export type Entry = (...args: never[]) => unknown;

/** @internal */
export interface Origin {
  name: string;
  /** Stacks are costly to print, so they stay as they were captured until one is needed. */
  sites: { at: { stack?: string }; callee?: Origin }[];
}

// In Node this module is part of a chunk; see scripts/generate/node-entries.mjs.
const PACKAGE = import.meta.url?.replace(/^file:\/\/|(ops\/sites|engine\/shared-\w+)\.js$/g, '');

/** @internal Records the caller of `entry`, and returns the name of its node. */
export function addSite(origin: Origin, label: string, entry: Entry, callee?: Origin): string {
  const at = typeof Error.captureStackTrace === 'function' ? {} : new Error();
  Error.captureStackTrace?.(at, entry);
  return `${label.replaceAll('#', '')}#${origin.sites.push({ at, callee }) - 1}`;
}

/** In a bundle all code seems to be this package's, and then the first frame is the best guess. */
function userPlace(stack = ''): string {
  const places = [...stack.matchAll(/(?:\(|@|at )([^()@\n]*(?:@[^()\n]*)?:\d+:\d+)\)?$/gm)].map((match) => match[1]);
  const isOwn = (place: string): boolean => place.includes(PACKAGE) || place.includes(decodeURI(PACKAGE));
  return places.find((place) => !isOwn(place)) ?? places[0] ?? 'unknown place';
}

/** @internal Adds the chain of functions to an error from the node of this name, the innermost first. */
export function locate(error: unknown, origin: Origin, node = (error as WeftError).node): unknown {
  if (!(error instanceof WeftError)) return error;
  const lines: string[] = [];
  let current: Origin | undefined = origin;
  for (const [, index] of node?.matchAll(/#(\d+)/g) ?? []) {
    const site: Origin['sites'][number] | undefined = current?.sites[Number(index)];
    if (!current || !site) break;
    lines.unshift(`\n  in ${current.name} (${userPlace(site.at.stack)})`);
    current = site.callee;
  }
  if (current) lines.unshift(`\n  in ${current.name}`);
  return new WeftError(error.code, error.message + lines.join(''), { node: error.node });
}
