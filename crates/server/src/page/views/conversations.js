// Finds messages, and lists each with what the bot answered.

import { get } from "../api.js";
import { el, key } from "../dom.js";
import { chatName, duration, spaced } from "../format.js";
import { href } from "../location.js";
import {
  card,
  details,
  isolated,
  link,
  list,
  note,
  outcomeBadges,
  pager,
  time,
  whyLink,
  words,
} from "../parts.js";
import { choiceField, dayField, span, textField } from "../search-form.js";

const OUTCOMES = [
  "replied",
  "failed",
  "pending",
  "answered",
  "cancelled",
  "command",
  "handled",
  "ignored",
  "interrupted",
  "merged",
  "not_mentioned",
  "observed",
  "pairing_offered",
  "paused",
  "refused",
  "skipped",
  "unauthorized",
  "withheld",
];
/** Each request looks for a short time only. This many are made before the reader is asked. */
const MAX_REQUESTS = 20;
/** A long text is shown from this many characters before the word that was searched for. */
const LEAD_IN = 60;

export const title = "Conversations";

export function fields() {
  const outcomes = OUTCOMES.map((outcome) => [outcome, spaced(outcome)]);
  return [
    textField("words", "Words"),
    textField("who", "Name, @handle or id"),
    textField("chat", "Chat id"),
    choiceField("outcome", "Outcome", [["", "any"], ...outcomes]),
    dayField("since", "From"),
    dayField("until", "To"),
  ];
}

export async function load(parameters) {
  const search = { ...parameters, ...span(parameters) };
  let page = await get("messages", search);
  let requests = 1;
  while (!page.hits.length && page.next && requests++ < MAX_REQUESTS) {
    page = await get("messages", { ...search, from: page.next });
  }
  const isSearch = Object.keys(parameters).length > 0;
  return {
    ...page,
    searched: parameters.words,
    isSearch,
    isFinal: requests > 1 && !page.is_index_behind,
  };
}

export function draw({ hits, next, searched, isSearch, is_index_behind }, { now }) {
  let ifEmpty = isSearch ? "No message matches." : "No message yet.";
  if (next) ifEmpty = "None of the newer messages matches. There are older ones to look at.";
  return card(
    "messages",
    null,
    isSearch &&
      is_index_behind &&
      note("The newest messages are still being indexed, and may be missing."),
    list(
      hits.map((hit) => hitRow(hit, now, searched)),
      ifEmpty,
    ),
    pager("from", next),
  );
}

export function hitRow(hit, now, searched) {
  const { message, route, session_id } = hit;
  const who = hit.user_id && [
    isolated(hit.user_name ?? `user ${hit.user_id}`),
    hit.handle && el("span.quiet", " ", isolated(`@${hit.handle}`)),
  ];
  const conversation = href("transcript", { session: session_id, around: hit.entry_id });
  const isAnswer = hit.role === "assistant";
  return el(
    "li.hit",
    key(message?.inbox_id, hit.entry_id),
    el("div.top", el("b.grow", who || "No sender"), message && outcomeBadges(message)),
    isAnswer ? answer(hit.text, searched) : question(hit, searched),
    hit.answer && answer(hit.answer, searched),
    details(
      time(message && !isAnswer ? message.accepted_at : hit.at),
      route && isolated(chatName(route)),
      message && took(message, now),
      session_id && link(conversation, "conversation"),
      message && whyLink(message.inbox_id),
    ),
  );
}

function question({ text, message }, searched) {
  if (text) return words("p.said", fromMatch(text, searched));
  if (message?.outcome !== "pending") return el("p.quiet", "Its text was not stored.");
  if (message.waits) return el("p.quiet", `It is waiting ${message.waits}.`);
  return el("p.quiet", message.stage ? `It is in the stage ${message.stage}.` : "It is waiting.");
}

function answer(text, searched) {
  const label = el("span.quiet", "Bot");
  return el("div.answer", label, words("p.said", fromMatch(text, searched)));
}

/** A row shows two lines, so a match further down would not be seen. */
function fromMatch(text, searched) {
  const [word] = searched?.toLowerCase().match(/[\p{L}\p{N}]+/u) ?? [];
  const before = [...text.slice(0, Math.max(0, text.toLowerCase().indexOf(word ?? "")))];
  if (before.length <= LEAD_IN) return text;
  return `…${[...text].slice(before.length - LEAD_IN).join("")}`;
}

function took({ accepted_at, finished_at }, now) {
  const end = finished_at ? Date.parse(finished_at) : now;
  return duration(Math.max(1, end - Date.parse(accepted_at)));
}
