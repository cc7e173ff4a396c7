// All that is known of the open route.

import { el } from "./dom.js";
import { count, duration, size, wayIn } from "./format.js";
import { client, times } from "./refusals.js";
import { ago, cell, code, healthDot, notice, numberCell, quiet, row, table } from "./widgets.js";

/** @import { Backend, Connection, Detail, Refusal, Route } from "./api.js" */

/**
 * @param {Route} route
 * @param {Detail} detail
 * @param {string} now
 */
export function details(route, { connections, refusals }, now) {
  const isPartial = connections.items.length < connections.matched;
  const extent = isPartial ? `: the busiest of ${count(connections.matched)}` : "";
  const parts = [
    part("backends", "Backends", route.backends.map((backend) => backendRow(backend, route, now))),
    part("settings", "Settings", settingRows(route)),
    part("ends", "How connections ended", Object.entries(route.ends).map(endRow)),
    part("refusals", "Recent refusals", refusals.items.map((refusal) => refusalRow(refusal, now))),
    part("connections", `Open connections${extent}`, connections.items.map(connectionRow)),
  ];
  return [notices(route), el("div", { class: "parts" }, parts)];
}

/** @param {Route} route */
function notices({ state, message, problems }) {
  const texts = problems.map((problem) => `${problem.reason}: ${problem.message}`);
  return [
    message !== null && notice("state", state, message),
    texts.map((text) => notice(text, "impaired", text)),
  ];
}

/**
 * @param {string} key
 * @param {string} title
 * @param {HTMLElement[]} rows
 */
function part(key, title, rows) {
  const content = rows.length > 0 ? table(null, rows) : quiet("None.");
  return el("div", { "data-key": key }, el("h3", {}, title), content);
}

/**
 * @param {Backend} backend
 * @param {Route} route
 * @param {string} now
 */
function backendRow(backend, route, now) {
  const zone = backend.preferred && quiet(" this zone");
  const address = cell([healthDot(backend, route), " ", code(backend.address), zone]);
  const { last_error: error, last_error_time: time, message, open } = backend;
  if (error !== null && time !== null) {
    return row(backend.address, address, cell(code(error)), cell(quiet(ago(time, now))), cell(message));
  }
  const isInDoubt = route.state === "down" && open === 0;
  return row(backend.address, address, cell(isInDoubt ? quiet("no failure seen") : `${count(open)} open`));
}

/** @param {[string, number]} end */
function endRow([reason, number]) {
  return row(reason, cell(code(reason)), cell(count(number), "number"));
}

/** @param {Route} route */
function settingRows(route) {
  /** @type {[string, string | null | undefined][]} */
  const settings = [
    ["Server names", route.sni.join(", ")],
    ["CONNECT targets", route.tunnel.join(", ")],
    ["Allowed sources", route.allow_from && (route.allow_from.join(", ") || "nobody")],
    ["Connection cap", route.max_connections?.toString()],
    ["PROXY header", route.send_proxy_protocol],
    ["Health check", route.health_check],
  ];
  return settings.flatMap(([name, value]) => (value ? row(name, cell(quiet(name)), cell(code(value), "name")) : []));
}

/**
 * @param {Refusal} refusal
 * @param {string} now
 */
function refusalRow(refusal, now) {
  return row(
    refusal.id,
    cell(ago(refusal.time, now)),
    times(refusal),
    cell(code(refusal.reason)),
    cell(client(refusal)),
    cell(refusal.message, "sentence"),
  );
}

/** @param {Connection} connection */
function connectionRow(connection) {
  return row(
    connection.source,
    cell(code(connection.source)),
    cell(wayIn(connection.way)),
    cell(code(connection.backend ?? "dialling")),
    numberCell(connection.bytes_up + connection.bytes_down, size),
    cell(duration(connection.duration_ms / 1000), "number"),
  );
}
