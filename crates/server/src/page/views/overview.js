// The overview: accounts, figures, the latest messages, lanes and hooks.

import { get } from "../api.js";
import { el, key } from "../dom.js";
import { accountName, age, count, duration, plural, sum } from "../format.js";
import { href } from "../location.js";
import { badge, card, details, isolated, list, time, whyLink } from "../parts.js";
import { latencyPlot, ratePlot } from "../plot.js";
import { profileField } from "../search-form.js";
import { hitRow } from "./conversations.js";

const ACCOUNT_TONES = { connected: "good", deaf: "bad" };
const NODE_TONES = { serving: "good", expired: "bad" };
const LATEST_MESSAGES = 6;

export const title = "Overview";
export const fields = (status) => [profileField(status)];

export async function load({ profile }) {
  const [state, { hits }] = await Promise.all([get("state", { profile }), get("messages")]);
  return { ...state, profile, hits: hits.slice(0, LATEST_MESSAGES) };
}

export function draw(state) {
  // These parts cannot be split by profile, and must not seem to be.
  const whole = (name) => (state.profile ? `${name}, in all profiles` : name);
  const latest = list(
    state.hits.map((hit) => hitRow(hit, state.now)),
    "No message yet. Write to the bot, and your message will appear here.",
  );
  const all = el("div.pager", el("a.button", { href: href("conversations") }, "All messages"));
  return [
    el("section.chips", { id: "platforms", "aria-label": "Accounts" }, chips(state)),
    el("section.figures", { id: "figures", "aria-label": "Figures" }, figures(state, whole)),
    el(
      "div.pair",
      card("rate", "Messages per minute", ratePlot(state)),
      card("latency", "Time to answer", latencyPlot(state)),
    ),
    el(
      "div.columns",
      card("messages", whole("Latest messages"), latest, state.hits.length > 0 && all),
      el(
        "div.stack",
        card("lanes", whole("Lanes"), lanes(state)),
        card("hooks", "Hooks", hooks(state)),
      ),
    ),
  ];
}

function chip(tone, name, state, reason) {
  const more = reason && el("span.quiet", " ", isolated(reason));
  return el(`div.chip.${tone}`, el("b", name), " ", state, more);
}

function accountChip(account) {
  const state = account.state === "deaf" ? "disconnected" : account.state;
  return chip(ACCOUNT_TONES[account.state] ?? "busy", accountName(account), state);
}

function nodeChip(node, ownId) {
  const name = node.id === ownId ? `node ${node.id} (this one)` : `node ${node.id}`;
  const facts = [node.process, `${count(node.unfinished)} unfinished`, ...node.accounts];
  return chip(NODE_TONES[node.state] ?? "busy", name, node.state, facts.join(" · "));
}

function chips({ health, nodes }) {
  return [
    health.accounts.map(accountChip),
    health.store_fault ? chip("bad", "store", "cannot write") : chip("good", "store", "working"),
    nodes.all.map((node) => nodeChip(node, nodes.own)),
  ];
}

function figure(value, name, isBad = false) {
  return el(isBad ? "div.card.bad" : "div.card", el("b", value), el("span.quiet", name));
}

function figures({ now, timeline, depths }, whole) {
  const { intervals, median_ms: median } = timeline;
  const lately = `in ${age(timeline.since, now)}`;
  const failed = sum(intervals.map((interval) => interval.failed));
  return [
    figure(count(sum(intervals.map((interval) => interval.messages))), `messages ${lately}`),
    figure(count(failed), `failed ${lately}`, failed > 0),
    figure(median === null ? "–" : duration(Math.max(1, median)), "median answer"),
    figure(count(depths.queued), whole("unfinished")),
    figure(count(depths.pending), whole("sends waiting")),
    figure(count(depths.failed), whole("sends given up"), depths.failed > 0),
  ];
}

function lanes({ lanes, depths }) {
  const rows = lanes.oldest.map((lane) =>
    el(
      "li",
      key(lane.session_key),
      el("code.grow", isolated(lane.session_key)),
      lanes.asking.includes(lane.first) && badge("asking", "warn"),
      whyLink(lane.first),
      lane.behind > 0 && el("span.quiet", `+${lane.behind}`),
    ),
  );
  const more = lanes.count - lanes.oldest.length;
  if (more > 0) rows.push(el("li.empty", `and ${count(more)} more`));
  if (depths.parked > 0) {
    rows.push(
      el("li.empty", `Waiting for a person or for the model: ${plural(depths.parked, "turn")}`),
    );
  }
  return list(rows, "No turn is running.");
}

function hooks({ plugins, hook_runs }) {
  const rows = plugins.map((plugin) => {
    const isOwn = (runs) => runs.plugin === plugin.name && runs.profile === plugin.profile;
    return pluginRow(plugin, hook_runs.filter(isOwn));
  });
  return list(rows, "No plugin or hook is loaded.");
}

function pluginRow(plugin, allRuns) {
  // The plugin's list also has its commands and tools, which are not hooks.
  const hookNames = plugin.hooks.filter((name) => !/^(\/|tool )/.test(name));
  const names = [...new Set([...hookNames, ...allRuns.map((runs) => runs.hook)])];
  const kind = plugin.profile === "default" ? plugin.kind : `${plugin.kind} of ${plugin.profile}`;
  return el(
    "li",
    key(plugin.profile, plugin.name),
    el("span.grow", el("b", isolated(plugin.name)), " ", el("span.quiet", kind)),
    plugin.fault && badge("not running", "bad"),
    names.map((name) =>
      hookRow(
        name,
        allRuns.find((runs) => runs.hook === name),
      ),
    ),
  );
}

/** One hook's number of runs, its average time and its failures. */
function hookRow(name, runs) {
  const mean = runs && duration(runs.total_micros / 1000 / runs.runs);
  const failure = runs?.last_failure;
  return el(
    "div.hook",
    key(name),
    el("code.grow", name),
    failure && badge(plural(runs.failures, "failure"), runs.is_failing ? "bad" : "plain"),
    el("span.quiet", runs ? `${count(runs.runs)} × ${mean}` : "not run yet"),
    failure &&
      details(
        ["last failed ", time(failure.at)],
        isolated(failure.detail ?? failure.kind),
        failure.inbox_id && whyLink(failure.inbox_id),
      ),
  );
}
