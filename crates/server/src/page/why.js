// The dialog that shows what `lanegate why` says about a message, as a chart of its stages and sends.

import { Failure, get } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { chatName, dateAndTime, duration } from "./format.js";
import { current, setWhy } from "./location.js";
import { badge, isolated, outcomeBadges, toneOf, words } from "./parts.js";

const dialog = byId("why");

/** Opens, refreshes or closes the dialog, as the URL says. */
export async function showWhy(now) {
  const id = current().why;
  if (!id) return dialog.close();
  const message = await get(`messages/${encodeURIComponent(id)}`).catch((failure) => failure);
  if (id !== current().why) return;
  const isKnown = !(message instanceof Failure);
  fill(byId("why-title"), [`Message #${id} `, isKnown && outcomeBadges(message)]);
  fill(byId("why-body"), isKnown ? waterfall(message, now) : el("p.error", message.message));
  if (!dialog.open) dialog.showModal();
}

dialog.addEventListener("close", () => {
  if (current().why && !dialog.open) setWhy(null);
});

/** The milliseconds from the message's acceptance to `time`, or to `now` if there is no time. */
function sinceAccepted(message, time, now) {
  const end = time ? Date.parse(time) : now;
  return Math.max(0, end - Date.parse(message.accepted_at));
}

function stageRow(step, message, now) {
  const at = step.at_us / 1000;
  let took = step.took_us / 1000;
  if (step.verdict === "under way") {
    took = Math.max(0, sinceAccepted(message, message.finished_at, now) - at);
  }
  const { stage: name, hook: plugin, verdict, detail } = step;
  return { name, plugin, verdict, detail, at, took };
}

function sendRow(send, message, now) {
  const at = sinceAccepted(message, send.queued_at, now);
  const took = Math.max(0, sinceAccepted(message, send.settled_at, now) - at);
  const details = [];
  if (chatName(send.route) !== chatName(message)) details.push(`to ${chatName(send.route)}`);
  if (send.state !== "sent" && send.error) details.push(send.error);
  const verdict = send.state === "pending" && send.error ? "retrying" : send.state;
  return { name: `send ${send.kind}`, verdict, detail: details.join(": "), at, took };
}

/** Each stage, hook and send. `at` is its start and `took` its length, in milliseconds. */
function rowsOf(message, now) {
  const rows = message.stages.map((step) => stageRow(step, message, now));
  if (rows.length) rows.unshift({ name: "inbox", verdict: "stored", at: 0, took: rows[0].at });
  return [...rows, ...message.sends.map((send) => sendRow(send, message, now))];
}

function drawRow(row, total) {
  const tone = toneOf(row.verdict);
  const bar = el(`i.${tone === "plain" ? "good" : tone}`);
  bar.style.left = `min(${(100 * row.at) / total}%, 100% - 3px)`;
  bar.style.width = `${(100 * row.took) / total}%`;
  const aside = (text) => (text ? el("span.quiet", " ", isolated(text)) : null);
  return el(
    row.plugin ? "li.of-hook" : "li",
    el("span.name", row.name, aside(row.plugin)),
    el("span.track", bar),
    el("span.took", duration(row.took)),
    el("span.verdict", badge(row.verdict), aside(row.detail)),
  );
}

function chart(rows) {
  if (!rows.length) return el("p.quiet", "No stage has been recorded yet.");
  const total = Math.max(0.001, ...rows.map((row) => row.at + row.took));
  const bars = rows.map((row) => drawRow(row, total));
  const axis = el("li.axis", el("span.track", el("span", "0"), el("span", duration(total))));
  return el("ol.waterfall", bars, axis);
}

function facts(message) {
  const values = {
    Accepted: dateAndTime(message.accepted_at),
    Chat: chatName(message),
    User: message.user_id,
    Session: message.session_key,
    "Ended by": message.ended_by && `#${message.ended_by}`,
  };
  const list = el("dl");
  for (const [name, value] of Object.entries(values)) {
    if (value) list.append(el("dt", name), el("dd", isolated(value)));
  }
  return list;
}

function waterfall(message, now) {
  const excerpt = message.excerpt
    ? words("blockquote", message.excerpt)
    : el("p.quiet", "No text is shown for this message.");
  return [excerpt, facts(message), chart(rowsOf(message, now))];
}
