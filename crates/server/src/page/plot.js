// The two plots over time.

import { clock, count, el, span, svg } from "./dom.js";

const HEIGHT = 132;
const MARGIN = { left: 52, right: 8, top: 8, bottom: 20 };
const WINDOWS_MS = [5 * 60e3, 15 * 60e3, 30 * 60e3];

/** The least of 1, 2, 4 and 10 times a power of ten that is not below `value`. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 10].map((factor) => factor * power).find((it) => it >= value);
}

/** The axes, and the scales that they stand for. The window grows with the gateway's age. */
function frame(parent, state, highest, label) {
  const width = parent.clientWidth;
  const length = WINDOWS_MS.find((it) => it >= state.now - state.started_at) ?? WINDOWS_MS.at(-1);
  const [from, top] = [state.now - length, roundUp(highest)];
  const x = (time) => MARGIN.left + (Math.min(Math.max(time - from, 0), length) / length) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => HEIGHT - MARGIN.bottom - (value / top) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const levels = [0, top / 2, top].flatMap((value) => [
    svg("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
    svg("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, value ? label(value) : "0"),
  ]);
  const times = [[from, "start", `${span(length)} ago`], [state.now, "end", "now"]].map(([time, anchor, text]) =>
    svg("text", { x: x(time), y: HEIGHT - 4, "text-anchor": anchor }, text));
  return { x, y, picture: svg("svg", { width, height: HEIGHT, role: "img" }, ...levels, ...times) };
}

function show(parent, picture, description, keys) {
  picture.setAttribute("aria-label", description);
  parent.replaceChildren(picture, el("div.legend", keys.map(([toneName, text]) => el(`span.${toneName}`, text))));
}

export function drawRate(parent, state) {
  const { slot_ms: slot, intervals } = state.timeline;
  const perMinute = (messages) => (messages * 60e3) / slot;
  const { x, y, picture } = frame(parent, state, Math.max(20, ...intervals.map((it) => perMinute(it.messages))), count);
  for (const it of intervals) {
    const width = Math.max(1, x(it.from + slot) - x(it.from) - 1);
    const bar = (toneName, messages) =>
      svg("rect", { class: toneName, x: x(it.from), y: y(perMinute(messages)), width, height: y(0) - y(perMinute(messages)) });
    const title = svg("title", {}, `${clock(it.from)}: ${it.messages} in ${span(slot)}, ${it.failed} failed`);
    picture.append(svg("g", {}, title, bar("busy", it.messages), bar("bad", it.failed)));
  }
  show(parent, picture, "Messages a minute over time", [["busy", "all"], ["bad", "failed"]]);
}

export function drawLatency(parent, state) {
  const slot = state.timeline.slot_ms;
  const answered = state.timeline.intervals.filter((it) => it.p50_ms !== null);
  const { x, y, picture } = frame(parent, state, Math.max(10, ...answered.map((it) => it.p95_ms)), span);
  for (const [toneName, key] of [["warn", "p95_ms"], ["busy", "p50_ms"]]) {
    // The line breaks where nothing was answered, and a lone point shows as a dot.
    const step = (it, index) => {
      const point = `${x(it.from + slot / 2)},${y(it[key])}`;
      return answered[index - 1]?.from === it.from - slot ? `L${point}` : `M${point}h0.1`;
    };
    picture.append(svg("path", { class: toneName, d: answered.map(step).join("") }));
  }
  show(parent, picture, "Time to answer over time", [["busy", "median"], ["warn", "95th percentile"]]);
}
