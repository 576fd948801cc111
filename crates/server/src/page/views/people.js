// Who has access and why, who is asking for it, and how much each person has used.

import { actionButton } from "../actions.js";
import { get } from "../api.js";
import { el } from "../dom.js";
import { accountName, age, count, personName } from "../format.js";
import { href } from "../location.js";
import {
  badge,
  budget,
  card,
  details,
  isolated,
  link,
  list,
  note,
  pager,
  row,
  time,
} from "../parts.js";
import { choiceField, textField } from "../search-form.js";

/** What to call each ground for access. The keys are the config's, except for pairing. */
const GROUNDS = {
  admins: "admin",
  allow_users: "in allow_users",
  allow_all: "open to everyone",
  pairing: "paired",
};
const GROUPS = [
  ["", "everyone"],
  ["listed", "named in the config"],
  ["paired", "paired"],
  ["banned", "banned"],
];

export const title = "People";
export const fields = () => [
  textField("who", "Name, @handle or id"),
  choiceField("group", "Show", GROUPS),
];
export const load = (parameters) => get("people", parameters);

export function draw({ requests, request_count, accounts, people, next, is_cut }, { now }) {
  const more = request_count - requests.length;
  const rules = accounts.flatMap(ruleRows);
  return [
    card(
      "pairing",
      "Pairing requests",
      list(
        requests.map((request) => requestRow(request, now)),
        "Nobody is waiting.",
      ),
      more > 0 && note(`${count(more)} newer ones follow when these are decided.`),
    ),
    card(
      "people",
      "People",
      is_cut && note("That matches too many people to show them all. Type more of the name."),
      list(
        people.map((person) => personRow(person, accounts)),
        "Nobody matches.",
      ),
      pager("after", next, "Next page"),
    ),
    rules.length > 0 && card("rules", "Access that is not by name", list(rules)),
  ];
}

function nameOf({ user_name, handle }) {
  return [
    el("b", isolated(user_name ?? "Name unknown")),
    handle && el("span.quiet", " ", isolated(`@${handle}`)),
  ];
}

function requestRow(request, now) {
  const name = personName(request);
  const bot = accountName(request);
  const path = `pairing/${encodeURIComponent(request.platform)}/${request.request_id}`;
  return row(
    request.request_id,
    [
      el("div", nameOf(request), " ", badge(`waiting ${age(request.since, now)}`, "warn")),
      details(isolated(`user ${request.user_id}`), `on ${bot}`, time(request.since)),
    ],
    actionButton("button.main", "Approve", {
      path: `${path}/approve`,
      question: `Let ${name} in?`,
      consequence: `They can then talk to the agent in direct messages on ${bot}.`,
      done: `${name} is let in.`,
    }),
    actionButton("button", "Deny", {
      path: `${path}/deny`,
      question: `Turn ${name} away?`,
      consequence: "They can ask again after a day.",
      done: `${name} is turned away.`,
    }),
  );
}

function personRow(person, accounts) {
  const { platform, user_id, ban } = person;
  const pairings = person.access.filter(({ by }) => by === "pairing");
  return row(
    `${platform} ${user_id}`,
    [
      el(
        "div.top",
        el("span", nameOf(person)),
        ban && badge("banned", "bad"),
        grounds(person, accounts),
      ),
      details(
        isolated(`${platform} user ${user_id}`),
        ban && (ban.until ? ["banned until ", time(ban.until)] : "banned for good"),
        ban?.reason && isolated(ban.reason),
        link(href("conversations", { who: user_id }), "messages"),
        link(href("audit", { user: user_id }), "audit log"),
      ),
      person.budgets.map((tally) => budget(tally)),
    ],
    pairings.map(({ account }) => revokeButton(person, account, pairings.length > 1)),
    ban ? unbanButton(person) : banButton(person),
  );
}

function grounds({ platform, access, ban }, accounts) {
  if (access.length) {
    const text = ({ account, by }) => `${accountName({ platform, account })}: ${GROUNDS[by]}`;
    return access.map((ground) => el(`span.badge.${ban ? "plain" : "good"}`, text(ground)));
  }
  const hasRule = accounts.some((rules) => rules.platform === platform && ruleRows(rules).length);
  return badge(hasRule ? "only by chat or role" : "no access", "plain");
}

function revokeButton(person, account, hasSeveral) {
  const { platform, user_id } = person;
  const bot = accountName({ platform, account });
  const hasOtherWay = person.access.some(
    (ground) => ground.account === account && ground.by !== "pairing",
  );
  return actionButton("button", hasSeveral ? `Revoke on ${account}` : "Revoke", {
    path: "people/revoke",
    body: { platform, account, user_id },
    question: `Revoke the pairing of ${personName(person)} on ${bot}?`,
    consequence: hasOtherWay
      ? "The config still lets them in. To keep them out, ban them."
      : "They can ask to be paired again.",
    done: `${personName(person)} is no longer paired on ${bot}.`,
  });
}

function banButton(person) {
  const { platform, user_id } = person;
  return actionButton("button", "Ban", {
    path: "people/ban",
    body: { platform, user_id },
    isBan: true,
    question: `Ban ${personName(person)}?`,
    consequence: `Every bot on ${platform} ignores them, whatever else would let them in.`,
    done: `${personName(person)} is banned.`,
  });
}

function unbanButton(person) {
  const { platform, user_id } = person;
  return actionButton("button", "Lift ban", {
    path: "people/unban",
    body: { platform, user_id },
    question: `Lift the ban on ${personName(person)}?`,
    done: `${personName(person)} is no longer banned.`,
  });
}

function ruleRows(account) {
  const { allow_all, allow_chats, allow_roles } = account;
  const rules = [
    allow_all && "Everyone may write.",
    allow_chats.length > 0 && `Everyone in these chats may write there: ${allow_chats.join(", ")}`,
    allow_roles.length > 0 &&
      `Everyone with one of these roles may write: ${allow_roles.join(", ")}`,
  ];
  return rules
    .filter(Boolean)
    .map((rule) => el("li", el("b", accountName(account)), el("span.grow", rule)));
}
