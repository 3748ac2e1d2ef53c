// All that a view shows follows from the URL's fragment, so any of them can be sent as a link.

/** @typedef {Record<string, string | number | null | undefined>} Query */
/** @typedef {{ path: string[], query: Record<string, string> }} Route */

/**
 * `a/b?c=d`, with every piece escaped, and without the empty values.
 * @param {(string | number)[]} path
 * @param {Query} query
 */
export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return path.map(encodeURIComponent).join("/") + (given.length ? `?${search}` : "");
}

/**
 * @param {(string | number)[]} path
 * @param {Query} [query]
 */
export function href(path, query) {
  return `#/${address(path, query)}`;
}

/** @returns {Route} */
export function currentRoute() {
  const [path = "", search] = location.hash.replace(/^#\/?/, "").split("?");
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    return { path: path.split("/").filter(Boolean).map(decodeURIComponent), query };
  } catch {
    return { path: [path], query };
  }
}

/**
 * This view from its first page, with some of its query changed.
 * @param {Query} changes
 */
export function hrefWith(changes) {
  const { path, query } = currentRoute();
  return href(path, { ...query, after: null, ...changes });
}

/**
 * Goes there without adding to the history, as for each letter of a search.
 * @param {Query} changes
 */
export function refine(changes) {
  location.replace(hrefWith(changes));
}
