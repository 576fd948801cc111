// The small pieces that several views share.

import { el, key } from "./dom.js";
import { count, dateAndTime, money, spaced, withoutControls } from "./format.js";
import { current, hrefWith } from "./location.js";

/** The outcomes and verdicts that get each colour. The keys are classes in `base.css`. */
const TONES = {
  good: ["replied", "handled", "answered", "command", "merged", "sent"],
  warn: [
    "refused",
    "unauthorized",
    "interrupted",
    "cancelled",
    "pairing_offered",
    "denied",
    "block",
    "cut",
    "skip",
    "held",
    "retrying",
  ],
  bad: ["failed", "error", "timeout", "panic", "untrusted", "set aside", "dropped"],
  busy: ["pending", "under way"],
};
/** What to say of a message whose answer has not arrived, by its `delivery`. */
const UNDELIVERED = {
  failed: ["not delivered", "bad"],
  dropped: ["reply dropped", "bad"],
  retrying: ["retrying reply", "warn"],
  held: ["reply held", "warn"],
  sending: ["sending", "busy"],
};

export function toneOf(word) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";
}

export function badge(word, tone = toneOf(word)) {
  return el(`span.badge.${tone}`, spaced(word));
}

/** A message counts as replied only once its reply has arrived. */
export function outcomeBadges({ outcome, delivery }) {
  const undelivered = UNDELIVERED[delivery];
  if (!undelivered) return [badge(outcome)];
  if (outcome === "replied") return [badge(...undelivered)];
  const tone = toneOf(outcome) === "good" ? "plain" : toneOf(outcome);
  return [badge(outcome, tone), " ", badge(...undelivered)];
}

/** Text that others wrote, inside a line. Its direction cannot affect the text around it. */
export const isolated = (text) => el("bdi", withoutControls(text));

/** Text that others wrote, as a block that runs in its own direction. */
export const words = (name, text) => el(name, { dir: "auto" }, withoutControls(text));

export function time(at) {
  return el("time", { datetime: new Date(at).toISOString() }, dateAndTime(at));
}

export const link = (href, ...children) => el("a", { href }, children);

/** `main.js` opens these in a dialog. */
export const whyLink = (id) => el("a.why", { href: `#${id}`, "data-why": id }, `why #${id}`);

/** A line of small print, with a dot between its items. */
export function details(...items) {
  return el(
    "div.details",
    items.filter(Boolean).map((item) => el("span", item)),
  );
}

export function card(id, title, ...children) {
  return el("section.card", { id }, key(id), title && el("h2", title), children);
}

export const note = (text) => el("p.note", text);

export function list(rows, ifEmpty) {
  return el("ul.rows", rows.length ? rows : el("li.empty", ifEmpty));
}

/** A row of a list, with buttons at its end. */
export function row(id, content, ...buttons) {
  return el("li", key(id), el("div.grow", content), el("div.buttons", buttons));
}

/** Links to the first page of a list and to the next. `parameter` holds the position. */
export function pager(parameter, next, nextLabel = "Older") {
  const isFirst = !current().parameters[parameter];
  const to = (position, label) =>
    el("a.button", { href: hrefWith({ [parameter]: position }) }, key(label), label);
  if (isFirst && !next) return null;
  return el("div.pager", !isFirst && to(null, "First page"), next && to(next, nextLabel));
}

/** How much of a budget has been used. */
export function budget({ budget: name, used, limit, resets_at }, subject) {
  const amount = name.startsWith("cost") ? money : count;
  const share = limit > 0 ? Math.min(1, used / limit) : 1;
  const tone = share >= 1 ? "bad" : share >= 0.8 ? "warn" : "busy";
  const bar = el(`i.${tone}`);
  bar.style.width = `${100 * share}%`;
  return el(
    "div.budget",
    el("span.meter", bar),
    details(
      subject && isolated(subject),
      [el("b", `${amount(used)} of ${amount(limit)}`), ` ${name}`],
      ["resets ", time(resets_at)],
    ),
  );
}
