// Signs in, shows the view that the URL names, and refreshes it every two seconds.
//
// A view is a module with a `title`, `load(parameters)` and `draw(data, status)`. It may also have
// search `fields(status)`, the `tab` that it belongs to, and `arrive()` for after its first drawing.

import "./actions.js";
import { Failure, get, signIn, signOut, token } from "./api.js";
import { byId, el, fill, key } from "./dom.js";
import { showOutage, showStatus, showTabs } from "./header.js";
import { current, href, setWhy } from "./location.js";
import { showForm } from "./search-form.js";
import * as audit from "./views/audit.js";
import * as conversations from "./views/conversations.js";
import * as deliveries from "./views/deliveries.js";
import * as desk from "./views/desk.js";
import * as overview from "./views/overview.js";
import * as people from "./views/people.js";
import * as schedules from "./views/schedules.js";
import * as spending from "./views/spending.js";
import * as transcript from "./views/transcript.js";
import { showWhy } from "./why.js";

const VIEWS = { audit, conversations, deliveries, desk, people, schedules, spending, transcript };
const REFRESH_MS = 2000;
/** A tab in the background only has to keep its title up to date. */
const HIDDEN_REFRESH_MS = 20000;
const AIMING_MS = 15000;
const REASON_KEY = "lanegate-signed-out-because";

const main = document.querySelector("main");
const state = {
  status: null,
  /** The addresses for which the form and the view were last drawn. */
  formAt: null,
  viewAt: null,
  /** A view sets `isFinal` in its data if it is too costly to load again and again. */
  isFinal: false,
  isPaused: false,
  /** Until then the view stands still, because the pointer is on a row with a button. */
  aimingUntil: 0,
  /** Counts the refreshes, so that a late answer cannot replace a newer one. */
  round: 0,
  timer: null,
};

function route() {
  const { page, parameters } = current();
  const isKnown = Object.hasOwn(VIEWS, page);
  const view = isKnown ? VIEWS[page] : overview;
  const tab = view.tab?.(parameters) ?? (isKnown ? page : "");
  return { view, tab, parameters, address: href(page, parameters) };
}

/** `isAsked` is false if only time has passed. */
async function refresh(isAsked = true) {
  clearTimeout(state.timer);
  if (isAsked) state.aimingUntil = 0;
  const round = ++state.round;
  const here = route();
  const isResting = state.isPaused || state.isFinal || document.hidden;
  const isWanted = isAsked || here.address !== state.viewAt || !isResting;
  const loading = isWanted && load(here);
  const status = await get("status").catch((failure) => failure);
  if (round !== state.round) return;
  if (status.status === 401) return askForToken(whyRefused());

  main.classList.toggle("stale", status instanceof Failure);
  if (status instanceof Failure) {
    showOutage(status, state.status, here.view.title);
    if (here.address !== state.viewAt) draw(here, status);
  } else {
    state.status = status;
    showSignedIn(true);
    showStatus(status, here.view.title);
    showFrame(here);
    const data = await loading;
    if (round !== state.round) return;
    const isAiming = !isAsked && here.address === state.viewAt && Date.now() < state.aimingUntil;
    if (data && !isAiming) draw(here, data);
    showWhy(status.now);
  }
  state.timer = setTimeout(refresh, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS, false);
}

async function load({ view, parameters }) {
  try {
    return await view.load(parameters);
  } catch (failure) {
    if (failure instanceof Failure) return failure;
    throw failure;
  }
}

/** The form is drawn only for a new address, or it would lose what is being typed. */
function showFrame({ view, tab, parameters, address }) {
  if (!state.status) return;
  showTabs(state.status, tab);
  if (address === state.formAt) return;
  state.formAt = address;
  showForm((view.fields?.(state.status) ?? []).filter(Boolean), parameters);
}

function draw({ view, address }, data) {
  const isNew = address !== state.viewAt;
  const hasFailed = data instanceof Failure;
  state.isFinal = !hasFailed && data.isFinal === true;
  byId("view-error").hidden = !hasFailed;
  if (hasFailed) {
    byId("view-error").textContent = data.message;
    // After a failed refresh the view stays, because it may hold an answer that is being typed.
    if (isNew) {
      fill(byId("view"), []);
      state.viewAt = null;
    }
    return;
  }
  state.viewAt = address;
  fill(byId("view"), el("div.content", key(address), view.draw(data, state.status)));
  if (isNew) {
    scrollTo(0, 0);
    view.arrive?.();
  }
}

function showSignedIn(isSignedIn) {
  for (const element of [main, byId("controls"), byId("tabs")]) element.hidden = !isSignedIn;
  byId("sign-in").hidden = isSignedIn;
}

function whyRefused() {
  if (!token()) return "";
  return state.status
    ? "The gateway no longer accepts your token, so http.token has been changed. Enter the new one."
    : "That token is not the gateway's. If it has worked before, http.token has been changed.";
}

function askForToken(reason) {
  signOut();
  if (state.status) {
    // Reloading is the surest way to remove all of the gateway's data from the page.
    sessionStorage.setItem(REASON_KEY, reason);
    return location.reload();
  }
  showSignedIn(false);
  for (const id of ["status", "troubles"]) fill(byId(id), []);
  byId("refusal").textContent = reason || sessionStorage.getItem(REASON_KEY);
  sessionStorage.removeItem(REASON_KEY);
  byId("token").focus();
}

function openWhy(event) {
  const id = event.target.closest("a[data-why]")?.dataset.why;
  if (!id || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  setWhy(id);
  showWhy(state.status.now);
}

document.addEventListener("click", openWhy);
document.addEventListener("pointermove", ({ target }) => {
  const isOnRow = target.closest?.(".rows > li:has([data-action])");
  state.aimingUntil = isOnRow ? Date.now() + AIMING_MS : 0;
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("token").value.trim(), byId("remember").checked);
  byId("token").value = "";
  refresh();
});
byId("pause").addEventListener("click", ({ target }) => {
  state.isPaused = !state.isPaused;
  target.textContent = state.isPaused ? "Resume" : "Pause";
  target.classList.toggle("main", state.isPaused);
  refresh(false);
});
byId("sign-out").addEventListener("click", () => askForToken(""));
addEventListener("hashchange", () => {
  byId("confirm").close();
  showFrame(route());
  refresh();
});
addEventListener("changed", () => refresh());
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && token()) refresh(false);
});
refresh();
