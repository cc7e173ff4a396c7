// Turns the proxy's answers into elements. A button's data attributes are the changes that it makes
// to the view.

import { el } from "./dom.js";

const WAYS = { sni: "SNI", port: "port", connect: "CONNECT", connect_h2: "CONNECT h2" };

export function identity(proxy) {
  const facts = [proxy.host, proxy.version, `up ${span(proxy.uptime_seconds)}`];
  return [
    proxy.unready ? badge("down", "not ready") : badge("ok", "ready"),
    proxy.leader && badge("plain", "leader"),
    quiet(facts.join(" · ")),
  ];
}

export function notices({ unready, stale, access_log_dropped: dropped }) {
  return [
    unready && notice("down", `Not ready: ${unready}.`),
    stale && notice("impaired", `Routes have been stale for ${span(stale.seconds)}: ${stale.reason}.`),
    dropped > 0 && notice("impaired", `The access log has dropped ${count(dropped)} lines.`),
  ];
}

export function lost(error, proxy) {
  const age = proxy ? ` This is how things stood at ${clock(proxy.time)}.` : "";
  return notice("down", `No answer from the proxy (${error.message}).${age} Is the port still forwarded?`);
}

export function tiles({ proxy, routes }, rates) {
  const { down, impaired } = proxy.routes;
  const tile = (title, value, note, tone = "") =>
    el("div", { class: "card tile" }, el("h2", {}, title), el("strong", { class: tone }, value), quiet(note));
  const perSecond = (rate, format) => (rate === undefined ? "–" : `${format(rate)}/s`);
  const tone = down > 0 ? "down" : impaired > 0 ? "impaired" : "ok";
  return [
    tile("Routes", count(routes.total), `${count(proxy.routes.ok)} without trouble`),
    tile("In trouble", count(down + impaired), `${count(down)} down, ${count(impaired)} impaired`, tone),
    tile("Connections", count(proxy.connections), `of at most ${count(proxy.max_connections)}`),
    tile("Traffic", perSecond(rates.bytes, size), `${size(proxy.bytes)} since the start`),
    tile("Refusals", perSecond(rates.refused, count), `${count(proxy.refused)} since the start`),
  ];
}

export function problems(listing) {
  if (listing.matched === 0) return [];
  const row = ({ subject, reason, message }) =>
    el("tr", {}, cell(badge("impaired", reason)), cell(code(subject)), cell(message, "wide"));
  return [heading("Problems", listing), table(null, listing.items.map(row))];
}

export function routes(listing, view, rates, connections) {
  const filter = (state) =>
    el("button", { "data-state": state, "data-offset": 0, "aria-pressed": `${view.state === state}` }, state || "all");
  const column = (title, sort, kind) => {
    const button = el("button", { "data-sort": sort, "data-offset": 0 }, title);
    return el("th", { class: kind, "aria-sort": view.sort === sort && "other" }, button);
  };
  const head = [
    column("State", "state"), column("Route", "name"), th("Reached by"), th("Backends"),
    column("Open", "open", "number"), th("Traffic", "number"),
    column("Moved", "bytes", "number"), column("Refused", "refused", "number"),
  ];
  const rows = listing.items.map((route) => {
    const open = route.name === view.open;
    return [routeRow(route, open, rates.routes.get(route.name)), open && details(route, connections)];
  });
  const none = listing.total === 0 ? "The table is empty." : "No route matches.";
  return [
    heading("Routes", listing, el("nav", {}, ["", "down", "impaired", "ok"].map(filter)), pager(listing)),
    rows.length > 0 ? table(head, rows) : empty(none),
  ];
}

export function refusals(listing, proxy) {
  if (listing.matched === 0) return [];
  const row = (line) =>
    el("tr", {},
      cell(el("time", { title: line.time }, `${span((Date.parse(proxy.time) - Date.parse(line.time)) / 1000)} ago`)),
      cell(badge(line.route === null ? "plain" : "down", line.reason)),
      cell(code(line.source)), cell(WAYS[line.way]),
      cell(code(line.name ?? "–"), "name"), cell(code(line.route ?? "–"), "name"));
  const head = ["When", "Reason", "Source", "Way in", "Asked for", "Route"].map((title) => th(title));
  return [heading("Recent refusals", listing), table(head, listing.items.map(row))];
}

function routeRow(route, open, rate) {
  const healthy = route.backends.filter((backend) => backend.healthy).length;
  const dots = route.backends.slice(0, 6).map((backend) => dot(backend.healthy));
  const ways = [
    route.sni.length > 0 && way(route.sni[0] + (route.sni.length > 1 ? ` +${route.sni.length - 1}` : "")),
    route.tunnel.length > 0 && way("CONNECT", route.tunnel.join(" ")),
    route.port !== null && way(`:${route.port}`),
  ];
  const name = { class: "route", "data-open": open ? "" : route.name, "aria-expanded": `${open}` };
  return el("tr", { class: open && "open" },
    cell(badge(route.state, route.state)),
    cell(el("button", name, route.name), "name"),
    cell(ways),
    cell(dots.length > 0 ? [dots, quiet(` ${healthy}/${route.backends.length}`)] : el("b", { class: "down" }, "none")),
    figure(route.open, count), figure(rate, (bytes) => `${size(bytes)}/s`),
    figure(route.bytes_up + route.bytes_down, size), figure(route.refused, count));
}

function details(route, connections) {
  const part = (title, rows) =>
    el("div", {}, el("h3", {}, title), rows.length > 0 ? table(null, rows) : quiet("None."));
  const pair = (left, right, kind = "name") => el("tr", {}, cell(left), cell(right, kind));
  const backends = route.backends.map(({ address, healthy, open }) =>
    pair([dot(healthy), " ", code(address)], healthy ? `${count(open)} open` : "last dial failed", "number"));
  const ends = Object.entries(route.ends).map(([reason, times]) => pair(code(reason), count(times), "number"));
  const settings = [
    ["Server names", route.sni.join(", ")],
    ["CONNECT targets", route.tunnel.join(", ")],
    ["Allowed sources", route.allow_from && (route.allow_from.join(", ") || "nobody")],
    ["Connection cap", route.max_connections?.toString()],
    ["PROXY header", route.send_proxy_protocol],
  ].filter(([, value]) => value).map(([name, value]) => pair(quiet(name), code(value)));
  const busiest = connections.items.map((line) =>
    el("tr", {}, cell(code(line.source)), cell(WAYS[line.way]), cell(code(line.backend ?? "dialling")),
      figure(line.bytes_up + line.bytes_down, size), cell(span(line.duration_ms / 1000), "number")));
  const cut = busiest.length < connections.matched ? `: the busiest of ${count(connections.matched)}` : "";
  return el("tr", { class: "details" }, el("td", { colspan: 8 },
    route.problems.map(({ reason, message }) => notice("impaired", `${reason}: ${message}`)),
    el("div", { class: "parts" },
      part("Backends", backends), part("How connections ended", ends), part("Settings", settings),
      part(`Open connections${cut}`, busiest))));
}

function heading(title, { total, matched, offset, items }, ...controls) {
  const part = items.length < matched ? `${count(offset + 1)}–${count(offset + items.length)} of ` : "";
  const rest = matched < total ? ` matching, ${count(total)} in all` : "";
  return el("div", { class: "heading" }, el("h2", {}, title), quiet(part + count(matched) + rest), controls);
}

function pager({ matched, offset, limit }) {
  const step = (title, to, possible) => el("button", { "data-offset": to, disabled: !possible && "" }, title);
  return matched > limit && el("nav", {},
    step("Previous", Math.max(0, offset - limit), offset > 0),
    step("Next", offset + limit, offset + limit < matched));
}

function table(head, rows) {
  const parts = [head && el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows)];
  return el("div", { class: "scroll" }, el("table", {}, parts));
}

const th = (title, kind) => el("th", { class: kind }, title);
const cell = (content, kind) => el("td", { class: kind }, content);
const figure = (value, format) => cell(value ? format(value) : quiet("–"), "number");
const code = (text) => el("code", {}, text);
const quiet = (text) => el("span", { class: "quiet" }, text);
const empty = (text) => el("p", { class: "empty quiet" }, text);
const way = (text, title) => el("span", { class: "way", title }, text);
const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);
const notice = (tone, text) => el("p", { class: `notice ${tone}` }, text);
const dot = (healthy) => el("i", { class: `dot ${healthy ? "ok" : "down"}` });

const count = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });
const clock = (time) => new Date(time).toLocaleTimeString();

function size(bytes) {
  const power = Math.max(0, Math.min(5, Math.floor(Math.log2(bytes) / 10)));
  const number = bytes / 1024 ** power;
  return `${number.toFixed(power > 0 && number < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

function span(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [length, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / length))} ${unit}`;
}
