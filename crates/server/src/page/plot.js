// Draws the plots. They are laid out in percentages, so they fit any width without being redrawn.

import { el, svg } from "./dom.js";
import { clock, count, duration, money } from "./format.js";

const WINDOWS_MS = [5 * 60e3, 15 * 60e3, 30 * 60e3];
/** The picture's own units, in both directions. */
const SIZE = 1000;

/** Rounds up to 1, 2 or 4 times a power of ten. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 10].map((factor) => factor * power).find((round) => round >= value);
}

/** `scale` has the highest value and how to write one, and `ends` names both ends of the time axis. */
function plot(description, shapes, { top, label }, ends, legend = {}) {
  const attributes = { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img" };
  const grid = [0, SIZE / 2, SIZE].map((y) => svg("line", { x1: 0, x2: SIZE, y1: y, y2: y }));
  const keys = Object.entries(legend).map(([tone, text]) => el(`span.${tone}`, text));
  return el(
    "div.plot",
    el(
      "div.values",
      [label(top), label(top / 2), "0"].map((text) => el("span", text)),
    ),
    svg("svg", { ...attributes, "aria-label": description }, ...grid, ...shapes),
    el("div.ends", el("span", ends[0]), el("span.legend", keys), el("span", ends[1])),
  );
}

function bar(tone, left, width, share) {
  const height = share * SIZE;
  return svg("rect", { class: tone, x: left, y: SIZE - height, width: 0.85 * width, height });
}

/** The shortest of the windows that holds all of the timeline's messages. */
function timeAxis({ now, timeline }) {
  const oldest = timeline.intervals[0]?.from ?? now;
  const length = WINDOWS_MS.find((ms) => ms >= now - oldest) ?? WINDOWS_MS.at(-1);
  const x = (time) => Math.min(Math.max(1 - (now - time) / length, 0), 1) * SIZE;
  return { x, ends: [`${duration(length)} ago`, "now"] };
}

export function ratePlot(state) {
  const { slot_ms: slot, intervals } = state.timeline;
  const { x, ends } = timeAxis(state);
  const perMinute = (messages) => (messages * 60e3) / slot;
  const top = roundUp(Math.max(20, ...intervals.map(({ messages }) => perMinute(messages))));
  const bars = intervals.map(({ from, messages, failed }) => {
    const width = Math.max(4, x(from + slot) - x(from));
    return svg(
      "g",
      {},
      svg("title", {}, `${clock(from)}: ${messages} in ${duration(slot)}, ${failed} failed`),
      bar("busy", x(from), width, perMinute(messages) / top),
      bar("bad", x(from), width, perMinute(failed) / top),
    );
  });
  const legend = { busy: "all", bad: "failed" };
  return plot("Messages per minute over time", bars, { top, label: count }, ends, legend);
}

export function latencyPlot(state) {
  const { slot_ms: slot, intervals } = state.timeline;
  const { x, ends } = timeAxis(state);
  const answered = intervals.filter((interval) => interval.p50_ms !== null);
  const top = roundUp(Math.max(10, ...answered.map((interval) => interval.p95_ms)));
  const line = (tone, field) => {
    let path = "";
    for (const [index, interval] of answered.entries()) {
      const point = `${x(interval.from + slot / 2)},${SIZE * (1 - interval[field] / top)}`;
      const continues = answered[index - 1]?.from === interval.from - slot;
      // The line breaks where nothing was answered, and a single point shows as a dot.
      path += continues ? `L${point}` : `M${point}h0.1`;
    }
    return svg("path", { class: tone, d: path });
  };
  const lines = [line("warn", "p95_ms"), line("busy", "p50_ms")];
  const legend = { busy: "median", warn: "95th percentile" };
  return plot("Time to answer over time", lines, { top, label: duration }, ends, legend);
}

/** Plots the cost of each day, or its tokens if no call has a price. */
export function spendingPlot(days, hasPrices) {
  const amount = (day) => (hasPrices ? day.cost : day.input_tokens + day.output_tokens);
  const label = hasPrices
    ? money
    : (tokens) => tokens.toLocaleString("en", { notation: "compact" });
  const top = roundUp(Math.max(hasPrices ? 0.01 : 10, ...days.map(amount)));
  const width = SIZE / days.length;
  const bars = days.map((day, index) => {
    const title = svg("title", {}, `${day.name}: ${label(amount(day))}`);
    return svg("g", {}, title, bar("busy", index * width, width, amount(day) / top));
  });
  return plot("Spending by day", bars, { top, label }, [days[0].name, "today"]);
}
