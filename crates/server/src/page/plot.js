// Draws the two plots over time: the rate of messages, and the time to answer.

import { clock, count, duration, el, svg } from "./dom.js";

const HEIGHT = 132;
const MARGIN = { left: 52, right: 8, top: 8, bottom: 20 };
const WINDOWS_MS = [5 * 60e3, 15 * 60e3, 30 * 60e3];

/** Rounds up to 1, 2 or 4 times a power of ten. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 10].map((factor) => factor * power).find((round) => round >= value);
}

/**
 * Makes a picture with axes, and the functions `x` and `y` that place a time and a value in it. The
 * time window grows with the gateway's uptime.
 */
function axes(parent, state, highest, label) {
  const width = parent.clientWidth;
  const right = width - MARGIN.right;
  const bottom = HEIGHT - MARGIN.bottom;
  const uptime = state.now - state.started_at;
  const length = WINDOWS_MS.find((ms) => ms >= uptime) ?? WINDOWS_MS.at(-1);
  const from = state.now - length;
  const top = roundUp(highest);
  const x = (time) => {
    const elapsed = Math.min(Math.max(time - from, 0), length);
    return MARGIN.left + (elapsed / length) * (right - MARGIN.left);
  };
  const y = (value) => bottom - (value / top) * (bottom - MARGIN.top);

  const picture = svg("svg", { width, height: HEIGHT, role: "img" });
  for (const value of [0, top / 2, top]) {
    const text = value ? label(value) : "0";
    picture.append(
      svg("line", { class: "grid", x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, text),
    );
  }
  picture.append(
    svg("text", { x: x(from), y: HEIGHT - 4, "text-anchor": "start" }, `${duration(length)} ago`),
    svg("text", { x: x(state.now), y: HEIGHT - 4, "text-anchor": "end" }, "now"),
  );
  return { x, y, picture };
}

/** `legend` has the name of what each tone shows. */
function show(parent, picture, description, legend) {
  picture.setAttribute("aria-label", description);
  const keys = Object.entries(legend).map(([tone, text]) => el(`span.${tone}`, text));
  parent.replaceChildren(picture, el("div.legend", keys));
}

export function drawRate(parent, state) {
  const { slot_ms: slot, intervals } = state.timeline;
  const perMinute = (messages) => (messages * 60e3) / slot;
  const highest = Math.max(20, ...intervals.map((interval) => perMinute(interval.messages)));
  const { x, y, picture } = axes(parent, state, highest, count);
  for (const { from, messages, failed } of intervals) {
    const width = Math.max(1, x(from + slot) - x(from) - 1);
    const bar = (tone, number) => {
      const top = y(perMinute(number));
      return svg("rect", { class: tone, x: x(from), y: top, width, height: y(0) - top });
    };
    const title = `${clock(from)}: ${messages} in ${duration(slot)}, ${failed} failed`;
    picture.append(
      svg("g", {}, svg("title", {}, title), bar("busy", messages), bar("bad", failed)),
    );
  }
  show(parent, picture, "Messages per minute over time", { busy: "all", bad: "failed" });
}

export function drawLatency(parent, state) {
  const { slot_ms: slot, intervals } = state.timeline;
  const answered = intervals.filter((interval) => interval.p50_ms !== null);
  const highest = Math.max(10, ...answered.map((interval) => interval.p95_ms));
  const { x, y, picture } = axes(parent, state, highest, duration);
  const line = (tone, key) => {
    let path = "";
    for (const [index, interval] of answered.entries()) {
      const point = `${x(interval.from + slot / 2)},${y(interval[key])}`;
      const continues = answered[index - 1]?.from === interval.from - slot;
      // The line breaks where nothing was answered, and a single point shows as a dot.
      path += continues ? `L${point}` : `M${point}h0.1`;
    }
    return svg("path", { class: tone, d: path });
  };
  picture.append(line("warn", "p95_ms"), line("busy", "p50_ms"));
  show(parent, picture, "Time to answer over time", { busy: "median", warn: "95th percentile" });
}
