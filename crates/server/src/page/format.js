// Turns values into text.

/** These can reach out of any element that isolates them, and reverse the text around it. */
const DIRECTION_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;

export const withoutControls = (text) => String(text).replace(DIRECTION_CONTROLS, "");

export const count = (number) => number.toLocaleString("en", { maximumFractionDigits: 2 });

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export const spaced = (word) => word.replaceAll("_", " ");

/** A cost, in the currency of the config's prices. */
export function money(amount) {
  const maximumFractionDigits = amount < 1 ? 4 : 2;
  return amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits });
}

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

export function dateAndTime(time) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const day = date.toLocaleDateString("en-GB", { day: "numeric", month: "short", year });
  return `${day} ${clock(date)}`;
}

export function duration(ms) {
  if (ms < 1) return `${Math.round(ms * 1000)} µs`;
  if (ms < 1000) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
  if (ms < 120e3) return `${Number((ms / 1000).toFixed(ms < 10e3 ? 1 : 0))} s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)} min`;
  if (ms < 172800e3) return `${Math.round(ms / 3600e3)} h`;
  return `${Math.round(ms / 86400e3)} days`;
}

/** How long something has waited, in whole seconds at least. */
export function age(since, now) {
  return duration(Math.max(1, Math.round((now - new Date(since)) / 1000)) * 1000);
}

export function accountName({ platform, account }) {
  return account && account !== "default" ? `${platform}@${account}` : platform;
}

export function chatName(route) {
  const chat = `${accountName(route)} ${route.chat_id}`;
  return route.thread_id ? `${chat} › ${route.thread_id}` : chat;
}

/** Sets others' text apart inside a sentence, so that its direction cannot affect the rest. */
export const embedded = (text) => `\u2068${withoutControls(text)}\u2069`;

/** Names a person in a sentence. Anyone can take any name, so it has the id too. */
export function personName({ platform, user_id, user_name }) {
  const id = `${platform} user ${embedded(user_id)}`;
  return user_name ? `${embedded(user_name)} (${id})` : id;
}
