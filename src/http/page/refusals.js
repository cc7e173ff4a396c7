// The recent refusals of all routes. One row stands for a refusal and its repeats.

import { el } from "./dom.js";
import { count, wayIn, withoutPort } from "./format.js";
import { ago, badge, cell, code, heading, link, row, table, th } from "./widgets.js";

/** @import { Refusal, Status } from "./api.js" */
/** @import { View } from "./view.js" */

/**
 * @param {Status} status
 * @param {View} view
 */
export function refusalTable({ refusals, proxy }, view) {
  if (refusals.matched === 0) return [];
  const head = [th("Last"), th("Times", "number"), th("Reason"), th("Client"), th("Asked for"), th("Route")];
  const rows = refusals.items.map((refusal) => refusalRow(refusal, proxy.time, view));
  return [heading("Recent refusals", refusals), table(head, rows)];
}

/**
 * The port is left out, because it changes with each repeat.
 * @param {Refusal} refusal
 */
export function client({ source }) {
  return code(withoutPort(source));
}

/** @param {Refusal} refusal */
export function times(refusal) {
  return el("td", { class: "number times", title: `The first was at ${refusal.first_time}` }, `${count(refusal.count)}×`);
}

/**
 * @param {Refusal} refusal
 * @param {string} now
 * @param {View} view
 */
function refusalRow(refusal, now, view) {
  const { route, reason, message } = refusal;
  return row(
    refusal.id,
    cell(ago(refusal.time, now)),
    times(refusal),
    cell([badge(route === null ? "plain" : "down", reason), el("small", {}, message)], "sentence"),
    cell([client(refusal), el("small", {}, `by ${wayIn(refusal.way)}`)], "client"),
    cell(code(refusal.name ?? "–"), "name"),
    cell(route === null ? "–" : link({ ...view, open: route }, code(route)), "name"),
  );
}
