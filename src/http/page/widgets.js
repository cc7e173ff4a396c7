// The small parts that the page's sections are built from. A tone is a colour class of style.css:
// ok, impaired, down or plain.

import { el } from "./dom.js";
import { count } from "./format.js";

export const th = (title, kind) => el("th", { class: kind }, title);
export const cell = (content, kind) => el("td", { class: kind }, content);
export const row = (...cells) => el("tr", {}, cells);
export const code = (text) => el("code", {}, text);
export const quiet = (text) => el("span", { class: "quiet" }, text);
export const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);
export const notice = (tone, text) => el("p", { class: `notice ${tone}` }, text);

/** A cell with a number, or with a dash if that is zero or unknown. */
export function numberCell(value, format) {
  return cell(value ? format(value) : quiet("–"), "number");
}

/** A table. `head` is null if it has no row of titles. */
export function table(head, rows) {
  const thead = head && el("thead", {}, row(head));
  const tbody = el("tbody", {}, rows);
  return el("div", { class: "scroll" }, el("table", {}, thead, tbody));
}

/** The title of a list, with how much of it is shown. */
export function heading(title, { total, matched, offset, items }, ...controls) {
  let extent = count(matched);
  if (items.length < matched) {
    extent = `${count(offset + 1)}–${count(offset + items.length)} of ${extent}`;
  }
  if (matched < total) extent += ` matching, ${count(total)} in all`;
  return el("div", { class: "heading" }, el("h2", {}, title), quiet(extent), controls);
}
