// One conversation, with both sides and the tool calls. A hand-off's can be answered here.

import { actionButton, perform } from "../actions.js";
import { get } from "../api.js";
import { el, key } from "../dom.js";
import { chatName, personName, spaced } from "../format.js";
import { href } from "../location.js";
import {
  badge,
  card,
  details,
  isolated,
  link,
  outcomeBadges,
  time,
  whyLink,
  words,
} from "../parts.js";
import { handBack, undeliveredBadge } from "./desk.js";

/** How the transcript marks an answer that a person gave in the bot's place. */
const STAFF_MARK = "[A member of staff wrote:] ";

/** The answer that was last tried. Sending it again has the same key, so it cannot arrive twice. */
let attempt = null;

export const title = "Conversation";
export const tab = ({ handoff }) => (handoff ? "desk" : "conversations");

export async function load(parameters) {
  return { ...(await get("transcript", parameters)), parameters };
}

/** What has been typed outlasts a look at another page, and a reload. */
const draftKey = (form) => `lanegate-draft-${form.dataset.handoff}`;

export function arrive() {
  const form = document.querySelector("form.reply");
  if (form) {
    form.elements.text.value = sessionStorage.getItem(draftKey(form)) ?? "";
    // On a phone, the keyboard would cover the conversation.
    if (matchMedia("(hover: hover)").matches) form.elements.text.focus();
  }
  const target =
    document.querySelector(".line.found") ?? document.querySelector("#transcript .end");
  target?.scrollIntoView({ block: "center" });
}

export function draw({ source, end_reason, handoff, lines, has_older, has_newer, parameters }) {
  const { session, around } = parameters;
  const pageLink = (label, position) => {
    const address = href("transcript", { session, handoff: handoff?.id, ...position });
    return el("div.pager", key(label), el("a.button", { href: address }, label));
  };
  const name = source.chat_type === "dm" ? source.user_name : source.chat_name;
  const rows = lines.map((line, index) =>
    lineRow(line, lines[index + 1], source, String(line.id) === around),
  );
  return card(
    "transcript",
    isolated(name ?? chatName(source)),
    details(
      isolated(chatName(source)),
      source.profile && `profile ${source.profile}`,
      end_reason && `ended by ${spaced(end_reason)}`,
      handoff && `hand-off #${handoff.id}`,
      handoff && link(href("transcript", { session: handoff.session_key }), "with the agent"),
      source.user_id && link(href("people", { who: source.user_id }), "person"),
      link(href("conversations", { chat: source.chat_id }), "all of this chat"),
    ),
    has_older && pageLink("Earlier", { before: lines[0].id }),
    el("ol.lines", rows.length ? rows : el("li.empty", "Nothing is stored of this conversation.")),
    has_newer && pageLink("Later", { from: lines.at(-1).id + 1 }),
    el("div.end", handoff && answerForm(handoff)),
  );
}

function speaker({ role, is_note, user_id, sender, text }, source) {
  if (role === "assistant") return text.startsWith(STAFF_MARK) ? ["bot", "Staff"] : ["bot", "Bot"];
  if (is_note) return ["gateway", "Note to the agent"];
  const known = sender ?? (user_id === source.user_id ? source.user_name : null);
  return ["person", known ?? (user_id ? `user ${user_id}` : "No sender")];
}

function lineRow(line, next, source, isFound) {
  const [side, name] = speaker(line, source);
  const { message } = line;
  // A message's fate stands once, under the last entry of its turn.
  const endsTurn = message && next?.message?.inbox_id !== message.inbox_id;
  return [
    el(
      `li.line.${side}${isFound ? ".found" : ""}`,
      key(line.id),
      words("p", side === "bot" ? line.text.replace(STAFF_MARK, "") : line.text),
      details(
        el("b", isolated(name)),
        // An entry is stored when its turn ends, which may be long after its message came.
        time(line.sender && message ? message.accepted_at : line.at),
        endsTurn && outcomeBadges(message),
        message && whyLink(message.inbox_id),
      ),
    ),
    line.calls.map((call, index) => el("li.call", key(line.id, index), toolCall(call))),
  ];
}

function toolCall(call) {
  return el(
    "details",
    el("summary", el("b", isolated(call.name)), " ", el("code", isolated(call.arguments))),
    el("h3", "Arguments"),
    words("pre", call.arguments),
    el("h3", "Result"),
    words("pre", call.result),
  );
}

/** The form stays when the hand-off ends, so that what has been typed is not lost. */
function answerForm(handoff) {
  const isClosed = handoff.closed_at !== null;
  const name = personName(handoff.source);
  const data = { "data-handoff": handoff.id, "data-person": name };
  return el(
    "form.reply",
    data,
    key(handoff.id),
    el(
      "label",
      `Answer ${name}`,
      el("textarea", { name: "text", rows: 3, dir: "auto", required: "" }),
    ),
    el(
      "div.buttons",
      isClosed && badge("back with the agent", "plain"),
      undeliveredBadge(handoff),
      !isClosed && actionButton("button", "Hand back", handBack(handoff)),
      el("button.main", { disabled: isClosed && "" }, "Send"),
    ),
  );
}

async function send(form) {
  const box = form.elements.text;
  const path = `handoffs/${encodeURIComponent(form.dataset.handoff)}/answer`;
  const text = box.value;
  if (attempt?.path !== path || attempt.text !== text) {
    attempt = { path, text, id: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  const body = { text, idempotency_key: attempt.id };
  if (await perform({ path, body, done: `Your answer to ${form.dataset.person} is on its way.` })) {
    attempt = null;
    if (box.value !== text) return;
    box.value = "";
    sessionStorage.removeItem(draftKey(form));
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches("form.reply")) return;
  event.preventDefault();
  send(event.target);
});
document.addEventListener("input", ({ target }) => {
  if (target.form?.matches(".reply")) sessionStorage.setItem(draftKey(target.form), target.value);
});
