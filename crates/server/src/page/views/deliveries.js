// The sends that are stuck, with their text.

import { actionButton } from "../actions.js";
import { get } from "../api.js";
import { el } from "../dom.js";
import { chatName, embedded, plural, withoutControls } from "../format.js";
import {
  badge,
  card,
  details,
  isolated,
  list,
  pager,
  row,
  time,
  whyLink,
  words,
} from "../parts.js";

const STATES = {
  failed: ["given up", "bad"],
  pending: ["retrying", "warn"],
  held: ["held", "warn"],
};

export const title = "Deliveries";
export const load = (parameters) => get("outbox", parameters);

export function draw({ sends, next }, { waiting }) {
  const total = Math.max(waiting?.sends ?? 0, sends.length);
  const retryAll = actionButton("button.main", "Retry all", {
    path: "outbox/retry",
    question: "Try every stuck send again now?",
    consequence: "That includes those on later pages, however old they are.",
    done: "Every stuck send is being tried again.",
  });
  return card(
    "stuck",
    null,
    el("div.heading", el("h2", plural(total, "stuck send")), total > 0 && retryAll),
    list(sends.map(sendRow), total > 0 ? "There are no older ones." : "Nothing is stuck."),
    pager("before", next),
  );
}

function sendRow(send) {
  const what = `the ${send.kind} to ${embedded(chatName(send.route))}`;
  return row(
    send.id,
    [
      el("div", el("b", isolated(chatName(send.route))), " ", badge(...STATES[send.state])),
      send.text ? words("p.unsent", send.text) : el("p.quiet", "It is a file, or has no text."),
      send.error && words("p.error", send.error),
      details(
        [`${send.kind} of `, time(send.queued_at)],
        plural(send.attempts, "attempt"),
        send.not_before && ["next try ", time(send.not_before)],
        send.inbox_id && whyLink(send.inbox_id),
      ),
    ],
    actionButton("button.main", "Retry", {
      path: `outbox/${send.id}/retry`,
      question: send.state === "failed" && `Send ${what} again?`,
      quote: withoutControls(send.text ?? ""),
      done: `Trying ${what} again.`,
    }),
    actionButton("button", "Drop", {
      path: `outbox/${send.id}/drop`,
      question: `Drop ${what}?`,
      quote: withoutControls(send.text ?? ""),
      consequence: "It will never be sent.",
      done: `Dropped ${what}.`,
    }),
  );
}
