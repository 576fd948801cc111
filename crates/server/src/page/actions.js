// Buttons that change something. Each one carries all that it will do, and asks by name before it
// does anything that cannot be undone. So it cannot hit a row that has moved under the pointer.

import { post } from "./api.js";
import { byId, el, fill, key } from "./dom.js";

const TOAST_MS = 6000;

let asked = null;
let toastTimer = null;

/**
 * `path` and `body` are the request, and `done` is what to say afterwards. If there is a
 * `question`, it is asked first, with its `consequence` and a `quote`. `isBan` asks for the terms.
 */
export function actionButton(name, label, action) {
  const data = { type: "button", "data-action": JSON.stringify({ label, ...action }) };
  return el(name, data, key(label, action.path), label);
}

export function toast(text, isFailure = false) {
  clearTimeout(toastTimer);
  const element = byId("toast");
  element.textContent = text;
  element.classList.toggle("failure", isFailure);
  element.hidden = false;
  toastTimer = setTimeout(() => (element.hidden = true), isFailure ? 2 * TOAST_MS : TOAST_MS);
}

/** Makes a request, says how it went, and has the page refreshed. Resolves to whether it worked. */
export async function perform({ path, body, done }) {
  try {
    await post(path, body);
    toast(done);
    return true;
  } catch (failure) {
    toast(failure.message, true);
    return false;
  } finally {
    dispatchEvent(new Event("changed"));
  }
}

function ask(action) {
  asked = action;
  byId("confirm-form").reset();
  byId("question").textContent = action.question;
  byId("go-ahead").textContent = action.label;
  byId("ban-terms").hidden = !action.isBan;
  fill(byId("consequence"), [
    action.quote && el("pre", { dir: action.isCode ? "ltr" : "auto" }, action.quote),
    action.consequence && el("p", action.consequence),
  ]);
  byId("confirm").showModal();
}

function goAhead(event) {
  event.preventDefault();
  const action = asked;
  asked = null;
  byId("confirm").close();
  if (action?.isBan) {
    const { seconds, reason } = Object.fromEntries(new FormData(event.target));
    action.body = { ...action.body, seconds: Number(seconds) || null, reason };
  }
  if (action) perform(action);
}

function press(event) {
  const button = event.target.closest("button");
  // The second click of a double click lands on whatever the first has put there.
  if (event.detail > 1 && event.target.closest("button, a")) {
    event.preventDefault();
    event.stopPropagation();
    return;
  }
  if (!button?.dataset.action) return;
  const action = JSON.parse(button.dataset.action);
  if (action.question) {
    ask(action);
  } else {
    perform(action);
  }
}

document.addEventListener("click", press, { capture: true });
byId("confirm-form").addEventListener("submit", goAhead);
byId("cancel").addEventListener("click", () => byId("confirm").close());
