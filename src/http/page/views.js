// Turns the proxy's answers into the page's sections, apart from the table of routes.

import { el } from "./dom.js";
import { count, duration, secondsBetween, size, timeOfDay, wayIn } from "./format.js";
import { badge, cell, code, heading, notice, quiet, row, table, th } from "./widgets.js";

export function identity(proxy) {
  const facts = [proxy.host, proxy.version, `up ${duration(proxy.uptime_seconds)}`];
  return [
    proxy.unready ? badge("down", "not ready") : badge("ok", "ready"),
    proxy.leader && badge("plain", "leader"),
    quiet(facts.join(" · ")),
  ];
}

export function notices({ unready, stale, access_log_dropped: dropped }) {
  return [
    unready && notice("down", `Not ready: ${unready}.`),
    stale && notice("impaired", `Routes have been stale for ${duration(stale.seconds)}: ${stale.reason}.`),
    dropped > 0 && notice("impaired", `The access log has dropped ${count(dropped)} lines.`),
  ];
}

/** The notice for a failed request. `proxy` is from the last answer, if there was one. */
export function unreachable(error, proxy) {
  const age = proxy ? ` This is how things stood at ${timeOfDay(proxy.time)}.` : "";
  return notice("down", `No answer from the proxy (${error.message}).${age} Is the port still forwarded?`);
}

export function tiles({ proxy, routes }, rates) {
  const { down, impaired, ok } = proxy.routes;
  const trouble = `${count(down)} down, ${count(impaired)} impaired`;
  return [
    tile("Routes", count(routes.total), `${count(ok)} without trouble`),
    tile("In trouble", count(down + impaired), trouble, worstState(proxy.routes)),
    tile("Connections", count(proxy.connections), `of at most ${count(proxy.max_connections)}`),
    tile("Traffic", perSecond(rates.bytes, size), `${size(proxy.bytes)} since the start`),
    tile("Refusals", perSecond(rates.refused, count), `${count(proxy.refused)} since the start`),
  ];
}

export function problems(listing) {
  if (listing.matched === 0) return [];
  return [heading("Problems", listing), table(null, listing.items.map(problemRow))];
}

export function refusals(listing, proxy) {
  if (listing.matched === 0) return [];
  const titles = ["When", "Reason", "Source", "Way in", "Asked for", "Route"];
  const head = titles.map((title) => th(title));
  const rows = listing.items.map((line) => refusalRow(line, proxy.time));
  return [heading("Recent refusals", listing), table(head, rows)];
}

function tile(title, value, note, tone = "") {
  const figure = el("strong", { class: tone }, value);
  return el("div", { class: "card tile" }, el("h2", {}, title), figure, quiet(note));
}

function worstState({ down, impaired }) {
  if (down > 0) return "down";
  if (impaired > 0) return "impaired";
  return "ok";
}

function perSecond(rate, format) {
  return rate === undefined ? "–" : `${format(rate)}/s`;
}

function problemRow({ subject, reason, message }) {
  return row(cell(badge("impaired", reason)), cell(code(subject)), cell(message, "wide"));
}

function refusalRow(line, now) {
  const age = duration(secondsBetween(line.time, now));
  const tone = line.route === null ? "plain" : "down";
  return row(
    cell(el("time", { title: line.time }, `${age} ago`)),
    cell(badge(tone, line.reason)),
    cell(code(line.source)),
    cell(wayIn(line.way)),
    cell(code(line.name ?? "–"), "name"),
    cell(code(line.route ?? "–"), "name"),
  );
}
