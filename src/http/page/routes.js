// The table of routes. A button's data attributes are the changes that it makes to the view.

import { details } from "./details.js";
import { el } from "./dom.js";
import { count, size } from "./format.js";
import { badge, cell, heading, healthDot, numberCell, quiet, table, th } from "./widgets.js";

/** @import { Listing, Route, Status } from "./api.js" */
/** @import { Rates } from "./rates.js" */
/** @import { View } from "./view.js" */

const STATE_FILTERS = ["", "down", "impaired", "ok"];
const MAX_DOTS = 6;

/**
 * @param {Status} status
 * @param {View} view
 * @param {Rates} rates
 */
export function routeTable(status, view, rates) {
  const { routes: listing, detail, proxy } = status;
  const filters = el("nav", {}, STATE_FILTERS.map((state) => filterButton(state, view)));
  const titles = columnTitles(view);
  const unlisted = unlistedRoute(status);
  const rows = (unlisted ? [unlisted, ...listing.items] : listing.items).map((route) => {
    const isOpen = route.name === view.open;
    const content = isOpen && detail && details(route, detail, proxy.time);
    const expansion = content && el("td", { colspan: titles.length }, content);
    return [
      routeRow(route, isOpen, rates.routes.get(route.name)),
      expansion && el("tr", { "data-key": `details ${route.name}`, class: "details" }, expansion),
    ];
  });
  return [
    heading("Routes", listing, filters, pager(listing)),
    remarks(status, view).map((text) => el("p", { "data-key": text, class: "remark quiet" }, text)),
    rows.length > 0 && table(titles, rows),
  ];
}

/**
 * The open route, if the search, the filter or the order leaves it off this page.
 * @param {Status} status
 */
function unlistedRoute({ routes, detail }) {
  const open = detail?.route;
  return routes.items.some((route) => route.name === open?.name) ? undefined : open;
}

/**
 * @param {Status} status
 * @param {View} view
 */
function remarks(status, view) {
  const { routes: { total, items, lookup }, detail } = status;
  const texts = [];
  if (lookup) {
    const hasOthers = items.some((route) => !lookup.routes.includes(route.name));
    texts.push(lookup.message + (hasOthers ? " The list has the routes that mention it." : ""));
  }
  const isExplained = lookup?.routes.length === 0;
  if (items.length === 0 && !isExplained) texts.push(total === 0 ? "The table is empty." : "No route matches.");
  if (detail && !detail.route) texts.push(`This replica has no route ${view.open}.`);
  if (unlistedRoute(status)) texts.push("The open route is shown first. It is not on this page of the list.");
  return texts;
}

/**
 * @param {string} state
 * @param {View} view
 */
function filterButton(state, view) {
  const attributes = { "data-state": state, "data-offset": 0, "aria-pressed": `${view.state === state}` };
  return el("button", attributes, state || "all");
}

/** @param {Listing<Route>} listing */
function pager({ matched, offset, limit }) {
  if (matched <= limit && offset === 0) return null;
  const previous = pageButton("Previous", Math.max(0, offset - limit), offset > 0);
  const next = pageButton("Next", offset + limit, offset + limit < matched);
  return el("nav", {}, previous, next);
}

/**
 * @param {string} title
 * @param {number} offset
 * @param {boolean} isEnabled
 */
function pageButton(title, offset, isEnabled) {
  return el("button", { "data-offset": offset, disabled: isEnabled ? null : "" }, title);
}

/** @param {View} view */
function columnTitles(view) {
  /** @type {(title: string, sort: string, kind?: string) => HTMLElement} */
  const sortable = (title, sort, kind) => {
    const button = el("button", { "data-sort": sort, "data-offset": 0 }, title);
    return el("th", { class: kind, "aria-sort": view.sort === sort && "other" }, button);
  };
  return [
    sortable("State", "state"),
    sortable("Route", "name"),
    th("Reached by"),
    th("Backends"),
    sortable("Open", "open", "number"),
    th("Traffic", "number"),
    sortable("Moved", "bytes", "number"),
    sortable("Refused", "refused", "number"),
  ];
}

/**
 * @param {Route} route
 * @param {boolean} isOpen
 * @param {number | undefined} rate
 */
function routeRow(route, isOpen, rate) {
  const toggle = { class: "route", "data-open": isOpen ? "" : route.name, "aria-expanded": `${isOpen}` };
  return el(
    "tr",
    { "data-key": `route ${route.name}`, class: isOpen && "open" },
    el("td", { class: "state", title: route.message }, badge(route.state, route.state)),
    cell(el("button", toggle, route.name), "name"),
    cell(waysIn(route), "ways"),
    cell(backendHealth(route)),
    numberCell(route.open, count),
    numberCell(rate, (bytes) => `${size(bytes)}/s`),
    numberCell(route.bytes_up + route.bytes_down, size),
    numberCell(route.refused, count),
  );
}

/** @param {Route} route */
function waysIn({ sni, tunnel, port, is_default: isDefault }) {
  /** @type {(key: string, text: string, title?: string) => HTMLElement} */
  const tag = (key, text, title) => el("span", { "data-key": key, class: "way", title }, text);
  const otherNames = sni.length > 1 ? ` +${sni.length - 1}` : "";
  return [
    sni.length > 0 && tag("sni", sni[0] + otherNames),
    isDefault && tag("default", "default", "It gets the clients that ask for an unknown name or none"),
    tunnel.length > 0 && tag("connect", "CONNECT", tunnel.join(" ")),
    port !== null && tag("port", `:${port}`),
  ];
}

/** @param {Route} route */
function backendHealth(route) {
  const { backends, state } = route;
  if (backends.length === 0) return el("b", { class: "down" }, "none");
  const working = state === "down" ? 0 : backends.filter((backend) => backend.healthy).length;
  const dots = backends.slice(0, MAX_DOTS).map((backend) => healthDot(backend, route));
  return [dots, quiet(` ${working}/${backends.length}`)];
}
