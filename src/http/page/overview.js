// The top of the page: the replica, its notices, its totals and its problems.

import { el } from "./dom.js";
import { count, duration, size, timeOfDay } from "./format.js";
import { DEFAULT_VIEW } from "./view.js";
import { badge, cell, code, heading, link, notice, quiet, row, table } from "./widgets.js";

/** @import { Failure, Listing, Problem, Status, Totals } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Rates } from "./rates.js" */

/** @param {Totals} proxy */
export function identity(proxy) {
  const facts = [proxy.host, proxy.version, `up ${duration(proxy.uptime_seconds)}`];
  return [
    proxy.unready ? badge("down", "not ready") : badge("ok", "ready"),
    proxy.leader && badge("plain", "leader"),
    el("div", { class: "quiet" }, facts.map((fact, index) => [index > 0 && " · ", fact])),
  ];
}

/** @param {Totals} proxy */
export function notices({ unready, stale, access_log_dropped: dropped }) {
  return [
    unready !== null && notice("unready", "down", `Not ready: ${unready}.`),
    stale && notice("stale", "impaired", `Routes have been stale for ${duration(stale.seconds)}: ${stale.reason}.`),
    dropped > 0 && notice("dropped", "impaired", `The access log has dropped ${count(dropped)} lines.`),
  ];
}

/**
 * @param {Failure} failure
 * @param {string | undefined} lastAnswer The time of the last answer, if there was one.
 */
export function failureNotice({ isAnswered, cause }, lastAnswer) {
  const age = lastAnswer ? ` This is how things stood at ${timeOfDay(lastAnswer)}.` : "";
  const text = isAnswered
    ? `The proxy refused the request (${cause}).${age}`
    : `No answer from the proxy (${cause}).${age} Is the port still forwarded?`;
  return notice("failure", "down", text);
}

/**
 * @param {Status} status
 * @param {Rates} rates
 */
export function tiles({ proxy, routes, refusals }, rates) {
  const { down, impaired, ok } = proxy.routes;
  const trouble = `${count(down)} down, ${count(impaired)} impaired`;
  const toRefusals = refusals.matched > 0 && [" · ", el("button", { id: "to-refusals", class: "link" }, "show")];
  return [
    tile("Routes", count(routes.total), `${count(ok)} without trouble`),
    tile("In trouble", count(down + impaired), trouble, worstState(proxy.routes)),
    tile("Connections", count(proxy.connections), `of at most ${count(proxy.max_connections)}`),
    tile("Traffic", perSecond(rates.bytes, size), `${size(proxy.bytes)} since the start`),
    tile("Refusals", perSecond(rates.refused, count), [`${count(proxy.refused)} since the start`, toRefusals]),
  ];
}

/** @param {Listing<Problem>} listing */
export function problems(listing) {
  if (listing.matched === 0) return [];
  return [heading("Problems", listing), table(null, listing.items.map(problemRow))];
}

/**
 * @param {string} title
 * @param {string} value
 * @param {Child} note
 * @param {string} [tone]
 */
function tile(title, value, note, tone) {
  const figure = el("strong", { class: tone }, value);
  return el("div", { class: "card tile" }, el("h2", {}, title), figure, quiet(note));
}

/** @param {Totals["routes"]} routes */
function worstState({ down, impaired }) {
  if (down > 0) return "down";
  if (impaired > 0) return "impaired";
  return "ok";
}

/**
 * @param {number | undefined} rate
 * @param {(value: number) => string} format
 */
function perSecond(rate, format) {
  return rate === undefined ? "–" : `${format(rate)}/s`;
}

/** @param {Problem} problem */
function problemRow({ subject, reason, message }) {
  return row(
    JSON.stringify([subject, reason, message]),
    cell(badge("impaired", reason)),
    cell(link({ ...DEFAULT_VIEW, q: subject }, code(subject))),
    cell(message, "wide"),
  );
}
