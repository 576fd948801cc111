// Building elements. Strings only ever become text nodes, and the page's policy forbids parsing any as HTML.

export const byId = (id) => document.getElementById(id);

/** `name` is a tag with any classes, as in "span.quiet". Children that are null or false are left out. */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

/** A button that `main.js` acts on: `why` opens a message, and `post` calls a route. */
export function button(name, data, ...children) {
  const element = el(name, ...children);
  Object.assign(element.dataset, data);
  return element;
}

/** Replaces only the children that differ, so that focus, a selection and a finger on its way stay where they are. */
export function fill(parent, children) {
  const old = [...parent.children];
  const next = children.map((child) => old.find((it) => it.isEqualNode(child)) ?? child);
  old.filter((it) => !next.includes(it)).forEach((it) => it.remove());
  next.forEach((child, index) => parent.children[index] === child || parent.insertBefore(child, parent.children[index] ?? null));
}

/** What others have written keeps its own direction, and cannot turn its neighbours round. */
export const foreign = (text) => el("bdi", text);

export const count = (number) => number.toLocaleString("en");

export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });

export function span(ms) {
  if (ms < 1) return `${Math.round(ms * 1000)} µs`;
  if (ms < 1000) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
  if (ms < 120e3) return `${Number((ms / 1000).toFixed(1))} s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)} min`;
  return ms < 172800e3 ? `${Math.round(ms / 3600e3)} h` : `${Math.round(ms / 86400e3)} days`;
}

export function place({ platform, account, chat_id, thread_id }) {
  const bot = account && account !== "default" ? `${platform}@${account}` : platform;
  return `${bot} ${chat_id}${thread_id ? ` › ${thread_id}` : ""}`;
}

const TONES = {
  good: ["replied", "handled", "answered", "command", "merged", "sent"],
  warn: ["refused", "unauthorized", "interrupted", "cancelled", "pairing_offered", "denied", "block", "cut", "skip"],
  bad: ["failed", "error", "timeout", "panic", "untrusted", "set aside"],
  busy: ["pending", "under way"],
};

export const tone = (word) => Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "plain";

export const badge = (word, toneName = tone(word)) => el(`span.badge.${toneName}`, word.replaceAll("_", " "));
