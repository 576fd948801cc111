// The desk: the approvals and hand-offs that wait for a person.

import { actionButton } from "../actions.js";
import { get } from "../api.js";
import { el } from "../dom.js";
import { age, chatName, personName, plural } from "../format.js";
import { href } from "../location.js";
import {
  badge,
  card,
  details,
  isolated,
  link,
  list,
  note,
  row,
  time,
  whyLink,
  words,
} from "../parts.js";

export const title = "Desk";
export const load = () => get("desk");

export function draw({ approvals, handoffs, has_staff_chat, is_cut }, { now }) {
  const noHandoff = has_staff_chat
    ? "No conversation is with staff."
    : "Hand-offs are off. A [handoff] table in the config turns them on.";
  return [
    is_cut && note("Only those that have waited the longest are shown."),
    card(
      "approvals",
      "Approvals",
      list(
        approvals.map((each) => approvalRow(each, now)),
        "No tool call is waiting.",
      ),
    ),
    card(
      "handoffs",
      "Hand-offs",
      list(
        handoffs.map((each) => handoffRow(each, now)),
        noHandoff,
      ),
    ),
  ];
}

const sender = (source) => el("b", isolated(source.user_name ?? source.user_id ?? "No sender"));

function approvalRow(approval, now) {
  const { source, request_id, needs_second_person } = approval;
  const whose = source.user_id ? personName(source) : `a turn in ${chatName(source)}`;
  const decision = (verb) => ({
    path: `approvals/${request_id}/${verb.toLowerCase()}`,
    question: `${verb} this call for ${whose}?`,
    quote: approval.action,
    isCode: true,
  });
  const approve = {
    ...decision("Approve"),
    consequence: "It runs now, this one time.",
    done: `The call for ${whose} is approved.`,
  };
  const deny = { ...decision("Deny"), done: `The call for ${whose} is denied.` };
  return row(
    request_id,
    [
      el("div", sender(source), " ", badge(`waiting ${age(approval.asked_at, now)}`, "warn")),
      el("pre", { dir: "ltr" }, approval.action),
      details(
        isolated(approval.reason),
        isolated(chatName(source)),
        approval.deadline && ["ends ", time(approval.deadline)],
        needs_second_person && "only a second admin can approve it, in its chat",
        whyLink(approval.inbox_id),
      ),
    ],
    !needs_second_person && actionButton("button.main", "Approve", approve),
    actionButton("button", "Deny", deny),
  );
}

export function handBack({ id, source }) {
  return {
    path: `handoffs/${encodeURIComponent(id)}/close`,
    question: `Hand ${personName(source)} back to the agent?`,
    consequence: "They are told, and the agent answers their next message.",
    done: `${personName(source)} is back with the agent.`,
  };
}

export function undeliveredBadge({ stuck_sends }) {
  const text = `${plural(stuck_sends, "send")} not delivered`;
  return stuck_sends > 0 && link(href("deliveries"), badge(text, "bad"));
}

function handoffRow(handoff, now) {
  const { id, source, waits_since } = handoff;
  const state = waits_since
    ? badge(`waiting ${age(waits_since, now)}`, "warn")
    : !handoff.stuck_sends && badge("answered");
  return row(
    id,
    [
      el("div", sender(source), " ", state, " ", undeliveredBadge(handoff)),
      handoff.reason && words("p.said", handoff.reason),
      details(`#${id}`, isolated(chatName(source)), ["opened ", time(handoff.opened_at)]),
    ],
    el("a.button.main", { href: href("transcript", { handoff: id }) }, "Answer"),
    actionButton("button", "Hand back", handBack(handoff)),
  );
}
