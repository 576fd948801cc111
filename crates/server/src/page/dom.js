// Builds elements, and formats values for them. Strings only ever become text nodes, and the page's
// content security policy forbids parsing any as HTML.

export const byId = (id) => document.getElementById(id);

const isShown = (child) => child !== null && child !== undefined && child !== false;

/**
 * Makes an element. `name` is a tag with any classes, as in "span.quiet". Children that are null,
 * undefined or false are left out.
 */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(isShown));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** A button that `main.js` acts on: `data.why` opens a message, and `data.post` calls a route. */
export function button(name, data, ...children) {
  const element = el(name, ...children);
  Object.assign(element.dataset, data);
  return element;
}

/**
 * Sets the children of `parent`. It replaces only those that differ, so that a refresh does not
 * disturb the focus, a selection or a click.
 */
export function fill(parent, children) {
  const old = [...parent.children];
  const next = children.map((child) => old.find((node) => node.isEqualNode(child)) ?? child);
  for (const node of old) {
    if (!next.includes(node)) node.remove();
  }
  for (const [index, child] of next.entries()) {
    const current = parent.children[index] ?? null;
    if (current !== child) parent.insertBefore(child, current);
  }
}

/** Wraps text that others wrote, so that its writing direction cannot affect the text around it. */
export const isolated = (text) => el("bdi", text);

export const count = (number) => number.toLocaleString("en");

export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });

export function duration(ms) {
  if (ms < 1) return `${Math.round(ms * 1000)} µs`;
  if (ms < 1000) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
  if (ms < 120e3) return `${Number((ms / 1000).toFixed(1))} s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)} min`;
  if (ms < 172800e3) return `${Math.round(ms / 3600e3)} h`;
  return `${Math.round(ms / 86400e3)} days`;
}

export function accountName({ platform, account }) {
  return account && account !== "default" ? `${platform}@${account}` : platform;
}

export function chatName(route) {
  const chat = `${accountName(route)} ${route.chat_id}`;
  return route.thread_id ? `${chat} › ${route.thread_id}` : chat;
}

/** The outcomes and verdicts that get each colour. The keys are classes in `style.css`. */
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
  ],
  bad: ["failed", "error", "timeout", "panic", "untrusted", "set aside"],
  busy: ["pending", "under way"],
};

export function toneOf(word) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";
}

export function badge(word, tone = toneOf(word)) {
  return el(`span.badge.${tone}`, word.replaceAll("_", " "));
}
