// Asks the proxy for its state every two seconds, and whenever the view changes.
// The proxy searches, sorts and pages, so the page's work does not grow with the table.

import { show } from "./dom.js";
import { secondsBetween } from "./format.js";
import { routeTable } from "./routes.js";
import * as views from "./views.js";

const REFRESH_INTERVAL_MS = 2000;
const REQUEST_TIMEOUT_MS = 10000;
const SEARCH_DEBOUNCE_MS = 150;
const PAGE_SIZE = 50;
const CONNECTIONS_SHOWN = 8;
const DEFAULT_VIEW = { q: "", state: "", sort: "state", offset: "0", open: "" };

const search = document.getElementById("search");

// The view is kept in the URL's fragment, so that it can be reloaded or passed on.
let view;
// The status that the next rates are measured from.
let baseline;
let rates;
let isPaused = false;
// Requests are numbered, so that a late answer to an earlier one can be ignored.
let latestRequest = 0;
let refreshTimer;
let searchTimer;

function loadView() {
  const given = new URLSearchParams(location.hash.slice(1));
  view = { ...DEFAULT_VIEW, ...Object.fromEntries(given) };
  search.value = view.q;
  refresh();
}

function changeView(changes) {
  Object.assign(view, changes);
  const changed = Object.entries(view).filter(([name, value]) => value !== DEFAULT_VIEW[name]);
  history.replaceState(null, "", `#${new URLSearchParams(changed)}`);
  refresh();
}

async function get(path, parameters) {
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
  const reply = await fetch(`${path}?${new URLSearchParams(parameters)}`, { signal });
  if (!reply.ok) {
    const reason = await reply.text();
    throw new Error(reason.trim());
  }
  return reply.json();
}

/** What the view needs from the proxy, or the error. */
async function fetchView({ q, state, sort, offset, open }) {
  try {
    const [status, connections] = await Promise.all([
      get("status", { q, state, sort, offset, limit: PAGE_SIZE }),
      open && get("connections", { route: open, sort: "bytes", limit: CONNECTIONS_SHOWN }),
    ]);
    return { status, connections };
  } catch (error) {
    return { error };
  }
}

async function refresh() {
  clearTimeout(refreshTimer);
  latestRequest += 1;
  const request = latestRequest;
  const { status, connections, error } = await fetchView(view);
  if (request !== latestRequest) return;

  if (!isPaused) refreshTimer = setTimeout(refreshIfWatched, REFRESH_INTERVAL_MS);
  document.body.classList.toggle("lost", error !== undefined);
  if (error) show("notices", views.unreachable(error, baseline?.proxy));
  else render(status, connections);
}

function refreshIfWatched() {
  if (!document.hidden && !isPaused) refresh();
}

function render(status, connections) {
  const { proxy, routes, problems, refusals } = status;
  const isPastTheEnd = routes.offset > 0 && routes.items.length === 0;
  if (isPastTheEnd) {
    changeView({ offset: "0" });
    return;
  }
  updateRates(status);
  document.title = `seedgate · ${proxy.host}`;
  show("identity", views.identity(proxy));
  show("notices", views.notices(proxy));
  show("tiles", views.tiles(status, rates));
  show("problems", views.problems(problems));
  show("routes", routeTable(routes, view, rates, connections));
  show("refusals", views.refusals(refusals, proxy));
}

/** Turns counters into rates, over at least a second and never across a restart. */
function updateRates(status) {
  if (!baseline || hasRestarted(baseline.proxy, status.proxy)) {
    rates = { routes: new Map() };
    baseline = status;
    return;
  }
  const seconds = secondsBetween(baseline.proxy.time, status.proxy.time);
  if (seconds < 1) return;
  rates = ratesBetween(baseline, status, seconds);
  baseline = status;
}

function hasRestarted(before, after) {
  return secondsBetween(before.time, after.time) < 0 || after.uptime_seconds < before.uptime_seconds;
}

function ratesBetween(before, after, seconds) {
  const rate = (from, to) => Math.max(0, to - from) / seconds;
  const earlierRoutes = new Map(before.routes.items.map((route) => [route.name, route]));
  const routes = new Map();
  for (const route of after.routes.items) {
    const earlier = earlierRoutes.get(route.name);
    if (!earlier) continue;
    const up = rate(earlier.bytes_up, route.bytes_up);
    const down = rate(earlier.bytes_down, route.bytes_down);
    routes.set(route.name, up + down);
  }
  return {
    bytes: rate(before.proxy.bytes, after.proxy.bytes),
    refused: rate(before.proxy.refused, after.proxy.refused),
    routes,
  };
}

function togglePause(button) {
  isPaused = !isPaused;
  button.setAttribute("aria-pressed", isPaused);
  button.textContent = isPaused ? "Resume" : "Pause";
  refresh();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  if ("pause" in button.dataset) togglePause(button);
  else changeView({ ...button.dataset });
});
search.addEventListener("input", () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => changeView({ q: search.value, offset: "0" }), SEARCH_DEBOUNCE_MS);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.select();
});
document.addEventListener("visibilitychange", refreshIfWatched);
window.addEventListener("hashchange", loadView);
loadView();
