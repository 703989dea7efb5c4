// The one way in which set-up fetches a file.

/**
 * Fetches a URL and gives the response to `receive`. A long download is dropped often enough to deserve a second try.
 * @template T
 * @param {string} url
 * @param {(response: Response) => Promise<T>} receive
 * @returns {Promise<T>}
 */
export function download(url, receive) {
  const attempt = async () => {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return receive(response);
  };
  return attempt()
    .catch(attempt)
    .catch((cause) => {
      throw new Error(`cannot download ${url}: ${cause.cause?.message ?? cause.message}`, { cause });
    });
}
