// The header, the tabs and the tab's title, which show the gateway's health on every page.

import { byId, el, fill, key } from "./dom.js";
import { age, clock, count, sum } from "./format.js";
import { href } from "./location.js";
import { badge, isolated, link, whyLink } from "./parts.js";

/** For each kind of trouble, its name in the header and the page that says more. */
const TROUBLES = {
  store: ["Store down"],
  stopping: ["Stopping"],
  platform: ["Platform disconnected"],
  model: ["Model failing"],
  turns: ["Turns failing"],
  plugin: ["Plugin failing"],
  deliveries: ["Deliveries failing", "deliveries"],
};
/** Each tab's page and name, and the kinds of thing that wait there. */
const TABS = [
  ["", "Overview", []],
  ["conversations", "Conversations", []],
  ["people", "People", ["pairing"]],
  ["desk", "Desk", ["handoffs", "approvals"]],
  ["deliveries", "Deliveries", ["sends"]],
  ["schedules", "Schedules", []],
  ["spending", "Spending", []],
  ["audit", "Audit log", []],
];

export function showTabs(status, activePage) {
  const tabs = TABS.map(([page, name, kinds]) => {
    const waiting = sum(kinds.map((kind) => status?.waiting?.[kind] ?? 0));
    const attributes = { href: href(page), "aria-current": page === activePage && "page" };
    return el(
      "a",
      attributes,
      key(page),
      name,
      waiting > 0 && [" ", badge(count(waiting), "warn")],
    );
  });
  fill(byId("tabs"), tabs);
}

export function showStatus(status, pageTitle) {
  const names = [...new Set(status.troubles.map(({ kind }) => TROUBLES[kind][0]))];
  showSummary(names, sum(Object.values(status.waiting ?? {})), pageTitle);
  byId("about").textContent = `${status.version}, up ${age(status.started_at, status.now)}`;
  const hasProfiles = status.profiles.length > 1;
  fill(
    byId("troubles"),
    status.troubles.map((trouble) => troubleRow(trouble, hasProfiles)),
  );
}

/** `last` is the last status that has arrived, if there is one. */
export function showOutage(failure, last, pageTitle) {
  showSummary(["No answer from the gateway"], 0, pageTitle);
  byId("about").textContent = last ? `as of ${clock(last.now)}` : "";
  fill(byId("troubles"), el("li", `${failure.message} This page keeps trying.`));
}

function showSummary(troubles, waiting, pageTitle) {
  const badges = troubles.map((name) => badge(name, "bad"));
  fill(byId("status"), troubles.length ? badges : badge("Healthy", "good"));
  const title = [...troubles, pageTitle, "Lanegate"].join(" · ");
  document.title = waiting ? `(${waiting}) ${title}` : title;
}

function troubleRow({ kind, text, profile, inbox_id }, hasProfiles) {
  const [, page] = TROUBLES[kind];
  return el(
    "li",
    key(kind, profile),
    el("span.grow", hasProfiles && profile && el("b", `Profile ${profile}: `), isolated(text)),
    inbox_id && whyLink(inbox_id),
    page && link(href(page), "See them"),
  );
}
