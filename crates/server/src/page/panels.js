// Each panel's rows, from the gateway's state.

import { badge, button, clock, count, el, foreign, place, span } from "./dom.js";

const orElse = (rows, words) => (rows.length ? rows : [el("li.empty", words)]);
const link = (id) => button("button.link", { why: id }, `#${id}`);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export function platforms({ health, nodes }) {
  const chip = (toneName, name, state, reason) =>
    el(`div.chip.${toneName}`, el("b", name), " ", state, reason && el("span.reason", foreign(reason)));
  const accounts = health.accounts.map((it) => {
    const name = it.account === "default" ? it.platform : `${it.platform}@${it.account}`;
    return chip({ connected: "good", deaf: "bad" }[it.state] ?? "busy", name, it.state, it.reason);
  });
  const store = health.store_fault ? chip("bad", "store", "cannot write", health.store_fault) : chip("good", "store", "writing");
  const node = (it) => chip(
    { serving: "good", expired: "bad" }[it.state] ?? "busy",
    it.id === nodes.own ? `node ${it.id} (this one)` : `node ${it.id}`,
    it.state,
    [it.process, `${count(it.unfinished)} unfinished`, ...it.accounts].join(" · "),
  );
  return [...accounts, store, ...nodes.all.map(node)];
}

export function figures({ now, timeline, depths, lanes }) {
  const lastMinute = timeline.intervals.filter((it) => now - it.from <= 60e3);
  const latest = timeline.intervals.findLast((it) => it.p50_ms !== null);
  const figure = (value, name, isBad) => el(isBad ? "div.card.bad" : "div.card", el("b", value), el("span.quiet", name));
  const failed = sum(timeline.intervals.map((it) => it.failed));
  return [
    figure(count(sum(lastMinute.map((it) => it.messages))), "in the last minute"),
    figure(latest ? span(latest.p50_ms) : "–", "latest median"),
    figure(count(depths.queued), `unfinished, in ${count(lanes.count)} ${lanes.count === 1 ? "lane" : "lanes"}`),
    figure(count(failed), "failed in 30 min", failed > 0),
    figure(count(depths.pending), "sends waiting"),
    figure(count(depths.failed), "sends failed", depths.failed > 0),
  ];
}

export function messages(state, isSearching) {
  const row = (it) => {
    const took = (it.finished_at ? Date.parse(it.finished_at) : state.now) - Date.parse(it.accepted_at);
    const stage = state.lanes.asking.includes(it.inbox_id) ? "waiting for a person" : it.stages[0] && `in ${it.stages[0].stage}`;
    const text = it.excerpt ? foreign(it.excerpt) : el("span.quiet", (it.outcome === "pending" && stage) || "no text kept");
    return el("li", button(
      "button.message",
      { why: it.inbox_id },
      el("span.outcome", badge(it.outcome), it.sends.some((send) => send.state === "failed") && badge("not delivered", "bad")),
      el("span.text", text),
      el("span.took", took < 1 ? "<1 ms" : span(took)),
      el("span.origin.quiet", `#${it.inbox_id} · ${clock(it.accepted_at)} · `, foreign(place(it)), it.user_id && " · ", it.user_id && foreign(`user ${it.user_id}`)),
    ));
  };
  return orElse(state.messages.map(row), isSearching ? "No message of the last 7 days matches." : "No message yet. Write to the bot, and it shows here.");
}

export function lanes({ lanes }) {
  const row = (lane) => el(
    "li",
    el("span.grow.key", foreign(lane.session_key)),
    lanes.asking.includes(lane.first) && badge("asking", "warn"),
    link(lane.first),
    lane.behind > 0 && el("span.quiet", `+${lane.behind}`),
  );
  const more = lanes.count - lanes.oldest.length;
  const rest = more > 0 ? [el("li.empty", `and ${count(more)} more`)] : [];
  return orElse([...lanes.oldest.map(row), ...rest], "No turn is running.");
}

export function hooks({ plugins, hook_runs }) {
  const run = (name, tally) => {
    const last = tally?.last_failure;
    return el(
      "div.run",
      el("span.grow.key", name),
      tally?.failures > 0 && badge(`${count(tally.failures)} failed`, "bad"),
      el("span.quiet", tally ? `${count(tally.runs)} × ${span((1000 * tally.total_seconds) / tally.runs)}` : "not run yet"),
      last && el("span.note", last.inbox_id && link(last.inbox_id), ` ${clock(last.at)} ${last.kind}, `, foreign(last.detail)),
    );
  };
  const row = (plugin) => {
    const tallies = new Map(hook_runs.filter((it) => it.plugin === plugin.name).map((it) => [it.hook, it.tally]));
    const names = [...new Set([...plugin.hooks.filter((name) => !/^(\/|tool )/.test(name)), ...tallies.keys()])];
    const kind = plugin.profile === "default" ? plugin.kind : `${plugin.kind} of ${plugin.profile}`;
    return el(
      "li",
      el("span.grow", el("b", foreign(plugin.name)), " ", el("span.quiet", kind)),
      plugin.fault && [badge("not running", "bad"), el("span.note", foreign(plugin.fault.split("\n")[0]))],
      names.map((name) => run(name, tallies.get(name))),
    );
  };
  return orElse(plugins.map(row), "No plugin or hook is loaded.");
}

export function pairing(state) {
  const row = (it) => el(
    "li",
    el("span.grow", el("b", foreign(it.user_name ?? "no name")), el("span.quiet", ` ${it.platform} user `, foreign(it.user_id), `, at ${clock(it.since)}`)),
    button("button.main", { post: `dashboard/pairing/${encodeURIComponent(it.platform)}/${it.request_id}/approve`, done: "Approved." }, "Approve"),
  );
  return orElse(state.pairing.map(row), "Nobody is waiting.");
}

export function stuck(state) {
  const row = (it) => el(
    "li",
    el("span.grow", badge(it.state === "pending" ? "retrying" : it.state, it.state === "failed" ? "bad" : "warn"), " ", foreign(place(it.route)), " ", it.inbox_id && link(it.inbox_id)),
    button("button.main", { post: `dashboard/outbox/${it.id}/retry`, done: "It is due again." }, "Retry"),
    button("button", { post: `dashboard/outbox/${it.id}/drop`, done: "Dropped.", confirm: "Give this send up for good?" }, "Drop"),
    el("span.note", el("span.quiet", `${it.kind} of ${clock(it.queued_at)}, tried ${it.attempts} × · `), foreign(it.error)),
  );
  return orElse(state.stuck.map(row), "Nothing is stuck.");
}
