// Asks the proxy for its state every two seconds, and whenever the view changes.
// The proxy searches, sorts and pages, so the page's work does not grow with the table.

import { fetchStatus } from "./api.js";
import { byId, show } from "./dom.js";
import * as overview from "./overview.js";
import { measureRates } from "./rates.js";
import { refusalTable } from "./refusals.js";
import { routeTable } from "./routes.js";
import { DEFAULT_VIEW, fragmentOf, viewOf } from "./view.js";

/** @import { Status } from "./api.js" */
/** @import { View } from "./view.js" */

const REFRESH_INTERVAL_MS = 2000;
const SEARCH_DEBOUNCE_MS = 150;

const search = /** @type {HTMLInputElement} */ (byId("search"));
const pause = byId("pause");

let view = DEFAULT_VIEW;
let isPaused = false;
// Whether the history's current entry is a search that is still being typed.
let isTyping = false;
// Whether the open route is to be scrolled to when it is next shown.
let isRevealDue = false;
/** @type {string | undefined} */
let lastAnswer;
// Requests are numbered, so that a late answer to an earlier one can be ignored.
let latestRequest = 0;
let refreshTimer = 0;
let searchTimer = 0;

function loadView() {
  clearTimeout(searchTimer);
  view = viewOf(location.hash);
  isTyping = false;
  isRevealDue = true;
  search.value = view.q;
  if (location.hash) history.replaceState(null, "", fragmentOf(view));
  refresh();
}

/**
 * @param {Partial<View>} changes
 * @param {"pushState" | "replaceState"} step Whether Back is to return to the present view.
 */
function changeView(changes, step) {
  const before = fragmentOf(view);
  view = { ...view, ...changes };
  if (fragmentOf(view) !== before) history[step](null, "", fragmentOf(view));
  refresh();
}

/** All keystrokes of one search make one step in the history. */
function applySearch() {
  clearTimeout(searchTimer);
  if (search.value === view.q) return;
  changeView({ q: search.value, offset: "0", open: "" }, isTyping ? "replaceState" : "pushState");
  isTyping = true;
}

function finishSearch() {
  applySearch();
  isTyping = false;
}

async function refresh() {
  clearTimeout(refreshTimer);
  latestRequest += 1;
  const request = latestRequest;
  const answer = await fetchStatus(view);
  if (request !== latestRequest) return;

  if (!isPaused) refreshTimer = setTimeout(refreshIfWatched, REFRESH_INTERVAL_MS);
  document.body.classList.toggle("lost", "cause" in answer);
  if ("cause" in answer) show("notices", overview.failureNotice(answer, lastAnswer));
  else render(answer);
}

function refreshIfWatched() {
  if (!document.hidden && !isPaused) refresh();
}

/** @param {Status} status */
function render(status) {
  const { proxy, routes, problems } = status;
  const isPastTheEnd = routes.offset > 0 && routes.items.length === 0;
  if (isPastTheEnd) {
    changeView({ offset: "0" }, "replaceState");
    return;
  }
  const rates = measureRates(status);
  lastAnswer = proxy.time;
  document.title = `seedgate · ${proxy.host}`;
  show("identity", overview.identity(proxy));
  show("notices", overview.notices(proxy));
  show("tiles", overview.tiles(status, rates));
  show("problems", overview.problems(problems));
  show("routes", routeTable(status, view, rates));
  show("refusals", refusalTable(status, view));
  if (isRevealDue) revealOpenRoute();
}

function revealOpenRoute() {
  isRevealDue = false;
  // The route's own row comes last, because its details may be taller than the window.
  for (const selector of ["#routes .details", "#routes .open"]) {
    document.querySelector(selector)?.scrollIntoView({ block: "nearest" });
  }
}

function togglePause() {
  isPaused = !isPaused;
  pause.setAttribute("aria-pressed", String(isPaused));
  pause.textContent = isPaused ? "Resume" : "Pause";
  refresh();
}

/** @param {MouseEvent} event */
function click({ target }) {
  const control = target instanceof Element ? target.closest("a, button") : null;
  if (!(control instanceof HTMLElement)) return;
  finishSearch();
  if (control instanceof HTMLAnchorElement) {
    // The browser follows a link, but does nothing for one to the present view.
    if (control.hash === location.hash) revealOpenRoute();
  } else if (control === pause) {
    togglePause();
  } else if (control.id === "to-refusals") {
    byId("refusals").scrollIntoView();
    byId("refusals").focus();
  } else {
    changeView({ ...control.dataset }, "pushState");
  }
}

document.addEventListener("click", click);
search.addEventListener("input", () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(applySearch, SEARCH_DEBOUNCE_MS);
});
search.addEventListener("change", finishSearch);
search.addEventListener("paste", finishSearch);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.select();
});
document.addEventListener("visibilitychange", refreshIfWatched);
window.addEventListener("hashchange", loadView);
// The attribute autofocus may act after the first answer, and would then scroll away from the open route.
search.focus({ preventScroll: true });
loadView();
