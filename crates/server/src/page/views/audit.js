// The audit log: who has decided what, and about whom.

import { get } from "../api.js";
import { el, key } from "../dom.js";
import { href } from "../location.js";
import { badge, card, details, isolated, link, list, pager, time, words } from "../parts.js";
import { dayField, span, textField } from "../search-form.js";

export const title = "Audit log";
export const load = (parameters) => get("audit", { ...parameters, ...span(parameters) });

export function fields() {
  return [
    textField("user", "Person's id"),
    textField("action", "Action begins with"),
    dayField("since", "From"),
    dayField("until", "To"),
  ];
}

export function draw({ entries, next }) {
  return card(
    "audit",
    null,
    list(entries.map(entryRow), "No entry matches."),
    pager("before", next),
  );
}

function entryRow({ id, at, action, by, platform, user_id, detail }) {
  const person =
    user_id && link(href("people", { who: user_id }), isolated(`${platform} user ${user_id}`));
  return el(
    "li",
    key(id),
    el(
      "div.grow",
      el("div.top", badge(action, "plain"), person),
      detail && words("p", detail),
      details(time(at), ["by ", isolated(by)]),
    ),
  );
}
