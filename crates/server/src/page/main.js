// Signing in, asking for the state every two seconds, and the page's buttons.

import { Refusal, call, signIn, signOut, token } from "./api.js";
import { badge, byId, clock, el, fill, span } from "./dom.js";
import * as panels from "./panels.js";
import { drawLatency, drawRate } from "./plot.js";
import { waterfall } from "./waterfall.js";

const GAP_MS = 2000;
/** A tab in the background only has to keep its title true. */
const HIDDEN_GAP_MS = 20000;
const STATUS = {
  ok: ["Healthy", "good"],
  platform_deaf: ["A platform is deaf", "bad"],
  store_down: ["The store cannot write", "bad"],
  stopping: ["Stopping", "warn"],
};

const main = document.querySelector("main");
const view = { state: null, round: 0, timer: null, toastTimer: null, search: "", isPaused: false };

const openMessage = () => /^#(\d+)$/.exec(location.hash)?.[1];

async function refresh() {
  clearTimeout(view.timer);
  const round = ++view.round;
  const state = await call(`dashboard/state${view.search}`).catch((error) => error);
  if (round !== view.round) return;
  if (state instanceof Refusal && state.status === 401) return askForToken(token() ? "That token is not the gateway's." : "");
  view.timer = setTimeout(refresh, document.hidden ? HIDDEN_GAP_MS : GAP_MS);
  state instanceof Error ? showOutage(state) : show(state);
}

function showSignedIn(isSignedIn) {
  main.hidden = byId("sign-out").hidden = !isSignedIn;
  byId("sign-in").hidden = isSignedIn;
}

function askForToken(why) {
  const hadToken = view.state !== null;
  signOut();
  // Loading the page again is the sure way to leave nothing of the gateway in it.
  if (hadToken) return location.reload();
  showSignedIn(false);
  byId("refusal").textContent = why;
  byId("token").focus();
}

function showStatus(words, toneName, attention = 0) {
  fill(byId("status"), [badge(words, toneName)]);
  document.title = `${attention ? `(${attention}) ` : ""}${toneName === "good" ? "" : `${words} · `}Lanegate`;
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
  byId("about").textContent = `${state.version}, up ${span(Math.max(1000, state.now - state.started_at))}`;
  for (const name of ["platforms", "figures", "pairing", "stuck", "lanes", "hooks"]) fill(byId(name), panels[name](state));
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
  const id = openMessage();
  if (!id || !view.state) return byId("why").close();
  const message = await call(`dashboard/messages/${id}`).catch((error) => error);
  if (id !== openMessage()) return;
  const isKnown = !(message instanceof Error);
  byId("why-title").replaceChildren(`Message #${id} `, isKnown ? badge(message.outcome) : "");
  fill(byId("why-body"), isKnown ? waterfall(message, view.state.now) : [el("p", message.message)]);
  if (!byId("why").open) byId("why").showModal();
}

function toast(words) {
  clearTimeout(view.toastTimer);
  Object.assign(byId("toast"), { textContent: words, hidden: false });
  view.toastTimer = setTimeout(() => (byId("toast").hidden = true), 4000);
}

async function press({ post, done, confirm: question }) {
  if (question && !confirm(question)) return;
  toast(await call(post, "POST").then(() => done, (error) => error.message));
  refresh();
}

function setPaused(isPaused) {
  view.isPaused = isPaused;
  byId("pause").ariaPressed = String(isPaused);
  byId("pause").textContent = isPaused ? "Resume" : "Pause";
  refresh();
}

function search() {
  const [by, id] = [byId("search-by").value, byId("search-for").value.trim()];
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
byId("why").addEventListener("close", () => openMessage() && history.replaceState(null, "", location.pathname));
addEventListener("hashchange", showMessage);
addEventListener("resize", drawPlots);
document.addEventListener("visibilitychange", () => document.hidden || !token() || refresh());
refresh();
