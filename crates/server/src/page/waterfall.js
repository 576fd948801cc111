// One message's `lanegate why`, drawn.

import { badge, el, foreign, place, span, tone } from "./dom.js";

/** Each stage, hook and send, with its start and its length in milliseconds since the message was accepted. */
function rows(message, now) {
  const since = (time) => Math.max(0, (time ? Date.parse(time) : now) - Date.parse(message.accepted_at));
  const stages = message.stages.map((step) => {
    const at = step.at_us / 1000;
    const took = step.verdict === "under way" ? Math.max(0, since(message.finished_at) - at) : step.took_us / 1000;
    return { name: step.stage, plugin: step.hook, verdict: step.verdict, detail: step.detail, at, took };
  });
  const sends = message.sends.map((send) => {
    const at = since(send.queued_at);
    const elsewhere = place(send.route) === place(message) ? null : `to ${place(send.route)}`;
    const detail = [elsewhere, send.state === "sent" ? null : send.error].filter(Boolean).join(": ");
    return { name: `send ${send.kind}`, verdict: send.state, detail, at, took: Math.max(0, since(send.settled_at) - at) };
  });
  const wait = stages.slice(0, 1).map((first) => ({ name: "inbox", verdict: "stored", at: 0, took: first.at }));
  return [...wait, ...stages, ...sends];
}

function drawn(row, total) {
  const bar = el(`i.${tone(row.verdict) === "plain" ? "good" : tone(row.verdict)}`);
  bar.style.left = `min(${(100 * row.at) / total}%, 100% - 3px)`;
  bar.style.width = `${(100 * row.took) / total}%`;
  return el(
    row.plugin ? "li.of-hook" : "li",
    el("span.name", row.name, row.plugin && el("span.quiet", " ", foreign(row.plugin))),
    el("span.track", bar),
    el("span.took", span(row.took)),
    el("span.verdict", badge(row.verdict), row.detail ? el("span.quiet", " ", foreign(row.detail)) : null),
  );
}

export function waterfall(message, now) {
  const all = rows(message, now);
  const total = Math.max(0.001, ...all.map((row) => row.at + row.took));
  const facts = [
    ["Accepted", new Date(message.accepted_at).toLocaleString()],
    ["Chat", place(message)],
    ["User", message.user_id],
    ["Session", message.session_key],
    ["Ended by", message.ended_by && `#${message.ended_by}`],
  ].filter(([, value]) => value);
  return [
    message.excerpt ? el("blockquote", foreign(message.excerpt)) : el("p.quiet", "No text is shown for this message."),
    el("dl", facts.flatMap(([name, value]) => [el("dt", name), el("dd", foreign(value))])),
    all.length
      ? el("ol.waterfall", all.map((row) => drawn(row, total)), el("li.axis", el("span.track", el("span", "0"), el("span", span(total)))))
      : el("p.quiet", "No stage has been recorded yet."),
  ];
}
