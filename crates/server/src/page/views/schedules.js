// The config's schedules and people's reminders.

import { actionButton } from "../actions.js";
import { get } from "../api.js";
import { el } from "../dom.js";
import { chatName, count, embedded, plural, withoutControls } from "../format.js";
import { badge, card, details, isolated, list, note, row, time, whyLink, words } from "../parts.js";

const TONES = { paused: "warn", failing: "bad", running: "busy", waiting: "good" };

export const title = "Schedules";
export const load = () => get("schedules");

export function draw({ schedules, is_cut }) {
  const rowsOf = (isWanted) => schedules.filter(isWanted).map(scheduleRow);
  const isReminder = (schedule) => schedule.kind === "reminder";
  return [
    card(
      "schedules",
      "Schedules",
      list(
        rowsOf((each) => !isReminder(each)),
        "The config has no schedule.",
      ),
    ),
    card(
      "reminders",
      "Reminders",
      list(rowsOf(isReminder), "Nobody has set a reminder."),
      is_cut && note("Only the oldest are shown."),
    ),
  ];
}

function scheduleRow(schedule) {
  const { name, kind, state, last_run: last } = schedule;
  const what = `the ${kind === "reminder" ? kind : "schedule"} ${name} for ${embedded(chatName(schedule.route))}`;
  const button = (label, verb, done, consequence) =>
    actionButton("button", label, {
      path: `schedules/${encodeURIComponent(name)}/${verb}`,
      question: `${label.split(" ")[0]} ${what}?`,
      quote: withoutControls(schedule.text),
      consequence,
      done: `${done} ${what}.`,
    });
  const isPaused = state === "paused" || state === "failing";
  return row(
    name,
    [
      el("div", el("b", name), " ", badge(state, TONES[state] ?? "plain")),
      words("p.said", schedule.text),
      details(
        [schedule.when, schedule.timezone && ` (${schedule.timezone})`],
        isolated(chatName(schedule.route)),
        schedule.user_id && isolated(`for user ${schedule.user_id}`),
        schedule.next_run && ["next ", time(schedule.next_run)],
      ),
      details(
        plural(schedule.runs, "run"),
        schedule.missed > 0 && `${count(schedule.missed)} missed`,
        last && ["last ", time(last.at), " ", badge(last.outcome ?? "pending")],
        last && whyLink(last.inbox_id),
      ),
    ],
    button("Run now", "run", "Running", "Its other runs stay as they are."),
    isPaused ? button("Resume", "resume", "Resumed") : button("Pause", "pause", "Paused"),
    kind === "reminder" && button("Remove", "remove", "Removed", "Its owner is not told."),
  );
}
