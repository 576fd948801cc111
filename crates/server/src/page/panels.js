// Builds the rows of each panel from the gateway's state.

import {
  accountName,
  badge,
  button,
  chatName,
  clock,
  count,
  duration,
  el,
  isolated,
} from "./dom.js";

const ACCOUNT_TONES = { connected: "good", deaf: "bad" };
const NODE_TONES = { serving: "good", expired: "bad" };

const orEmpty = (rows, text) => (rows.length ? rows : [el("li.empty", text)]);
const messageLink = (id) => button("button.link", { why: id }, `#${id}`);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function chip(tone, name, state, reason) {
  const details = reason && el("span.reason", isolated(reason));
  return el(`div.chip.${tone}`, el("b", name), " ", state, details);
}

function accountChip(account) {
  const tone = ACCOUNT_TONES[account.state] ?? "busy";
  const state = account.state === "deaf" ? "disconnected" : account.state;
  return chip(tone, accountName(account), state, account.reason);
}

function nodeChip(node, ownId) {
  const name = node.id === ownId ? `node ${node.id} (this one)` : `node ${node.id}`;
  const details = [node.process, `${count(node.unfinished)} unfinished`, ...node.accounts];
  return chip(NODE_TONES[node.state] ?? "busy", name, node.state, details.join(" · "));
}

export function platforms({ health, nodes }) {
  const store = health.store_fault
    ? chip("bad", "store", "cannot write", health.store_fault)
    : chip("good", "store", "working");
  return [
    ...health.accounts.map(accountChip),
    store,
    ...nodes.all.map((node) => nodeChip(node, nodes.own)),
  ];
}

function figure(value, name, isBad = false) {
  return el(isBad ? "div.card.bad" : "div.card", el("b", value), el("span.quiet", name));
}

export function figures({ now, timeline, depths, lanes }) {
  const { intervals } = timeline;
  const lastMinute = intervals.filter((interval) => now - interval.from <= 60e3);
  const latest = intervals.findLast((interval) => interval.p50_ms !== null);
  const failed = sum(intervals.map((interval) => interval.failed));
  const laneCount = `${count(lanes.count)} ${lanes.count === 1 ? "lane" : "lanes"}`;
  return [
    figure(count(sum(lastMinute.map((interval) => interval.messages))), "in the last minute"),
    figure(latest ? duration(latest.p50_ms) : "–", "median time to answer"),
    figure(count(depths.queued), `unfinished, in ${laneCount}`),
    figure(count(failed), "failed in 30 min", failed > 0),
    figure(count(depths.pending), "sends waiting"),
    figure(count(depths.failed), "sends failed", depths.failed > 0),
  ];
}

/** What to show for a message that has no excerpt. */
function placeholder(message, askingIds) {
  if (message.outcome === "pending") {
    if (askingIds.includes(message.inbox_id)) return "waiting for a person";
    if (message.stages.length) return `in ${message.stages[0].stage}`;
  }
  return "text not stored";
}

function messageRow(message, state) {
  const end = message.finished_at ? Date.parse(message.finished_at) : state.now;
  const took = end - Date.parse(message.accepted_at);
  const hasFailedSend = message.sends.some((send) => send.state === "failed");
  const text = message.excerpt
    ? isolated(message.excerpt)
    : el("span.quiet", placeholder(message, state.lanes.asking));
  const origin = el(
    "span.origin.quiet",
    `#${message.inbox_id} · ${clock(message.accepted_at)} · `,
    isolated(chatName(message)),
    message.user_id && [" · ", isolated(`user ${message.user_id}`)],
  );
  const row = button(
    "button.message",
    { why: message.inbox_id },
    el("span.outcome", badge(message.outcome), hasFailedSend && badge("not delivered", "bad")),
    el("span.text", text),
    el("span.took", took < 1 ? "<1 ms" : duration(took)),
    origin,
  );
  return el("li", row);
}

export function messages(state, isSearching) {
  const rows = state.messages.map((message) => messageRow(message, state));
  const empty = isSearching
    ? "No message of the last 7 days matches."
    : "No message yet. Write to the bot, and your message will appear here.";
  return orEmpty(rows, empty);
}

function laneRow(lane, askingIds) {
  return el(
    "li",
    el("span.grow.key", isolated(lane.session_key)),
    askingIds.includes(lane.first) && badge("asking", "warn"),
    messageLink(lane.first),
    lane.behind > 0 && el("span.quiet", `+${lane.behind}`),
  );
}

export function lanes({ lanes }) {
  const rows = lanes.oldest.map((lane) => laneRow(lane, lanes.asking));
  const more = lanes.count - lanes.oldest.length;
  if (more > 0) rows.push(el("li.empty", `and ${count(more)} more`));
  return orEmpty(rows, "No turn is running.");
}

function lastFailure({ inbox_id, at, kind, detail }) {
  const link = inbox_id && messageLink(inbox_id);
  return el("span.note", link, ` ${clock(at)} ${kind}, `, isolated(detail));
}

/** One hook's number of runs, its average time and its failures. */
function hookRow(name, tally) {
  const runs = tally
    ? `${count(tally.runs)} × ${duration((1000 * tally.total_seconds) / tally.runs)}`
    : "not run yet";
  return el(
    "div.run",
    el("span.grow.key", name),
    tally?.failures > 0 && badge(`${count(tally.failures)} failed`, "bad"),
    el("span.quiet", runs),
    tally?.last_failure && lastFailure(tally.last_failure),
  );
}

function pluginRow(plugin, hookRuns) {
  const tallies = new Map();
  for (const run of hookRuns) {
    if (run.plugin === plugin.name) tallies.set(run.hook, run.tally);
  }
  // The plugin's list also has its commands and tools, which are not hooks.
  const hookNames = plugin.hooks.filter((name) => !/^(\/|tool )/.test(name));
  const names = [...new Set([...hookNames, ...tallies.keys()])];
  const kind = plugin.profile === "default" ? plugin.kind : `${plugin.kind} of ${plugin.profile}`;
  const fault = plugin.fault && [
    badge("not running", "bad"),
    el("span.note", isolated(plugin.fault.split("\n")[0])),
  ];
  return el(
    "li",
    el("span.grow", el("b", isolated(plugin.name)), " ", el("span.quiet", kind)),
    fault,
    names.map((name) => hookRow(name, tallies.get(name))),
  );
}

export function hooks({ plugins, hook_runs }) {
  const rows = plugins.map((plugin) => pluginRow(plugin, hook_runs));
  return orEmpty(rows, "No plugin or hook is loaded.");
}

function pairingRow({ platform, user_id, user_name, since, request_id }) {
  const name = el("b", isolated(user_name ?? "no name"));
  const details = el("span.quiet", ` ${platform} user `, isolated(user_id), `, at ${clock(since)}`);
  const post = `dashboard/pairing/${encodeURIComponent(platform)}/${request_id}/approve`;
  return el(
    "li",
    el("span.grow", name, details),
    button("button.main", { post, done: "Approved." }, "Approve"),
  );
}

export function pairing(state) {
  return orEmpty(state.pairing.map(pairingRow), "Nobody is waiting.");
}

function stuckRow(send) {
  const state = badge(
    send.state === "pending" ? "retrying" : send.state,
    send.state === "failed" ? "bad" : "warn",
  );
  const link = send.inbox_id && messageLink(send.inbox_id);
  const retry = { post: `dashboard/outbox/${send.id}/retry`, done: "It will be tried again now." };
  const drop = {
    post: `dashboard/outbox/${send.id}/drop`,
    done: "Dropped.",
    confirm: "Drop this message? It will never be sent.",
  };
  const attempts = `${send.attempts} ${send.attempts === 1 ? "attempt" : "attempts"}`;
  const history = `${send.kind} queued at ${clock(send.queued_at)}, ${attempts} · `;
  return el(
    "li",
    el("span.grow", state, " ", isolated(chatName(send.route)), " ", link),
    button("button.main", retry, "Retry"),
    button("button", drop, "Drop"),
    el("span.note", el("span.quiet", history), isolated(send.error)),
  );
}

export function stuck(state) {
  return orEmpty(state.stuck.map(stuckRow), "Nothing is stuck.");
}
