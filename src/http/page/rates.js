// Turns the counters of successive answers into rates, over at least a second and never across a
// restart.

import { secondsBetween } from "./format.js";

/** @import { Route, Status } from "./api.js" */

/**
 * Each is per second. `routes` has the bytes of the routes that were in both answers.
 * @typedef {{ bytes?: number, refused?: number, routes: Map<string, number> }} Rates
 */

/** @type {Status | undefined} */
let baseline;
/** @type {Rates} */
let rates = { routes: new Map() };

/** @param {Status} status */
export function measureRates(status) {
  if (!baseline || hasRestarted(baseline, status)) {
    rates = { routes: new Map() };
    baseline = status;
  }
  const seconds = secondsBetween(baseline.proxy.time, status.proxy.time);
  if (seconds >= 1) {
    rates = ratesBetween(baseline, status, seconds);
    baseline = status;
  }
  return rates;
}

/**
 * @param {Status} before
 * @param {Status} after
 */
function hasRestarted({ proxy: before }, { proxy: after }) {
  return secondsBetween(before.time, after.time) < 0 || after.uptime_seconds < before.uptime_seconds;
}

/**
 * @param {Status} before
 * @param {Status} after
 * @param {number} seconds
 * @returns {Rates}
 */
function ratesBetween(before, after, seconds) {
  /** @type {(from: number, to: number) => number} */
  const rate = (from, to) => Math.max(0, to - from) / seconds;
  const earlier = bytesByRoute(before);
  const routes = new Map();
  for (const [name, bytes] of bytesByRoute(after)) {
    const from = earlier.get(name);
    if (from !== undefined) routes.set(name, rate(from, bytes));
  }
  return {
    bytes: rate(before.proxy.bytes, after.proxy.bytes),
    refused: rate(before.proxy.refused, after.proxy.refused),
    routes,
  };
}

/** @param {Status} status */
function bytesByRoute({ routes, detail }) {
  /** @type {Route[]} */
  const shown = detail?.route ? [...routes.items, detail.route] : routes.items;
  return new Map(shown.map((route) => [route.name, route.bytes_up + route.bytes_down]));
}
