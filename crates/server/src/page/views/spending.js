// What the models have cost, by day and by model, and how full the budgets are.

import { get } from "../api.js";
import { el, key } from "../dom.js";
import { count, money, plural } from "../format.js";
import { budget, card, details, list, note } from "../parts.js";
import { spendingPlot } from "../plot.js";
import { choiceField, profileField } from "../search-form.js";

const PERIODS = [
  ["7", "7 days"],
  ["", "30 days"],
  ["90", "90 days"],
];

export const title = "Spending";
export const load = (parameters) => get("spending", parameters);

export function fields(status) {
  return [choiceField("days", "Last", PERIODS), profileField(status)];
}

export function draw({ timezone, total, days, models, budgets, is_behind }) {
  const hasPrices = total.unpriced_calls < total.calls;
  const budgetRows = budgets.map((tally) =>
    el("li", key(tally.subject, tally.budget), budget(tally, tally.subject)),
  );
  return [
    card(
      "spending",
      hasPrices ? `Cost by day: ${money(total.cost)} in all` : "Tokens by day",
      spendingPlot(days, hasPrices),
      details(plural(total.calls, "model call"), timezone && `days in ${timezone}`),
      total.unpriced_calls > 0 &&
        note(
          `The cost leaves out ${plural(total.unpriced_calls, "call")} to models that have no price in the config.`,
        ),
      is_behind && note("The newest calls are still being added up."),
    ),
    el(
      "div.pair",
      card("days", "By day", table("Day", days.filter((day) => day.calls > 0).toReversed())),
      el(
        "div.stack",
        card("models", "By model", table("Model", models)),
        card(
          "budgets",
          "The fullest budgets, in all profiles",
          list(budgetRows, "Nothing has been used of any budget."),
        ),
      ),
    ),
  ];
}

function table(heading, sums) {
  if (!sums.length) return list([], "No model has been called in this time.");
  const headings = [heading, "Calls", "Tokens in", "Tokens out", "Cost"];
  const rows = sums.map((sum) => {
    const cost = sum.unpriced_calls === sum.calls ? "–" : money(sum.cost);
    const cells = [count(sum.calls), count(sum.input_tokens), count(sum.output_tokens), cost];
    return el(
      "tr",
      key(sum.name),
      el("th", { scope: "row" }, sum.name),
      cells.map((cell) => el("td", cell)),
    );
  });
  return el(
    "table",
    el(
      "thead",
      el(
        "tr",
        headings.map((text) => el("th", text)),
      ),
    ),
    el("tbody", rows),
  );
}
