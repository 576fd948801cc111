// Signs in, fetches the gateway's state every two seconds, and handles the page's buttons.

import { Refusal, call, signIn, signOut, token } from "./api.js";
import { badge, byId, clock, duration, el, fill } from "./dom.js";
import * as panels from "./panels.js";
import { drawLatency, drawRate } from "./plot.js";
import { waterfall } from "./waterfall.js";

const REFRESH_MS = 2000;
/** A tab in the background only has to keep its title up to date. */
const HIDDEN_REFRESH_MS = 20000;
const STATUS = {
  ok: ["Healthy", "good"],
  platform_deaf: ["A platform is disconnected", "bad"],
  store_down: ["The store cannot write", "bad"],
  stopping: ["Stopping", "warn"],
};
const PANELS = ["platforms", "figures", "pairing", "stuck", "lanes", "hooks"];

const main = document.querySelector("main");
const view = {
  state: null,
  /** Counts the refreshes, so that a late answer cannot replace a newer one. */
  round: 0,
  timer: null,
  toastTimer: null,
  search: "",
  isPaused: false,
};

const openMessageId = () => /^#(\d+)$/.exec(location.hash)?.[1];

async function refresh() {
  clearTimeout(view.timer);
  const round = ++view.round;
  const state = await call(`dashboard/state${view.search}`).catch((error) => error);
  if (round !== view.round) return;
  if (state instanceof Refusal && state.status === 401) {
    askForToken(token() ? "That token is not the gateway's." : "");
    return;
  }
  view.timer = setTimeout(refresh, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  if (state instanceof Error) {
    showOutage(state);
  } else {
    show(state);
  }
}

function showSignedIn(isSignedIn) {
  main.hidden = !isSignedIn;
  byId("sign-out").hidden = !isSignedIn;
  byId("sign-in").hidden = isSignedIn;
}

function askForToken(reason) {
  const hadToken = view.state !== null;
  signOut();
  // Reloading is the surest way to remove all of the gateway's data from the page.
  if (hadToken) return location.reload();
  showSignedIn(false);
  byId("refusal").textContent = reason;
  byId("token").focus();
}

function showStatus(text, tone, attention = 0) {
  fill(byId("status"), [badge(text, tone)]);
  const waiting = attention ? `(${attention}) ` : "";
  const problem = tone === "good" ? "" : `${text} · `;
  document.title = `${waiting}${problem}Lanegate`;
}

function showOutage(error) {
  showStatus(error instanceof Refusal ? error.message : "No answer from the gateway", "bad");
  byId("about").textContent = view.state ? `as of ${clock(view.state.now)}` : "";
  main.classList.add("stale");
}

function show(state) {
  view.state = state;
  showSignedIn(true);
  main.classList.remove("stale");
  showStatus(...STATUS[state.health.status], state.pairing.length + state.stuck.length);
  const uptime = duration(Math.max(1000, state.now - state.started_at));
  byId("about").textContent = `${state.version}, up ${uptime}`;
  for (const name of PANELS) fill(byId(name), panels[name](state));
  if (!view.isPaused) fill(byId("messages"), panels.messages(state, view.search !== ""));
  drawPlots();
  showMessage();
}

function drawPlots() {
  if (!view.state) return;
  drawRate(byId("rate"), view.state);
  drawLatency(byId("latency"), view.state);
}

async function showMessage() {
  const id = openMessageId();
  if (!id || !view.state) return byId("why").close();
  const message = await call(`dashboard/messages/${id}`).catch((error) => error);
  if (id !== openMessageId()) return;
  const isKnown = !(message instanceof Error);
  byId("why-title").replaceChildren(`Message #${id} `, isKnown ? badge(message.outcome) : "");
  const body = isKnown ? waterfall(message, view.state.now) : [el("p", message.message)];
  fill(byId("why-body"), body);
  if (!byId("why").open) byId("why").showModal();
}

function toast(text) {
  clearTimeout(view.toastTimer);
  byId("toast").textContent = text;
  byId("toast").hidden = false;
  view.toastTimer = setTimeout(() => (byId("toast").hidden = true), 4000);
}

async function press({ post, done, confirm: question }) {
  if (question && !confirm(question)) return;
  try {
    await call(post, "POST");
    toast(done);
  } catch (error) {
    toast(error.message);
  }
  refresh();
}

function setPaused(isPaused) {
  view.isPaused = isPaused;
  byId("pause").ariaPressed = String(isPaused);
  byId("pause").textContent = isPaused ? "Resume" : "Pause";
  refresh();
}

function search() {
  const by = byId("search-by").value;
  const id = byId("search-for").value.trim();
  view.search = id && by !== "number" ? `?${new URLSearchParams({ [by]: id })}` : "";
  setPaused(false);
}

document.addEventListener("click", ({ target }) => {
  const data = target.closest("button")?.dataset ?? {};
  if (data.why) location.hash = data.why;
  if (data.post) press(data);
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("token").value.trim(), byId("remember").checked);
  byId("token").value = "";
  refresh();
});
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  if (byId("search-by").value === "number") location.hash = byId("search-for").value.trim();
});
byId("search").addEventListener("input", search);
byId("pause").addEventListener("click", () => setPaused(!view.isPaused));
byId("sign-out").addEventListener("click", () => askForToken(""));
byId("why").addEventListener("close", () => {
  if (openMessageId()) history.replaceState(null, "", location.pathname);
});
addEventListener("hashchange", showMessage);
addEventListener("resize", drawPlots);
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && token()) refresh();
});
refresh();
