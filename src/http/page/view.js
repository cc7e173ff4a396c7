// The view is what the page is asked to show. It is kept in the URL's fragment, so that it can be
// reloaded, passed on, and stepped through with Back and Forward.

/** @typedef {Record<"q" | "state" | "sort" | "offset" | "open", string>} View */

/** @type {View} */
export const DEFAULT_VIEW = { q: "", state: "", sort: "state", offset: "0", open: "" };

// These accept nothing that the admin API refuses.
/** @type {Record<keyof View, RegExp>} */
const VALID = {
  q: /^.{0,1000}$/su,
  state: /^(down|impaired|ok)$/u,
  sort: /^(name|state|open|bytes|refused)$/u,
  offset: /^(0|[1-9]\d{0,8})$/u,
  open: /^.{0,1000}$/su,
};

const NAMES = /** @type {(keyof View)[]} */ (Object.keys(DEFAULT_VIEW));

/**
 * The view of a fragment. What is missing, unknown or malformed gets its default.
 * @param {string} fragment
 */
export function viewOf(fragment) {
  const given = new URLSearchParams(fragment.slice(1));
  const view = { ...DEFAULT_VIEW };
  for (const name of NAMES) {
    const value = given.get(name);
    if (value !== null && VALID[name].test(value)) view[name] = value;
  }
  return view;
}

/** @param {View} view */
export function fragmentOf(view) {
  const changed = NAMES.filter((name) => view[name] !== DEFAULT_VIEW[name]);
  return `#${new URLSearchParams(changed.map((name) => [name, view[name]]))}`;
}
