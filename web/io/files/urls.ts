import { invalid } from '../../base/error.js';

// The parameters with which object stores and CDNs sign a URL. They change from one request to the next, and are secret.
const SIGNING_PARAMETERS = [
  /^x-(amz|goog|oss|xet)-/i,
  /(^|[-_])(sig|signature|token|expires)($|[-_])/i,
  /^(policy|key-pair-id|awsaccesskeyid|googleaccessid|jwt|hmac|exp|verify)$/i,
  // The start and the end of an Azure signature, and of its key.
  /^sk?[te]$/,
];

export const isHttp = (url: string): boolean => /^https?:/i.test(url);

/** The URL without its user, password, signature and fragment. Throws if it is none. */
export function withoutSecrets(text: string): string {
  const url = new URL(text);
  const signs = (parameter: string): boolean => SIGNING_PARAMETERS.some((name) => name.test(parameter.split('=')[0]));
  const parameters = url.search.slice(1).split('&');
  const search = parameters.filter((parameter) => !signs(parameter)).join('&');
  return Object.assign(url, { username: '', password: '', search, hash: '' }).href;
}

/** How a message names a URL, even a malformed one. */
export function shownUrl(url: string): string {
  if (url.startsWith('data:')) return 'a data URL';
  try {
    return withoutSecrets(url);
  } catch {
    return url.replace(/\/\/.*@/s, '//');
  }
}

export function parseUrl(url: string, base?: string): URL {
  try {
    return new URL(url, base);
  } catch {
    // The host's own error is left out, as it repeats the URL with its password.
    throw invalid(`"${shownUrl(url)}" is not a URL`);
  }
}

/** The URLs that the files beside `url` may have, the likeliest first. `target` is where `url` redirects to. */
export function siblingsOf(url: string, target?: string): ((location: string) => string[]) | undefined {
  if (!/^(?!data:|blob:)./.test(url)) return undefined;
  return (location) => {
    // Escaping each part keeps "%2e%2e", "?" and "#" in a location from meaning anything to the URL parser.
    const path = location.split('/').map(encodeURIComponent).join('/');
    const beside = new URL(path, url).href;
    // A signature may hold for the whole folder.
    return [...new Set([beside, beside + new URL(url).search, new URL(path, target ?? url).href])];
  };
}
