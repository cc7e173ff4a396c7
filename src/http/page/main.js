// Asks the proxy for its state every two seconds, and whenever the view changes.
// The proxy searches, sorts and pages, so the page's work does not grow with the table.

import { show } from "./dom.js";
import * as views from "./views.js";

const EVERY_MS = 2000;
const PATIENCE_MS = 10000;
const PAGE = 50;
const CONNECTIONS_SHOWN = 8;

// The view is kept in the URL's fragment, so that it can be reloaded or passed on.
const DEFAULTS = { q: "", state: "", sort: "state", offset: "0", open: "" };
const search = document.getElementById("search");
let view, timer, last, rates;
let paused = false;
let turn = 0;

function load() {
  view = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  search.value = view.q;
  refresh();
}

function change(changes) {
  Object.assign(view, changes);
  const own = Object.entries(view).filter(([name, value]) => value !== DEFAULTS[name]);
  history.replaceState(null, "", `#${new URLSearchParams(own)}`);
  refresh();
}

async function get(path, parameters) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const reply = await fetch(`${path}?${new URLSearchParams(parameters)}`, { signal });
  if (!reply.ok) throw new Error((await reply.text()).trim());
  return reply.json();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const { q, state, sort, offset, open } = view;
  const answers = await Promise.all([
    get("status", { q, state, sort, offset, limit: PAGE }),
    open && get("connections", { route: open, sort: "bytes", limit: CONNECTIONS_SHOWN }),
  ]).catch((error) => error);
  if (mine !== turn) return;

  if (!paused) timer = setTimeout(() => document.hidden || refresh(), EVERY_MS);
  document.body.classList.toggle("lost", answers instanceof Error);
  if (answers instanceof Error) show("notices", views.lost(answers, last?.proxy));
  else render(...answers);
}

function render(status, connections) {
  const { proxy, routes, problems, refusals } = status;
  if (routes.offset > 0 && routes.items.length === 0) return change({ offset: "0" });
  measure(status);
  document.title = `seedgate · ${proxy.host}`;
  show("identity", views.identity(proxy));
  show("notices", views.notices(proxy));
  show("tiles", views.tiles(status, rates));
  show("problems", views.problems(problems));
  show("routes", views.routes(routes, view, rates, connections));
  show("refusals", views.refusals(refusals, proxy));
}

/** Turns counters into rates, over at least a second and never across a restart. */
function measure(status) {
  const seconds = last && (Date.parse(status.proxy.time) - Date.parse(last.proxy.time)) / 1000;
  if (!last || seconds < 0 || status.proxy.uptime_seconds < last.proxy.uptime_seconds) {
    rates = { routes: new Map() };
  } else if (seconds < 1) {
    return;
  } else {
    const rate = (now, before, field) => Math.max(0, now[field] - before[field]) / seconds;
    const known = new Map(last.routes.items.map((route) => [route.name, route]));
    const perRoute = status.routes.items.filter(({ name }) => known.has(name)).map((route) => {
      const before = known.get(route.name);
      return [route.name, rate(route, before, "bytes_up") + rate(route, before, "bytes_down")];
    });
    const [bytes, refused] = ["bytes", "refused"].map((it) => rate(status.proxy, last.proxy, it));
    rates = { bytes, refused, routes: new Map(perRoute) };
  }
  last = status;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  if ("pause" in button.dataset) {
    paused = !paused;
    button.setAttribute("aria-pressed", paused);
    button.textContent = paused ? "Resume" : "Pause";
    refresh();
  } else {
    change({ ...button.dataset });
  }
});

let typing;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => change({ q: search.value, offset: "0" }), 150);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.select();
});
document.addEventListener("visibilitychange", () => document.hidden || paused || refresh());
window.addEventListener("hashchange", load);
load();
