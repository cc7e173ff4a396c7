// The small parts that the page's sections are built from.

import { el } from "./dom.js";
import { count, duration, secondsBetween } from "./format.js";
import { fragmentOf } from "./view.js";

/** @import { Backend, Listing, Route, State } from "./api.js" */
/** @import { Child, Children } from "./dom.js" */
/** @import { View } from "./view.js" */

/**
 * A colour class of style.css.
 * @typedef {State | "plain"} Tone
 */

/** @type {(title: string, kind?: string) => HTMLElement} */
export const th = (title, kind) => el("th", { class: kind }, title);

/** @type {(content: Child, kind?: string) => HTMLElement} */
export const cell = (content, kind) => el("td", { class: kind }, content);

/** @type {(key: string | number, ...cells: Children) => HTMLElement} */
export const row = (key, ...cells) => el("tr", { "data-key": key }, cells);

/** @param {string} text */
export const code = (text) => el("code", {}, text);

/** @param {Child} content */
export const quiet = (content) => el("span", { class: "quiet" }, content);

/** @type {(tone: Tone, text: string) => HTMLElement} */
export const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);

/** @type {(key: string, tone: Tone, text: string) => HTMLElement} */
export const notice = (key, tone, text) => el("p", { "data-key": key, class: `notice ${tone}` }, text);

/** @type {(view: View, content: Child) => HTMLElement} */
export const link = (view, content) => el("a", { href: fragmentOf(view) }, content);

/**
 * How long ago `time` was by the proxy's clock, which shows `now`.
 * @param {string} time
 * @param {string} now
 */
export function ago(time, now) {
  return el("time", { datetime: time, title: time }, `${duration(secondsBetween(time, now))} ago`);
}

/**
 * A cell with a number, or with a dash if that is zero or unknown.
 * @param {number | undefined} value
 * @param {(value: number) => string} format
 */
export function numberCell(value, format) {
  return cell(value ? format(value) : quiet("–"), "number");
}

/**
 * A backend that has not failed itself is not known to work while its route is down.
 * @param {Backend} backend
 * @param {Route} route
 */
export function healthDot(backend, route) {
  let tone = route.state === "down" ? "plain" : "ok";
  if (backend.last_error) tone = backend.healthy ? "impaired" : "down";
  return el("i", { class: `dot ${tone}` });
}

/**
 * @param {Children | null} head The row of titles, if there is one.
 * @param {Children} rows
 */
export function table(head, rows) {
  const thead = head && el("thead", {}, el("tr", {}, head));
  const tbody = el("tbody", {}, rows);
  return el("div", { "data-key": "table", class: "scroll" }, el("table", {}, thead, tbody));
}

/**
 * The title of a list, with how much of it is shown.
 * @param {string} title
 * @param {Listing<unknown>} listing
 * @param {Children} controls
 */
export function heading(title, { total, matched, offset, items }, ...controls) {
  let extent = count(matched);
  if (items.length < matched) {
    extent = `${count(offset + 1)}–${count(offset + items.length)} of ${extent}`;
  }
  if (matched < total) extent += ` matching, ${count(total)} in all`;
  return el("div", { class: "heading" }, el("h2", {}, title), quiet(extent), controls);
}
